//! The backward pass.
//!
//! A node is newer than its inputs, so taking the newest first needs no sorting, and no state is
//! kept in the graph: any number of passes can share it.

use std::collections::{BTreeMap, HashSet};
use std::slice;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Result, ensure, error};

use super::modes::Modes;
use super::pass::Gift;
use super::{Edge, Node, Pass, anomaly, anomaly_mode, nesting};
use crate::Tensor;
use crate::layout::{self, Layout};

/// How a backward pass treats the graph.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether saved tensors stay for another pass. By default, only with `create_graph`.
    pub retain_graph: Option<bool>,
    /// Whether the pass is itself recorded, so that its gradients can be differentiated.
    pub create_graph: bool,
}

/// Adds the gradients of `outputs` to the [`grad`](Tensor::grad) of `inputs`, or of every leaf.
///
/// `seeds` weigh the outputs. One that is absent is 1, which needs an output of one element.
///
/// # Errors
///
/// If an output is not tracked or does not fit its seed, or if a node fails.
pub fn backward(
    outputs: &[Tensor],
    seeds: &[Option<Tensor>],
    inputs: Option<&[Tensor]>,
    options: Options,
) -> Result<()> {
    inputs.into_iter().flatten().try_for_each(Tensor::retain_grad)?;
    run(outputs, seeds, inputs, true, options).map(drop)
}

/// The gradients of `outputs` for each of `inputs` that they depend on. No leaf keeps them.
///
/// # Errors
///
/// As [`backward`], or if an input is not tracked.
pub fn grad(
    outputs: &[Tensor],
    seeds: &[Option<Tensor>],
    inputs: &[Tensor],
    options: Options,
) -> Result<Vec<Option<Tensor>>> {
    run(outputs, seeds, Some(inputs), false, options)
}

impl Tensor {
    /// Adds the gradient of this one number to the [`grad`](Self::grad) of every leaf.
    ///
    /// # Errors
    ///
    /// As [`backward`].
    pub fn backward(&self) -> Result<()> {
        backward(slice::from_ref(self), &[], None, Options::default())
    }
}

fn run(
    outputs: &[Tensor],
    seeds: &[Option<Tensor>],
    inputs: Option<&[Tensor]>,
    accumulates: bool,
    options: Options,
) -> Result<Vec<Option<Tensor>>> {
    ensure!(
        seeds.is_empty() || seeds.len() == outputs.len(),
        "there are {} outputs, but {} gradients for them",
        outputs.len(),
        seeds.len()
    );
    let modes =
        Modes { grad: options.create_graph, inference: false, partial_pass: inputs.is_some() };
    let _modes = modes.enter();
    let mut pending = Pending::default();
    for (at, output) in outputs.iter().enumerate() {
        let edge = output.edge().ok_or_else(|| {
            error!(
                "element {at} of tensors does not require grad and does not have a grad_fn; compute \
                 it from tensors that require grad, outside `no_grad()`"
            )
        })?;
        pending.add(&edge, seed(output, seeds.get(at).and_then(Option::as_ref))?)?;
    }
    let edges = inputs.unwrap_or_default().iter().map(|input| input.tracked_edge("grad"));
    let targets: Vec<Edge> = edges.collect::<Result<_>>()?;
    let wanted = inputs.map(|_| leading_to(&targets, &pending));
    let retains = options.retain_graph.unwrap_or(options.create_graph);
    nesting::enter(|| {
        let mut found = vec![None; targets.len()];
        let mut awaited: Vec<usize> = (0..targets.len()).filter(|_| !accumulates).collect();
        awaited.sort_by_key(|&at| targets[at].node.sequence);
        while let Some((sequence, (node, mut grads))) = pending.0.pop_last() {
            if wanted.as_ref().is_some_and(|wanted| !wanted.contains(&sequence)) {
                continue;
            }
            node.announce(&mut grads, accumulates)?;
            while let Some(at) = awaited.pop_if(|at| targets[*at].node.sequence >= sequence) {
                if targets[at].node.sequence == sequence {
                    found[at].clone_from(&grads[targets[at].output]);
                }
            }
            let mut pass = Pass {
                node: &node,
                grads: &mut grads,
                wanted: wanted.as_ref(),
                given: SmallVec::new(),
            };
            if let Some(rule) =
                node.rule.as_ref().filter(|_| (0..node.edges.len()).any(|at| pass.needs(at)))
            {
                rule.backward(&mut pass).inspect_err(|_| anomaly::blame(&node))?;
                let given = pass.given;
                drop(grads);
                if !retains {
                    node.release();
                }
                for gift in given {
                    pending.deliver(&node, gift).inspect_err(|_| anomaly::blame(&node))?;
                }
            }
        }
        Ok(found)
    })
}

