//! Pages and workers give the bytes that memory does.

use std::ops::{ControlFlow, Range};
use std::thread;

use tensorwood_base::{Cpu, Result, warning};
use tensorwood_boost::{
    Annotations, Batches, Cache, Dataset, Field, Format, Learner, Params, Training,
};
use tensorwood_collective::{Group, Invitation, Job, Tracker};
use tensorwood_table::Table;

use crate::support::{Random, Sample};

const ROUNDS: usize = 3;
const QUERY: usize = 10;

struct Case {
    table: Table<'static>,
    labels: Vec<f32>,
    weights: Option<Vec<f32>>,
    params: Params,
    is_binned: bool,
}

/// A model's bytes, and the bits of its scores in each round.
type Outcome = (Vec<u8>, Vec<u64>);

impl Case {
    fn new(seed: u64, [rows, columns]: [usize; 2], levels: &[usize], settings: &str) -> Self {
        let mut random = Random::new(seed);
        let sample = Sample::new(&mut random, rows, columns, levels);
        let mut params = Params::default();
        let settings =
            format!("max_depth=4 subsample=0.8 colsample_bynode=0.8 nthread=2 {settings}");
        params.set_all(settings.split(' ').filter_map(|pair| pair.split_once('='))).unwrap();
        let classes = if params.objective.is_ranking() { 3 } else { params.num_class.max(2) };
        let has_classes = params.objective.has_classes() || params.objective.is_ranking();
        let label = |&label: &f32| match has_classes {
            true => ((label.abs() * 2.0) as usize % classes) as f32,
            false => label,
        };
        let weight = |_| random.pick(&[0.0, 0.3, 1.0, 1.0, 40.0]);
        let per_query = if params.objective.is_ranking() { QUERY } else { 1 };
        let weights = (seed % 2 == 1).then(|| (0..rows / per_query).map(weight).collect());
        let (table, labels) =
            (sample.table(seed % 3 == 2), sample.labels.iter().map(label).collect());
        Self { table, labels, weights, is_binned: params.trains_on_bins() && seed % 4 < 2, params }
    }

    /// A dataset of `rows`, given in batches of `step`.
    fn dataset(
        &self,
        rows: Range<usize>,
        step: usize,
        cache: Option<&Cache>,
        like: Option<&Dataset>,
    ) -> Result<Dataset> {
        let (mut batches, is_ranking) =
            (Batches::new(f32::NAN, 2, cache)?, self.params.objective.is_ranking());
        for start in rows.clone().step_by(step) {
            let at = start..rows.end.min(start + step);
            let weighed = if is_ranking { at.start / QUERY..at.end / QUERY } else { at.clone() };
            let mut about = Annotations::default();
            about.set_field(Field::Label, Some(self.labels[at.clone()].into()));
            about.set_field(Field::Weight, self.weights.as_ref().map(|all| all[weighed].into()));
            about.qid = is_ranking.then(|| at.clone().map(|row| (row / QUERY) as u64).collect());
            batches.push(&self.table.take_rows(Cpu::new(1)?, &Vec::from_iter(at))?, about)?;
        }
        batches.finish(|builder| match self.is_binned {
            true => builder.build_quantiles(Some(self.params.max_bin), like),
            false => builder.build(),
        })
    }

    /// Trains on `rows`, and scores them and those `held`.
    fn train(
        &self,
        [rows, held]: [Range<usize>; 2],
        step: usize,
        cache: Option<&Cache>,
    ) -> Result<Outcome> {
        let data = self.dataset(rows, step, cache, None)?;
        let held = self.dataset(held, step, cache, Some(&data))?;
        assert_eq!(data.folder().is_some(), cache.is_some() && data.rows() > 0);
        let (mut learner, mut scores) = (Learner::new(self.params.clone())?, Vec::new());
        let training = Training {
            rounds: ROUNDS,
            evals: &[("own", &data), ("held", &held)],
            early_stopping: None,
        };
        learner.train(&data, &training, |_, latest| {
            scores.extend(latest.iter().map(|score| score.value.to_bits()));
            ControlFlow::Continue(())
        })?;
        assert!(learner.fitted()?.trees.iter().any(|tree| tree.nodes.len() > 3));
        Ok((learner.to_bytes(Format::Ubjson)?, scores))
    }

    /// Checks pages, and workers that have these tenths of the rows.
    fn check(&self, tenths: &[usize]) {
        let (rows, folder) = (self.labels.len(), tempfile::tempdir().unwrap());
        let all = || [0..rows, 0..rows / 2];
        let expected = self.train(all(), rows, None).unwrap();
        let cache =
            Cache { folder: folder.path().into(), page_bytes: rows * self.table.columns() / 7 };
        assert!(
            self.train(all(), rows / 10, Some(&cache)).unwrap() == expected,
            "pages, {:?}",
            self.params
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);

        let outcomes = on_workers(tenths.len(), |rank| {
            let [start, end] =
                [rank, rank + 1].map(|rank| tenths[..rank].iter().sum::<usize>() * rows / 10);
            let held = start.min(rows / 2)..end.min(rows / 2);
            self.train([start..end, held], rows / 10, Some(&cache).filter(|_| rank == 2))
        });
        for outcome in outcomes {
            let outcome = outcome.unwrap();
            assert!(outcome.0 == expected.0, "workers, {:?}", self.params);
            assert_eq!(outcome.1, expected.1, "{:?}", self.params);
        }
    }
}

