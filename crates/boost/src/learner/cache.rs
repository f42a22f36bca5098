//! The margins of the datasets in training, kept so that each round adds only its own trees.
//!
//! An entry is found by the identity of its dataset, which any change to the dataset replaces. It
//! counts the trees that it includes. Whatever changes the model in another way than by adding
//! trees clears the cache.

use std::borrow::Cow;
use std::sync::Arc;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure};

use super::Learner;
use super::trainer::APPROXIMATE;
use crate::bin::Store;
use crate::dataset::Identity;
use crate::grow::Routes;
use crate::margins::transposed;
use crate::predict::Predictor;
use crate::{Dataset, Metric, Tree, linear};

pub(super) struct Margins {
    data: Identity,
    /// A run of rows for each output.
    pub values: Vec<f32>,
    /// How many of the model's trees they include.
    trees: usize,
    /// The rows in the training data's bins, where a new tree is quickest to apply.
    binned: Option<(Store, Routes)>,
}

impl Learner {
    /// The margins of `data`, row after row. They are kept, so asking each round is cheap.
    ///
    /// # Errors
    ///
    /// As [`predict`](Self::predict).
    pub fn margins(&mut self, data: &Dataset) -> Result<Vec<f32>> {
        self.with_margins(data, |_, _, margins| Ok(transposed(margins, data.rows())))
    }

    /// Scores the model on `data` by each of the parameters' metrics. In a job, every worker must
    /// call it, and gets the scores of all their rows.
    ///
    /// # Errors
    ///
    /// As [`predict`](Self::predict), or if the labels do not suit a metric.
    pub fn evaluate(&mut self, data: &Dataset) -> Result<Vec<(Metric, f64)>> {
        data.on_workers(|group, data| {
            self.with_margins(data, |learner, cpu, margins| {
                let params = learner.params();
                let score = |metric: Metric| {
                    ensure!(data.rows() > 0, "evaluation needs rows, but the data has none");
                    // It comes between rounds, while the workers are awake.
                    let value = metric.evaluate(
                        cpu.for_many_jobs(),
                        params,
                        margins,
                        &data.targets(group)?,
                    )?;
                    Ok((metric, value))
                };
                params.metrics().into_iter().map(score).collect()
            })
        })
    }

    fn with_margins<R>(
        &mut self,
        data: &Dataset,
        read: impl FnOnce(&Self, Cpu, &[f32]) -> Result<R>,
    ) -> Result<R> {
        let (model, cpu) = (self.fitted()?, self.cpu()?);
        if let Some(margins) = self.current_margins(data)? {
            return read(self, cpu, &margins);
        }
        let known = self.cache.iter().find(|margins| margins.data.is(data));
        let pending = &model.trees[known.map_or(0, |known| known.trees)..];
        if let Err(cause) = data.check_resolves(&model.schema, data.reading(model), pending) {
            // Rows that are binned like the training data share its excuse.
            let training_cuts =
                self.trainer.as_ref().and_then(|trainer| trainer.given_cuts.as_ref());
            if training_cuts.is_none() || training_cuts != data.cuts() {
                return Err(cause);
            }
            warn(APPROXIMATE);
        }
        let margins = self.take_margins(cpu, data)?;
        let result = read(self, cpu, &margins.values);
        self.cache.push(margins);
        result
    }

    /// The margins of `data` if they are at hand, and include every tree.
    pub(super) fn current_margins(&self, data: &Dataset) -> Result<Option<Cow<'_, [f32]>>> {
        let trainer = self.trainer.as_ref().filter(|trainer| trainer.data.is(data));
        if let Some(engine) = trainer.and_then(|trainer| trainer.current_engine()) {
            return engine.margins().map(Some);
        }
        let is_current =
            |known: &&Margins| known.data.is(data) && known.trees == self.model.trees.len();
        Ok(self.cache.iter().find(is_current).map(|known| Cow::Borrowed(&known.values[..])))
    }

    /// Caches margins that include every tree.
    pub(super) fn keep_margins(&mut self, data: Identity, values: Vec<f32>) {
        self.cache.retain(|known| known.data != data);
        self.cache.push(Margins { data, values, trees: self.model.trees.len(), binned: None });
    }

    /// Takes the margins of `data` out of the cache, and brings them up to date.
    pub(super) fn take_margins(&mut self, cpu: Cpu, data: &Dataset) -> Result<Margins> {
        self.cache.retain(|margins| !margins.data.is_gone());
        let mut margins = match self.cache.iter().position(|margins| margins.data.is(data)) {
            Some(at) => self.cache.swap_remove(at),
            None => {
                let mut start = self.starting_margins(data.rows(), data.base_margin())?;
                self.add_model(cpu, data, &[], &mut start)?;
                Margins {
                    data: data.identity(),
                    values: transposed(&start, self.model.outputs),
                    trees: 0,
                    binned: None,
                }
            }
        };
        let (model, rows) = (&self.model, data.rows());
        let pending = &model.trees[margins.trees..];
        if pending.is_empty() {
            return Ok(margins);
        }
        let trainer = self.trainer.as_ref().filter(|trainer| margins.trees >= trainer.first_tree);
        let cuts = trainer.and_then(|trainer| trainer.cuts());
        margins.binned.take_if(|(bins, _)| {
            cuts.is_none_or(|cuts| !Arc::ptr_eq(cuts, bins.cuts()) && cuts != bins.cuts())
        });
        if let (None, Some(cuts)) = (&margins.binned, cuts) {
            let routed = |bins: Store| (bins.clone(), Routes::new(&bins, None, 0));
            margins.binned = data.bins_like(cpu, model, cuts)?.map(routed);
        }
        if let Some((bins, routes)) = &mut margins.binned {
            for tree in pending {
                routes.add_tree(
                    cpu,
                    bins,
                    tree,
                    &mut margins.values[tree.output * rows..][..tree.width() * rows],
                )?;
            }
        } else {
            let mut by_row = transposed(&margins.values, rows);
            self.add_model(cpu, data, pending, &mut by_row)?;
            margins.values = transposed(&by_row, model.outputs);
        }
        margins.trees = model.trees.len();
        Ok(margins)
    }

    /// Adds `trees`, or a linear model's weights, to the row-major margins of `data`.
    fn add_model(
        &self,
        cpu: Cpu,
        data: &Dataset,
        trees: &[Tree],
        margins: &mut [f32],
    ) -> Result<()> {
        let model = &self.model;
        if trees.is_empty() && model.linear.is_none() {
            return Ok(());
        }
        let predictor = Predictor::new(trees, model.outputs);
        data.for_each_view(&model.schema, data.reading(model), |rows, view| {
            let margins = &mut margins[rows.start * model.outputs..rows.end * model.outputs];
            match &model.linear {
                Some(weights) => linear::add(cpu, weights, view, margins, |_| ()),
                None => predictor.add(cpu, trees, 0..trees.len(), view, margins, |_| ()),
            }
        })
    }

    /// The margins that the next round's gradients are taken at, a run for each output.
    pub(super) fn margins_for_round(&mut self, cpu: Cpu, data: &Dataset) -> Result<Vec<f32>> {
        let Some(kept) = self.kept_trees(0..self.model.trees.len()) else {
            let margins = self.take_margins(cpu, data)?;
            return Ok(self.cache.push_mut(margins).values.clone());
        };
        // From the start, since taking trees away would round otherwise than prediction does.
        let mut margins = self.starting_margins(data.rows(), data.base_margin())?;
        self.add_model(cpu, data, &kept, &mut margins)?;
        Ok(transposed(&margins, self.model.outputs))
    }
}
