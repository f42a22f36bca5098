//! Running a `prim::FusionGroup`.
//!
//! What can be fused depends on the inputs' dtypes and on how they broadcast. So a group makes a
//! [`Plan`] when it first meets each such combination, which takes microseconds, and keeps it.

mod plan;

use std::collections::HashMap;
use std::mem::take;
use std::ptr;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tensorwood_base::Result;
use tensorwood_tensor::registry::{Argument, Op};
use tensorwood_tensor::{DType, Operand, Scalar, Tensor, Value, autograd};

use self::plan::{Chain, Feed, Plan};
use crate::ir::{Graph, Location, Operator};
use crate::passes::Reduction;
use crate::stop::locate;

/// How many plans a group keeps. It runs unfused for any further combination.
const MOST_PLANS: usize = 16;

/// A group's inputs, and then the value of each step.
pub(crate) type Slots = SmallVec<[Value; 16]>;

/// Operations that are ready to run together.
pub(crate) struct Group {
    inputs: usize,
    steps: Vec<Step>,
    outputs: Vec<usize>,
    /// What the last step is, if it is a sum or a mean.
    reduction: Option<Reduction>,
    /// Whether the program may overwrite a tensor that a fused backward pass would need.
    is_fragile: bool,
    plans: [OnceLock<(Vec<Profile>, DType, Plan)>; MOST_PLANS],
    unfused: OnceLock<Plan>,
}

struct Step {
    op: &'static Op,
    sources: Vec<Source>,
    location: Option<Arc<Location>>,
}

enum Source {
    Fixed(Value),
    Slot(usize),
}

/// All that a plan assumes of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Profile {
    dtype: DType,
    /// `None` for a number.
    extent: Option<Extent>,
}

/// A rank, and a bit for each dimension, from the last, whose size is not one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Extent {
    rank: u32,
    spread: u32,
}

impl Profile {
    #[inline]
    fn of(value: &Value) -> Option<Self> {
        let Value::Tensor(tensor) = value else {
            return Some(Self { dtype: Scalar::from_value(value).ok()?.dtype(), extent: None });
        };
        let rank = u32::try_from(tensor.ndim()).ok().filter(|&rank| rank <= u32::BITS / 2)?;
        let spread = tensor.shape().iter().fold(0, |bits, &size| bits << 1 | u32::from(size != 1));
        Some(Self { dtype: tensor.dtype(), extent: Some(Extent { rank, spread }) })
    }
}

/// A tensor with which to ask an operation what it would do.
pub(crate) fn stand_in(dtype: DType, shape: &[usize]) -> Option<Tensor> {
    Tensor::filled(&[], 0, dtype).and_then(|zero| zero.expand_to(shape)).ok()
}

impl Group {
    /// `graph` is verified, and has only constants and tensor operations.
    pub fn new(graph: &Graph, is_fragile: bool) -> Result<Self> {
        let body = &graph[Graph::BODY];
        let mut slots: HashMap<_, _> = body.params.iter().copied().zip(0..).collect();
        let (mut steps, mut reduction) = (Vec::new(), None);
        for node in body.nodes.iter().map(|&node| &graph[node]) {
            let Operator::Tensor(op) = node.operator else { continue };
            let sources = op.params.iter().zip(&node.inputs).map(|(param, input)| {
                match graph.constant(*input) {
                    Some(datum) => datum.to_value(param.kind).map(Source::Fixed),
                    None => Ok(Source::Slot(slots[input])),
                }
            });
            steps.push(Step {
                op,
                sources: sources.collect::<Result<_>>()?,
                location: node.location.clone(),
            });
            slots.insert(node.outputs[0], slots.len());
            reduction = Reduction::of(graph, node);
        }
        let (inputs, outputs) =
            (body.params.len(), body.results.iter().map(|result| slots[result]).collect());
        Ok(Self {
            inputs,
            steps,
            outputs,
            reduction,
            is_fragile,
            plans: Default::default(),
            unfused: OnceLock::new(),
        })
    }