fn on_workers<R: Send>(count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let tracker = Tracker::start(Job::new(count)).unwrap();
    let work = |rank: usize| {
        Group::enter(&Invitation { task: rank.to_string(), ..tracker.invitation() }).unwrap();
        let (outcome, _) = warning::capture(|| work(rank));
        Group::exit();
        outcome
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|rank| scope.spawn(move || work(rank))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn every_ordinary_way_of_training_gives_the_same_bytes() {
    let settings = [
        "objective=binary:logistic eval_metric=auc eval_metric=aucpr eval_metric=ams@0.2",
        "objective=reg:quantileerror quantile_alpha=[0.1,0.5]",
        "objective=multi:softprob num_class=3 eval_metric=auc eval_metric=mlogloss",
        "objective=rank:ndcg lambdarank_pair_method=mean eval_metric=ndcg@3 eval_metric=auc",
        "objective=reg:quantileerror quantile_alpha=0.7 grow_policy=lossguide max_leaves=9",
        "objective=reg:absoluteerror sampling_method=gradient_based num_parallel_tree=2",
        "objective=binary:logistic tree_method=approx scale_pos_weight=2",
        "objective=multi:softprob num_class=3 multi_strategy=multi_output_tree",
        "objective=reg:pseudohubererror rate_drop=0.5 max_cached_hist_node=1",
        "updater=grow_quantile_histmaker,refresh,prune gamma=0.1 max_bin=5",
        "interaction_constraints=[[0,1,2],[2,3,4,5]] colsample_bytree=0.7 max_depth=7",
    ];
    let shares: [&[usize]; 4] = [&[3, 7], &[1, 4, 5], &[0, 6, 4], &[5, 0, 5]];
    for (seed, settings) in settings.into_iter().enumerate() {
        Case::new(seed as u64, [600, 7], &[3, 40, 700], settings).check(shares[seed % 4]);
    }
}

#[test]
fn sparse_blocks_are_pooled_too() {
    Case::new(20, [400, 70], &[2, 30], "").check(&[2, 8]);
    Case::new(21, [400, 70], &[2, 30], "").check(&[0, 5, 5]);
}

/// Only rows that are at hand have their categories listed, so pages give the plain search's splits.
#[test]
fn listing_the_categories_of_small_nodes_changes_no_split() {
    for (seed, levels, settings) in [
        (24, 900, "max_depth=6"),
        (25, 3000, "max_cat_threshold=5 min_child_weight=0 alpha=0.3"),
        (26, 70_000, "objective=binary:logistic max_depth=3 min_child_weight=0"),
        (27, 300, "max_cat_to_onehot=400 grow_policy=lossguide max_leaves=20 max_depth=0"),
    ] {
        let mut case = Case::new(seed, [500, 4], &[levels], settings);
        let codes = Sample::new(&mut Random::new(seed), 500, 4, &[levels]).values;
        let codes = codes.iter().map(|value| (value.abs() * 4.0) % levels as f32).collect();
        case.table = Table::from_vec(codes, 4).unwrap().with_categorical(vec![true; 4]).unwrap();
        case.check(&[4, 6]);
    }
}

#[test]
fn cuts_from_samples_are_the_same() {
    let (rows, mut random) = (30_000, Random::new(1));
    // The second column crowds its sample, and the third has few values on any one worker.
    let row = |row: usize| {
        let rare = if random.below(400) == 0 { random.unit() } else { 0.5 };
        [random.unit(), rare, (row / 500) as f32]
    };
    let table = Table::from_vec((0..rows).flat_map(row).collect(), 3).unwrap();
    let uneven = Vec::from_iter((0..rows).map(|_| random.pick(&[0.0, 0.1, 1.0, 1.0, 90.0])));
    for weights in [None, Some(uneven)] {
        let (table, labels, params) =
            (table.clone(), vec![0.0; rows], Params { max_bin: 48, ..Params::default() });
        let case = Case { table, labels, weights, params, is_binned: true };
        let cuts = |rows| case.dataset(rows, 7000, None, None).unwrap().quantile_cuts().unwrap();
        let ends = [0, 2000, 21_000, rows];
        assert_eq!(on_workers(3, |rank| cuts(ends[rank]..ends[rank + 1])), vec![cuts(0..rows); 3]);
    }
}

#[test]
fn what_cannot_be_the_same_is_refused_on_every_worker() {
    let refusals = [
        ("objective=survival:cox", "do not run on workers"),
        ("objective=rank:ndcg lambdarank_unbiased=1", "`lambdarank_unbiased` does not run"),
        ("booster=gblinear", "the linear booster does not"),
    ];
    for (settings, cause) in refusals {
        let table = Table::from_vec(Vec::from_iter((0..100).map(|row| row as f32)), 1).unwrap();
        let case = Case { table, is_binned: false, ..Case::new(0, [100, 1], &[9], settings) };
        for outcome in
            on_workers(2, |rank| case.train([0, 1].map(|_| 50 * rank..50 * rank + 50), 50, None))
        {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
    let outcomes = on_workers(2, |rank| {
        let case = Case::new(0, [100, 3], &[9], &format!("seed={rank}"));
        case.train([0..100, 0..50], 50, None)
    });
    assert!(
        outcomes
            .into_iter()
            .all(|outcome| outcome.unwrap_err().to_string().contains("differ in their parameters"))
    );
}