fn seed(output: &Tensor, given: Option<&Tensor>) -> Result<Tensor> {
    let Some(seed) = given else {
        ensure!(
            output.numel() == 1,
            "grad can be implicitly created only for scalar outputs, not for {output:?}; reduce it, \
             as with `sum()`, or pass its gradient"
        );
        return Tensor::filled(output.shape(), 1, output.dtype());
    };
    ensure!(
        seed.shape() == output.shape(),
        "Mismatch in shape: the gradient is {seed:?}, but its output is {output:?}"
    );
    seed.to(output.dtype())
}

/// The sequence numbers of `targets`, and of the nodes between them and the pending ones.
fn leading_to(targets: &[Edge], pending: &Pending) -> HashSet<u64> {
    let mut wanted: HashSet<u64> = targets.iter().map(|edge| edge.node.sequence).collect();
    let oldest = wanted.iter().copied().min().unwrap_or(u64::MAX);
    let mut frontier: BTreeMap<u64, &Node> =
        pending.0.iter().map(|(&at, (node, _))| (at, &**node)).collect();
    let mut newest_first = Vec::new();
    while let Some((_, node)) = frontier.pop_last().filter(|&(sequence, _)| sequence > oldest) {
        frontier.extend(node.edges.iter().flatten().map(|edge| (edge.node.sequence, &*edge.node)));
        newest_first.push(node);
    }
    for node in newest_first.into_iter().rev() {
        if node.edges.iter().flatten().any(|edge| wanted.contains(&edge.node.sequence)) {
            wanted.insert(node.sequence);
        }
    }
    wanted
}

type Grads = SmallVec<[Option<Tensor>; 1]>;

/// The nodes that have been given gradients and are yet to run, by sequence number.
#[derive(Default)]
struct Pending(BTreeMap<u64, (Arc<Node>, Grads)>);

impl Pending {
    fn sum_for(&mut self, edge: &Edge) -> &mut Option<Tensor> {
        let entry = self.0.entry(edge.node.sequence);
        let (_, grads) =
            entry.or_insert_with(|| (edge.node.clone(), smallvec![None; edge.node.outputs.len()]));
        &mut grads[edge.output]
    }

    fn deliver(&mut self, from: &Node, Gift { input, mut grad, part }: Gift) -> Result<()> {
        let edge = from.edges[input].as_ref().expect("only tracked inputs are given gradients");
        if let Some(mode) = anomaly_mode() {
            mode.check(from, input, &grad)?;
        }
        let (shape, dtype) = &edge.node.outputs[edge.output];
        if let Some(part) = part {
            return self.add_part(edge, *part, &grad);
        }
        if grad.shape() != &shape[..] {
            ensure!(
                layout::broadcast(shape, grad.shape()).is_ok_and(|both| &both[..] == grad.shape()),
                "Function {} returned an invalid gradient at index {input}: got {:?}, but the input \
                 has shape {shape:?}",
                from.name(),
                grad.shape()
            );
            grad = grad.sum_to(shape)?;
        }
        if grad.dtype() != *dtype {
            grad = grad.to(*dtype)?;
        }
        self.add(edge, grad)
    }

    fn add(&mut self, edge: &Edge, grad: Tensor) -> Result<()> {
        let sum = self.sum_for(edge);
        *sum = Some(match sum.take() {
            None => grad,
            Some(old) if super::tracks([&old, &grad]) => old.add(&grad)?,
            Some(old) if old.is_exclusive() => old.add_(&grad).map(|()| old)?,
            Some(old) if grad.is_exclusive() => grad.add_(&old).map(|()| grad)?,
            Some(old) => old.add(&grad)?,
        });
        Ok(())
    }

    fn add_part(&mut self, edge: &Edge, part: Layout, grad: &Tensor) -> Result<()> {
        if let Some(sum) = self.sum_for(edge)
            && sum.is_exclusive()
            && sum.is_contiguous()
            && !super::tracks([grad])
        {
            return sum.window(part).add_(grad);
        }
        let (shape, dtype) = &edge.node.outputs[edge.output];
        let whole = Tensor::filled(shape, 0, *dtype)?;
        whole.window(part).copy_(grad)?;
        self.add(edge, whole)
    }
}
