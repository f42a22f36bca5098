//! A loss that is no formula of one row, differentiated by autograd.

use std::hash::Hasher;
use std::iter::zip;
use std::slice;

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_boost::{JointLoss, JointLossReader, Loss, LossInputs, Targets};
use tensorwood_tensor::autograd::{self, Options};
use tensorwood_tensor::{DType, Tensor};
use twox_hash::XxHash64;

use super::{TRIALS, examples, widths};
use crate::ir::Graph;
use crate::{Datum, Method, Program, Stop};

/// The vectors of random signs by which the Hessian's diagonal is estimated for each margin.
const PROBES: usize = 2;

inventory::submit!(JointLossReader(|inputs, bytes| {
    Ok(Box::new(Joint::new(&Program::from_bytes(bytes)?, inputs)?))
}));

struct Joint {
    forward: Method,
    inputs: LossInputs,
    is_of_all_rows: bool,
}

/// The loss that keeps `program`, without its source: a model names no file.
pub(super) fn loss(program: &Program, inputs: &LossInputs) -> Result<Loss> {
    let bare = |method: Method| {
        let mut graph = Graph::clone(method.graph());
        method.graph().walk(Graph::BODY).for_each(|node| graph.node_mut(node).location = None);
        (method.name().to_owned(), graph)
    };
    Joint::new(program, inputs)?.try_out()?;
    let bare = Program::new(program.methods().into_iter().map(bare).collect(), program.state())?;
    Loss::joint(inputs.clone(), &bare.to_bytes()?)
}

impl Joint {
    fn new(program: &Program, inputs: &LossInputs) -> Result<Self> {
        let forward = program.method("forward")?;
        let mut joint = Self { forward, inputs: inputs.clone(), is_of_all_rows: false };
        let mut shapes = Vec::new();
        for rows in TRIALS {
            shapes.push(joint.call(examples(inputs, rows)?)?.shape().to_vec());
        }
        let is_by_row = zip(&shapes, TRIALS)
            .all(|(shape, rows)| shape.first() == Some(&rows) && shape[1..] == shapes[0][1..]);
        joint.is_of_all_rows = shapes.iter().all(|shape| shape.iter().product::<usize>() == 1);
        ensure!(
            is_by_row || joint.is_of_all_rows,
            "a loss gives a value for each row, or one for them all, but for {} rows this one has shape {:?}; \
             `margin` and `label` are vectors, unless a row has several",
            TRIALS[1],
            shapes[1]
        );
        Ok(joint)
    }

    /// Fails now, rather than in the first round, if it is random or has no derivatives.
    fn try_out(&self) -> Result<()> {
        let rows = TRIALS[0];
        let runs = |tensor: &Tensor| tensor.reshape(&[rows as i64, -1])?.t()?.to_vec::<f32>();
        let mut runs =
            examples(&self.inputs, rows)?.iter().map(runs).collect::<Result<Vec<_>>>()?;
        let margins = runs.remove(0);
        let targets = Targets { rows, labels: &runs.concat(), ..Targets::default() };
        let bits = || -> Result<Vec<_>> {
            Ok(self.values(&margins, &targets)?.into_iter().map(f32::to_bits).collect())
        };
        ensure!(
            bits()? == bits()?,
            "the loss is random, so no model could be trained twice; give the noise as a column"
        );
        self.derivatives(&margins, &targets, true).map(drop)
    }

    fn call(&self, arguments: Vec<Tensor>) -> Result<Tensor> {
        let arguments: Vec<_> = arguments.into_iter().map(Datum::from).collect();
        let result = self.forward.call(&arguments, &[]).map_err(|error| match Stop::of(&error) {
            Some(Stop { class: None, message }) => error!(
                "the loss was traced assuming that {message}; write it with `where` in place of `if`, \
                 or give `jit.script` of it"
            ),
            _ => error,
        })?;
        match result {
            Datum::Tensor(tensor) if tensor.dtype().is_float() => Ok(tensor),
            other => bail!(Type: "a loss returns a tensor of floats, not this {}", other.ty()),
        }
    }

