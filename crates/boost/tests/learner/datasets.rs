//! Datasets of values and of bins.

use tensorwood_boost::{Dataset, Learner, Params};
use tensorwood_table::Table;

use crate::support::{MARGINS, Random, Sample, fit};

#[test]
fn bins_train_and_predict_as_values_do() {
    for (seed, is_sparse) in [(1, false), (2, true), (3, false), (4, true)] {
        let mut random = Random::new(seed);
        let sample = Sample::new(&mut random, 1500, 30, &[2, 30, 2000]);
        let (table, labels) = (sample.table(is_sparse), &sample.labels);
        let builder = || Dataset::builder(&table).labels(labels.clone());
        let (values, bins) = (builder().build().unwrap(), builder().build_binned(64).unwrap());
        let params = Params { max_bin: 64, ..Params::default() };
        let mut learner = fit(params.clone(), &bins, 5);
        assert_eq!(learner.model(), fit(params.clone(), &values, 5).model());

        let decoded = bins.to_table().unwrap();
        let again = Dataset::builder(&decoded).labels(labels.clone()).build_binned(64).unwrap();
        assert_eq!(learner.model().unwrap().trees, fit(params, &again, 5).model().unwrap().trees);

        // Other rows, with missing values in columns that had none.
        let shuffled = |(at, &value): (usize, &f32)| if at % 7 == 0 { f32::NAN } else { value };
        let other =
            Sample { values: sample.values.iter().enumerate().map(shuffled).collect(), ..sample };
        let other = other.table(is_sparse);
        let like = Dataset::builder(&other).build_binned_like(&bins).unwrap();
        for _ in 0..3 {
            let want = learner.predict_table(&other, &MARGINS).unwrap();
            assert_eq!(learner.predict(&like, &MARGINS).unwrap(), want);
            assert_eq!(learner.margins(&like).unwrap(), want.values);
            learner.update(&bins).unwrap();
        }
    }
}

#[test]
fn bins_that_hide_a_split_are_refused() {
    let values: Vec<f32> = (0..1000).map(|row| row as f32).collect();
    let table = Table::from_rows(&values, 1).unwrap();
    let learner = fit(
        Params::default(),
        &Dataset::builder(&table).labels(values.clone()).build().unwrap(),
        2,
    );
    let binned = |max_bin| Dataset::builder(&table).build_binned(max_bin).unwrap();
    assert!(learner.predict(&binned(7), &MARGINS).unwrap_err().to_string().contains("`ref`"));
    assert_eq!(
        learner.predict(&binned(1000), &MARGINS).unwrap(),
        learner.predict_table(&table, &MARGINS).unwrap()
    );
}

#[test]
fn bad_parts_are_refused_by_row() {
    let table = Table::from_rows(&[1.0, 2.0, 3.0], 1).unwrap();
    let builder = || Dataset::builder(&table);
    for (builder, words) in [
        (builder().labels(vec![0.0, f32::NAN, 1.0]), "label of row 1"),
        (builder().labels(vec![0.0, 1.0]), "2 labels for 3 rows"),
        (builder().weights(vec![1.0, 1.0, -1.0]), "weight of row 2"),
        (builder().weights(vec![0.0; 3]), "every weight is zero"),
        (builder().base_margin(vec![0.0, f32::INFINITY, 0.0]), "base margin of row 1"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let none = Table::from_rows(&[0.0_f32; 0], 2).unwrap();
    let empty = Dataset::builder(&none).labels(Vec::new()).build_binned(256).unwrap();
    assert!(
        Learner::new(Params::default())
            .unwrap()
            .update(&empty)
            .unwrap_err()
            .to_string()
            .contains("0 rows")
    );
}
