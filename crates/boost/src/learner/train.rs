//! Many rounds, with evaluation and early stopping.

use std::ops::ControlFlow;

use tensorwood_base::{Result, ensure, interrupt};

use super::Learner;
use crate::{Dataset, Metric};

const BEST_ROUND: &str = "best_iteration";
const BEST_SCORE: &str = "best_score";

/// How long to train, and what to watch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Training<'a> {
    /// The most rounds to add.
    pub rounds: usize,
    /// Named datasets that are scored after each round.
    pub evals: &'a [(&'a str, &'a Dataset)],
    /// Stops after this many rounds that do not improve the last metric on the last of `evals`.
    /// Without dropout, those rounds stay in the model; see [`Learner::best_round`].
    pub early_stopping: Option<usize>,
}

/// One metric on one evaluation set.
#[derive(Clone, Debug, PartialEq)]
pub struct Score<'a> {
    /// The name of the dataset.
    pub data: &'a str,
    /// What was measured.
    pub metric: Metric,
    /// The result.
    pub value: f64,
}

/// Decides when a score has stopped improving.
#[derive(Clone, Debug)]
pub struct EarlyStopping {
    patience: usize,
    higher_is_better: bool,
    min_delta: f64,
    best: Option<f64>,
    rounds_since_best: usize,
}

impl EarlyStopping {
    /// Stops after `patience` rounds without improvement.
    pub fn new(patience: usize, higher_is_better: bool) -> Self {
        Self { patience, higher_is_better, min_delta: 0.0, best: None, rounds_since_best: 0 }
    }

    /// Counts only improvements of more than `min_delta`.
    #[must_use]
    pub fn with_min_delta(self, min_delta: f64) -> Self {
        Self { min_delta, ..self }
    }

    /// Takes the score of the learner's latest round, and says whether to stop. The best round and
    /// score so far go in the learner's attributes.
    pub fn observe(&mut self, learner: &mut Learner, score: f64) -> bool {
        let sign = if self.higher_is_better { 1.0 } else { -1.0 };
        let improves = |best: f64| {
            sign * (score - best) > self.min_delta || (best.is_nan() && !score.is_nan())
        };
        if !self.best.is_none_or(improves) {
            self.rounds_since_best += 1;
            return self.rounds_since_best >= self.patience;
        }
        (self.best, self.rounds_since_best) = (Some(score), 0);
        learner.best_trees = learner.params().has_dropout().then(|| learner.model.trees.clone());
        let round = learner.rounds().saturating_sub(1);
        learner.attributes_mut().insert(BEST_ROUND.into(), round.to_string());
        learner.attributes_mut().insert(BEST_SCORE.into(), score.to_string());
        false
    }
}

impl Learner {
    /// Adds rounds, telling `after_round` each one's number and scores. It can end training early.
    ///
    /// # Errors
    ///
    /// As [`update`](Self::update) and [`evaluate`](Self::evaluate), or if early stopping has
    /// nothing to watch. The rounds that were finished stay in the model.
    pub fn train<'a>(
        &mut self,
        data: &Dataset,
        training: &Training<'a>,
        mut after_round: impl FnMut(usize, &[Score<'a>]) -> ControlFlow<()>,
    ) -> Result<()> {
        let watched = self.params().metrics().pop().filter(|_| !training.evals.is_empty());
        ensure!(
            training.early_stopping.is_none() || watched.is_some(),
            "early stopping needs an evaluation set and a metric"
        );
        let stopping = training.early_stopping.zip(watched);
        let mut stopping = stopping
            .map(|(patience, metric)| EarlyStopping::new(patience, metric.higher_is_better()));
        self.prepare(data)?;
        if training.rounds > 0 {
            self.forget_best_round();
        }
        for _ in 0..training.rounds {
            interrupt::poll()?;
            self.update(data)?;
            let mut scores = Vec::new();
            for &(name, data) in training.evals {
                let named = |(metric, value)| Score { data: name, metric, value };
                scores.extend(self.evaluate(data)?.into_iter().map(named));
            }
            let watched = stopping.as_mut().zip(scores.last());
            let has_stalled =
                watched.is_some_and(|(stopping, score)| stopping.observe(self, score.value));
            if after_round(self.rounds() - 1, &scores).is_break() || has_stalled {
                break;
            }
        }
        self.settle_best_round();
        self.finish();
        Ok(())
    }

    /// Drops the rounds after the best, if early stopping found one. A linear model keeps its last
    /// weights, as it has no others.
    pub fn keep_best_round(&mut self) {
        if let Some(best) = self.best_round() {
            _ = self.truncate(best + 1);
        }
        if let Some(trees) =
            self.best_trees.take().filter(|trees| trees.len() == self.model.trees.len())
        {
            self.model.trees = trees;
            self.forget_layouts();
            self.release();
        }
    }

    /// Call it when early stopping has watched its last round; [`train`](Self::train) does. Under
    /// dropout it goes back to the best round, which is no part of a later model.
    pub fn settle_best_round(&mut self) {
        if self.best_trees.is_some() {
            self.keep_best_round();
        }
    }

    /// The round, counted from 0, that early stopping found best.
    pub fn best_round(&self) -> Option<usize> {
        self.attributes().get(BEST_ROUND)?.parse().ok().filter(|&round| round < self.rounds())
    }

    /// Forgets early stopping's verdict, which would make callers ignore the rounds that follow.
    /// Call it before training a model further; [`train`](Self::train) does.
    pub fn forget_best_round(&mut self) {
        self.best_trees = None;
        self.attributes_mut().retain(|name, _| name != BEST_ROUND && name != BEST_SCORE);
    }
}
