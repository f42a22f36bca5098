//! Cached margins against fresh predictions, whatever happens in between.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use tensorwood_base::{ErrorKind, interrupt};
use tensorwood_boost::{Dataset, Field, Learner, Params, Training};

use crate::support::{MARGINS, Random, Sample, fit};

#[test]
fn the_cache_is_never_stale() {
    for seed in 0..12 {
        let mut random = Random::new(seed);
        let all = Sample::new(&mut random, 900, 5, &[3, 40, 900]).dataset();
        let mut sets =
            [0, 1, 2].map(|k| all.take_rows(&Vec::from_iter(300 * k..300 * (k + 1))).unwrap());
        let mut learner =
            fit(Params { max_depth: 3, subsample: 0.8, ..Params::default() }, &sets[0], 1);
        for _ in 0..60 {
            let (data, mut params) = (&mut sets[random.below(3)], learner.params().clone());
            let numbers = Some((0..300).map(|_| random.unit()).collect());
            match random.below(12) {
                0 => data.set_field(Field::BaseMargin, numbers).unwrap(),
                1 => data.set_field(Field::BaseMargin, None).unwrap(),
                2 => data.set_field(Field::Weight, numbers).unwrap(),
                3 => data.set_field(Field::Label, numbers).unwrap(),
                4 => learner.truncate(random.below(learner.rounds() + 1)).unwrap(),
                5 => params.base_score = Some(vec![random.unit()]),
                6 => params.max_bin = random.pick(&[4, 16, 256]),
                _ => learner.update(data).unwrap(),
            }
            learner.set_params(params).unwrap();
            let data = &sets[random.below(3)];
            let fresh = learner.clone().predict(data, &MARGINS).unwrap();
            assert_eq!(learner.predict(data, &MARGINS).unwrap(), fresh);
            assert_eq!(learner.margins(data).unwrap(), fresh.values);
        }
    }
}

#[test]
fn training_in_two_parts_equals_training_in_one() {
    let data = Sample::new(&mut Random::new(1), 1000, 6, &[5, 500]).dataset();
    let params =
        Params { subsample: 0.6, colsample_bynode: 0.5, eta: Some(0.1), ..Params::default() };
    let saved = fit(params.clone(), &data, 3).to_bytes(tensorwood_boost::Format::Json).unwrap();
    let mut resumed = Learner::from_bytes(&saved).unwrap();
    (0..4).for_each(|_| resumed.update(&data).unwrap());
    assert_eq!(resumed.model().unwrap().trees, fit(params, &data, 7).model().unwrap().trees);
}

#[test]
fn early_stopping_records_the_best_round() {
    let all = Sample::new(&mut Random::new(2), 400, 6, &[300]).dataset();
    let [train, held_out] =
        [0..300, 300..400].map(|rows| all.take_rows(&Vec::from_iter(rows)).unwrap());
    let training =
        Training { rounds: 500, evals: &[("held out", &held_out)], early_stopping: Some(4) };
    let (mut learner, mut scores) = (Learner::new(Params::default()).unwrap(), Vec::new());
    let record = |_, round: &[tensorwood_boost::Score]| {
        scores.push(round[0].value);
        ControlFlow::Continue(())
    };
    learner.train(&train, &training, record).unwrap();
    let best = (0..scores.len()).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
    assert_eq!((learner.best_round(), learner.rounds()), (Some(best), best + 5));

    let more = Training { rounds: 1, ..Training::default() };
    learner.train(&train, &more, |_, _| ControlFlow::Continue(())).unwrap();
    assert_eq!(learner.best_round(), None);
}

#[test]
fn a_failed_round_leaves_the_model_as_it_was() {
    static STOP: AtomicBool = AtomicBool::new(true);
    let data: Dataset = Sample::new(&mut Random::new(3), 2000, 6, &[300]).dataset();
    let mut learner = fit(Params::default(), &data, 2);

    let mut gradients = vec![0.5; 2000];
    gradients[17] = f32::NAN;
    let error = learner.boost(&data, &gradients, &[1.0; 2000]).unwrap_err();
    assert!(error.to_string().contains("round 2, row 17"), "{error}");

    let forever = || (0..).try_for_each(|_| learner.update(&data));
    let error = interrupt::watch(|| STOP.load(Ordering::Relaxed), forever).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    learner.update(&data).unwrap();
    assert_eq!(learner.model(), fit(Params::default(), &data, learner.rounds()).model());
}