    /// The loss of each row, or the one of all, where `margins` has a run of rows for each.
    fn at(&self, margins: &Tensor, targets: &Targets<'_>) -> Result<Tensor> {
        let rows = targets.rows;
        let by_row =
            |runs: &Tensor| if runs.shape()[0] == 1 { runs.select(0, 0) } else { runs.t() };
        // A copy, which the loss may change in place.
        let (mut arguments, mut labels) = (vec![by_row(margins)?.duplicate()?], targets.labels);
        for width in widths(&self.inputs).skip(1) {
            let own =
                labels.split_off(..width * rows).ok_or_else(|| error!("the loss lacks labels"))?;
            arguments.push(by_row(&Tensor::from_slice(own, &[width, rows])?)?);
        }
        let result = self.call(arguments)?;
        if self.is_of_all_rows {
            ensure!(
                targets.weights.is_none(),
                "sample weights cannot apply to a loss that is one number for all rows; return a loss \
                 for each row, or give the weights as another column"
            );
            return result.reshape(&[1]);
        }
        ensure!(
            result.shape().first() == Some(&rows),
            "the loss has shape {:?} for {rows} rows",
            result.shape()
        );
        result.reshape(&[rows as i64, -1])?.sum_over(Some(&[1]), false, None)
    }

    fn runs(&self, margins: &[f32], targets: &Targets<'_>) -> Result<Tensor> {
        Tensor::from_slice(margins, &[self.inputs.margins, targets.rows])
    }
}

impl JointLoss for Joint {
    fn is_of_all_rows(&self) -> bool {
        self.is_of_all_rows
    }

    fn values(&self, margins: &[f32], targets: &Targets<'_>) -> Result<Vec<f32>> {
        let _untracked = autograd::no_grad();
        self.at(&self.runs(margins, targets)?, targets)?.to_vec()
    }

    /// For random signs v, v ⊙ H v is the diagonal on average, and exactly if rows do not interact.
    fn derivatives(
        &self,
        margins: &[f32],
        targets: &Targets<'_>,
        wanted: bool,
    ) -> Result<[Vec<f32>; 2]> {
        let _tracked = autograd::enable_grad();
        autograd::set_inference_mode(false);
        let (rows, leaf) = (targets.rows, self.runs(margins, targets)?);
        leaf.set_requires_grad(true)?;
        let grad = |of: &Tensor, seed: Tensor, create_graph| -> Result<Option<Tensor>> {
            if !of.requires_grad() {
                return Ok(None);
            }
            let options = Options { retain_graph: Some(true), create_graph };
            let seed = Some(seed.to(of.dtype())?);
            Ok(autograd::grad(slice::from_ref(of), &[seed], slice::from_ref(&leaf), options)?
                .remove(0))
        };
        let losses = self.at(&leaf, targets)?;
        let weights = match targets.weights {
            Some(weights) => Tensor::from_slice(weights, &[rows])?,
            None => Tensor::filled(losses.shape(), 1, DType::F32)?,
        };
        let slopes = grad(&losses, weights, wanted)?
            .ok_or_else(|| error!("the loss has no gradient with respect to the margins"))?;
        let mut curvatures = vec![0.0; if wanted { margins.len() } else { 0 }];
        for (margin, own) in curvatures.chunks_mut(rows).enumerate() {
            for probe in 0..PROBES {
                let (mut signs, span) =
                    (vec![0.0; margins.len()], margin * rows..(margin + 1) * rows);
                zip(&mut signs[span.clone()], margins[span.clone()].iter().enumerate())
                    .for_each(|(sign, (row, value))| *sign = random_sign(probe, row, *value));
                let Some(product) = grad(&slopes, self.runs(&signs, targets)?, false)? else {
                    break;
                };
                for (sum, (sign, value)) in
                    zip(&mut *own, zip(&signs[span.clone()], &product.to_vec::<f32>()?[span]))
                {
                    *sum += sign * value / PROBES as f32;
                }
            }
        }
        Ok([slopes.to_vec()?, curvatures])
    }
}

/// It follows the margin, so that a row's errors differ from round to round.
fn random_sign(probe: usize, row: usize, margin: f32) -> f32 {
    let mut hasher = XxHash64::with_seed((row * PROBES + probe) as u64);
    hasher.write(&margin.to_le_bytes());
    if hasher.finish() & 1 == 0 { 1.0 } else { -1.0 }
}
