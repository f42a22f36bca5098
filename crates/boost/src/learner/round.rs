//! Making the trees of one round.

use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_collective::Group;

use crate::grow::{self, RowSample, Rules, Source, revise};
use crate::params::plan::Plan;
use crate::predict::Predictor;
use crate::{Dataset, GradientPair, Model, Tree, Updater};

/// What the trees of a round have in common.
pub(super) struct Forest<'a> {
    pub cpu: Cpu,
    pub group: &'a Group,
    pub model: &'a Model,
    pub data: &'a Dataset,
    pub plan: &'a Plan,
    pub rules: Rules<'a>,
    /// Whether trees are final as they are grown, so that the source can add them to its margins.
    pub adds_leaves: bool,
}

impl Forest<'_> {
    /// Grows the parallel trees for the outputs from `output` on.
    pub fn grow(&self, source: &mut dyn Source, output: usize) -> Result<Vec<Tree>> {
        let params = self.rules.params;
        let make_summable = |source: &mut dyn Source| match source.make_summable()? {
            true => Ok(()),
            false => self.check_finite(&source.pairs()?),
        };
        make_summable(source)?;
        let parallel = params.num_parallel_tree as usize;
        let (mut unsampled, mut trees) = (None, Vec::with_capacity(parallel));
        for index in (self.model.trees.len() + output * parallel..).take(parallel) {
            let rows = RowSample::new(params, grow::streams(params, index)[0]);
            if let RowSample::NotZero = rows {
                let pairs: &Vec<_> = match &mut unsampled {
                    Some(pairs) => pairs,
                    none => none.insert(source.pairs()?.into_owned()),
                };
                source.replace_pairs(&self.sampled(index, pairs, pairs)?)?;
                make_summable(source)?;
            }
            let tree = grow::grow(source, &self.rules, rows, index, output)?;
            if self.adds_leaves {
                source.add_leaves(&tree)?;
            }
            trees.push(tree);
        }
        Ok(trees)
    }

    /// `pairs` as the model's tree number `index` sees them, if it samples rows by `guide`.
    fn sampled(
        &self,
        index: usize,
        guide: &[GradientPair],
        pairs: &[GradientPair],
    ) -> Result<Vec<GradientPair>> {
        let (params, rows) = (self.rules.params, self.data.rows());
        let random = grow::streams(params, index)[0];
        let factors = grow::row_factors(
            self.cpu,
            self.group,
            params,
            guide,
            rows,
            self.data.weights(),
            random,
        )?;
        let scale = |(pair, factor): (&GradientPair, &f32)| GradientPair {
            gradient: pair.gradient * factor,
            hessian: pair.hessian * factor,
        };
        let mut scaled = Vec::with_capacity(pairs.len());
        pairs.chunks(rows).for_each(|run| scaled.extend(run.iter().zip(&factors).map(scale)));
        Ok(scaled)
    }

    /// Gives trees that were grown on `reduced` gradients their leaves from the full `pairs`.
    pub fn fit_leaves(
        &self,
        trees: &mut [Tree],
        reduced: &[GradientPair],
        pairs: &[GradientPair],
    ) -> Result<()> {
        self.check_finite(pairs)?;
        for (tree, index) in trees.iter_mut().zip(self.model.trees.len()..) {
            self.refresh(tree, self.sampled(index, reduced, pairs)?, true)?;
        }
        Ok(())
    }

    /// Takes `trees` through the plan's revisions. Only `refresh` reads `pairs`.
    pub fn revise(&self, trees: &mut [Tree], pairs: &[GradientPair]) -> Result<()> {
        let rows = self.data.rows();
        for tree in trees {
            for revision in &self.plan.revisions {
                if *revision == Updater::Refresh {
                    let own = &pairs[tree.output * rows..][..tree.width() * rows];
                    self.refresh(tree, own.to_vec(), self.rules.params.refresh_leaf)?;
                } else {
                    ensure!(!tree.is_vector(), "the `prune` updater does not take vector leaves");
                    revise::prune(tree, &self.rules);
                }
            }
        }
        Ok(())
    }

    fn refresh(
        &self,
        tree: &mut Tree,
        mut pairs: Vec<GradientPair>,
        changes_leaves: bool,
    ) -> Result<()> {
        let (&Self { cpu, group, model, data, .. }, alone) = (self, std::slice::from_ref(tree));
        if !grow::make_summable(cpu, group, &mut pairs, data.rows())? {
            self.check_finite(&pairs)?;
        }
        data.check_resolves(&model.schema, data.reading(model), alone)?;
        let (predictor, mut ids) = (Predictor::new(alone, 1), vec![0.0; data.rows()]);
        data.for_each_view(&model.schema, data.reading(model), |rows, view| {
            predictor.leaves(alone).find(cpu, 0..1, view, &mut ids[rows])
        })?;
        revise::refresh(group, tree, &self.rules, &ids, &pairs, changes_leaves)
    }

    pub fn check_finite(&self, pairs: &[GradientPair]) -> Result<()> {
        let is_bad = |pair: &GradientPair| !(pair.gradient.is_finite() & pair.hessian.is_finite());
        let Some(at) = pairs.iter().position(is_bad) else { return Ok(()) };
        let (round, row) = (self.model.round_ends.len(), at % self.data.rows());
        let GradientPair { gradient, hessian } = pairs[at];
        bail!(
            "in round {round}, row {row} has gradient {gradient} and Hessian {hessian}; both must \
             be finite, so check the objective and that row's label and weight"
        )
    }
}
