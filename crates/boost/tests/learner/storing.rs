//! Saved datasets, configurations and snapshots.

use std::fs;

use tensorwood_boost::{Dataset, Learner, Params};
use tensorwood_table::{Column, Table};

use crate::support::{Random, Sample, fit};

#[test]
fn a_saved_dataset_trains_the_same_model() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    for (seed, is_sparse, is_binned) in
        [(1, false, false), (2, true, false), (3, false, true), (4, true, true)]
    {
        let sample = Sample::new(&mut Random::new(seed), 300, 5, &[2, 30, 2000]);
        let table = sample.table(is_sparse);
        let builder = Dataset::builder(&table).labels(sample.labels.clone()).missing(1.0);
        let data = if is_binned { builder.build_binned(16) } else { builder.build() }.unwrap();
        data.save(&path).unwrap();
        let loaded = Dataset::load(&path).unwrap();
        assert_eq!(loaded.to_csr().unwrap(), data.to_csr().unwrap());
        assert_eq!(loaded.count_present().unwrap(), data.to_csr().unwrap().values.len());
        let params = Params { max_bin: 16, ..Params::default() };
        assert_eq!(fit(params.clone(), &loaded, 2).model(), fit(params, &data, 2).model());
        assert_eq!(loaded.quantile_cuts().unwrap(), data.quantile_cuts().unwrap());
    }
}

#[test]
fn a_damaged_dataset_file_never_panics() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    let towns = Column::from_strings([Some("Ayr"), None, Some("Bath")]).unwrap();
    let frame = Table::from_columns(vec![Column::new(vec![1, 2, 3]), towns]).unwrap();
    let sparse = Table::from_csr([3, 2], vec![0, 1, 1, 2], vec![1, 0], vec![4.0, 5.0]).unwrap();
    for table in [frame, sparse] {
        let builder = Dataset::builder(&table).labels(vec![0.0; 3]).groups(vec![1, 2]);
        builder.build_binned(2).unwrap().save(&path).unwrap();
        let (bytes, mut refused) = (fs::read(&path).unwrap(), 0);
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 3);
            fs::write(&path, damaged).unwrap();
            refused += usize::from(Dataset::load(&path).and_then(|data| data.to_csr()).is_err());
        }
        assert!(refused > bytes.len() / 2);
    }
}

#[test]
fn a_configuration_carries_every_parameter_and_leaves_defaults_unset() {
    let cases: [&[(&str, &str)]; 5] = [
        &[],
        &[("objective", "count:poisson"), ("eval_metric", "mphe,mae"), ("huber_slope", "2")],
        &[
            ("booster", "gblinear"),
            ("updater", "coord_descent"),
            ("top_k", "3"),
            ("verbosity", "0"),
        ],
        &[("num_class", "3"), ("base_score", "[1,2,3]"), ("interaction_constraints", "[[0,1]]")],
        &[("objective", "rank:map"), ("tree_method", "exact"), ("unseen_category", "error")],
    ];
    for pairs in cases {
        let mut params = Params::default();
        params.set_all(pairs.iter().copied()).unwrap();
        let learner = Learner::new(params).unwrap();
        let mut other = Learner::new(Params::default()).unwrap();
        other.load_config(&learner.config()).unwrap();
        assert_eq!(other.params(), learner.params());
        let revived = Learner::from_snapshot(&learner.snapshot().unwrap()).unwrap();
        assert_eq!(revived.params(), learner.params());
    }
}