    /// Runs it on the inputs in `slots`, and gives its outputs.
    pub fn run<'a>(&'a self, slots: &'a mut Slots) -> Result<impl Iterator<Item = Value>> {
        let plan =
            self.plan(slots).unwrap_or_else(|| self.unfused.get_or_init(|| Plan::unfused(self)));
        slots.resize_with(self.inputs + self.steps.len(), Value::default);
        for stage in &plan.stages {
            let is_done = match &stage.chain {
                Some(chain) => self.run_chain(chain, slots).map_err(|error| {
                    locate(error, &self.steps[stage.steps[stage.steps.len() - 1]].location)
                })?,
                None => false,
            };
            for &at in &stage.steps {
                if !is_done {
                    let step = &self.steps[at];
                    let result = step.op.call(&step.arguments(slots));
                    slots[self.inputs + at] =
                        result.map_err(|error| locate(error, &step.location))?;
                }
                plan.last_reads[at].iter().for_each(|&slot| slots[slot] = Value::None);
            }
        }
        Ok(self.outputs.iter().map(|&slot| take(&mut slots[slot])))
    }

    #[inline]
    fn plan(&self, inputs: &[Value]) -> Option<&Plan> {
        if self.is_fragile
            && autograd::tracks(inputs.iter().map(|input| <&Tensor>::from_value(input).ok()))
        {
            return None;
        }
        let (mut profiles, float) = (SmallVec::<[_; 12]>::new(), DType::default_float());
        for input in inputs {
            profiles.push(Profile::of(input)?);
        }
        self.plans.iter().find_map(|place| {
            let (assumed, its_float, plan) =
                place.get_or_init(|| (profiles.to_vec(), float, Plan::new(self, inputs)));
            (assumed[..] == profiles[..] && *its_float == float).then_some(plan)
        })
    }

    /// Runs a stage as one formula, if these inputs allow that.
    fn run_chain(&self, chain: &Chain, slots: &mut [Value]) -> Result<bool> {
        let mut numbers = SmallVec::<[Scalar; 8]>::new();
        for check in &chain.checks {
            let step = &self.steps[check.step];
            let mut arguments = SmallVec::<[Value; 4]>::new();
            for (planned, source) in check.arguments.iter().zip(&step.sources) {
                arguments.push(match (planned, source) {
                    (Value::Tensor(_), _) | (_, Source::Fixed(_)) => planned.clone(),
                    (_, Source::Slot(slot)) => slots[*slot].clone(),
                });
            }
            let lowered = step.op.lower.and_then(|lower| lower(&arguments).ok());
            let Some(lowered) = lowered.filter(|lowered| {
                ptr::from_ref(lowered.formula()).addr() == check.formula
                    && lowered.chain_dtype() == Some(chain.working)
            }) else {
                return Ok(false);
            };
            for operand in lowered.operands() {
                if let Operand::Scalar(number) = *operand {
                    numbers.push(number);
                }
            }
        }
        let mut operands = SmallVec::<[Operand<'_>; 12]>::new();
        for feed in &chain.feeds {
            operands.push(match *feed {
                Feed::Slot(slot) => Operand::from_value(&slots[slot])?,
                Feed::Fixed(number) => number.into(),
                Feed::Checked(at) => numbers[at].into(),
            });
        }
        let reduction = self.reduction.as_ref().filter(|_| chain.is_reduced);
        if let Some(Reduction { dims, keepdim, is_mean }) = reduction
            && let Some(total) =
                chain.fused.reduce(&operands, dims.as_deref(), *keepdim, *is_mean)?
        {
            drop(operands);
            slots[slots.len() - 1] = total.into();
            return Ok(true);
        }
        let Some(results) = chain.fused.compute(&operands)? else { return Ok(false) };
        drop(operands);
        chain.results.iter().zip(results).for_each(|(&slot, result)| slots[slot] = result.into());
        if let (true, Some(last)) = (chain.is_reduced, self.steps.last()) {
            slots[slots.len() - 1] = last.op.call(&last.arguments(slots))?;
        }
        Ok(true)
    }
}

impl Step {
    fn arguments(&self, slots: &[Value]) -> SmallVec<[Value; 4]> {
        let value = |source: &Source| match source {
            Source::Fixed(value) => value.clone(),
            Source::Slot(slot) => slots[*slot].clone(),
        };
        self.sources.iter().map(value).collect()
    }

    fn slots(&self) -> impl Iterator<Item = usize> {
        self.sources
            .iter()
            .filter_map(|source| if let Source::Slot(slot) = source { Some(*slot) } else { None })
    }
}
