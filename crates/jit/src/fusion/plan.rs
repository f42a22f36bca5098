//! Cutting a group into stages, for inputs of given dtypes that broadcast in a given way.
//!
//! The steps of a stage share one dtype and one shape. So each step is promoted and rounded as it
//! would be alone, and what is computed from a small operand is computed only once.

use std::collections::HashSet;
use std::ptr;

use tensorwood_tensor::{DType, Formula, Fused, Link, Operand, Scalar, Term, Value};

use super::{Extent, Group, Profile, stand_in};

pub(super) struct Plan {
    pub stages: Vec<Stage>,
    /// For each step, the slots that nothing reads after it.
    pub last_reads: Vec<Vec<usize>>,
}

pub(super) struct Stage {
    pub steps: Vec<usize>,
    /// All of them at once, unless they run one by one.
    pub chain: Option<Chain>,
}

pub(super) struct Chain {
    pub fused: Fused,
    pub working: DType,
    /// Where its inputs come from, and the slots that its results go to.
    pub feeds: Vec<Feed>,
    pub results: Vec<usize>,
    pub checks: Vec<Check>,
    /// Whether the stage ends with the group's reduction, of the chain's only result.
    pub is_reduced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Feed {
    Slot(usize),
    Fixed(Scalar),
    /// The number at this position among the operands of the checked steps.
    Checked(usize),
}

/// A step that takes a number which varies. Its formula may depend on that, as `pow`'s does, so it
/// is asked again at each run.
pub(super) struct Check {
    pub step: usize,
    /// With stand-ins for the tensors.
    pub arguments: Vec<Value>,
    /// The address of the formula that was planned with.
    pub formula: usize,
}

/// What one step would do.
struct Lowered {
    formula: Formula,
    operands: Vec<Feed>,
    dtype: DType,
    /// Steps of one class can be fused.
    class: Option<(DType, Extent)>,
    check: Option<Check>,
}

impl Plan {
    pub fn unfused(group: &Group) -> Self {
        Self::of_stages(group, vec![Stage { steps: (0..group.steps.len()).collect(), chain: None }])
    }

    pub fn new(group: &Group, inputs: &[Value]) -> Self {
        let Some(mut lowered) = lower_all(group, inputs) else { return Self::unfused(group) };
        let mut stages = Vec::new();
        for mut steps in partition(group, &lowered) {
            let results = results(group, &steps);
            let last = group.steps.len() - 1;
            let is_reduced = group.reduction.is_some()
                && group.steps[last].slots().eq(results.iter().copied())
                && !group.outputs.contains(&results[0])
                && readers(group, results[0]).eq([last])
                && lowered[steps[0]].class.is_some();
            let working = lowered[steps[0]]
                .class
                .filter(|_| steps.len() > 1 || is_reduced)
                .map(|(working, _)| working);
            let chain = working
                .map(|working| chain(group, &mut lowered, &steps, results, working, is_reduced));
            steps.extend(is_reduced.then_some(last));
            stages.push(Stage { steps, chain });
        }
        if stages.iter().map(|stage| stage.steps.len()).sum::<usize>() < group.steps.len() {
            stages.push(Stage { steps: vec![group.steps.len() - 1], chain: None });
        }
        Self::of_stages(group, stages)
    }

    fn of_stages(group: &Group, stages: Vec<Stage>) -> Self {
        let mut needed: HashSet<_> = group.outputs.iter().copied().collect();
        let mut last_reads = vec![Vec::new(); group.steps.len()];
        for &step in stages.iter().flat_map(|stage| &stage.steps).rev() {
            last_reads[step].extend(group.steps[step].slots().filter(|&slot| needed.insert(slot)));
        }
        Self { stages, last_reads }
    }
}

/// Each step but a last reduction, unless one fails, as it then will when it runs.
fn lower_all(group: &Group, inputs: &[Value]) -> Option<Vec<Lowered>> {
    let like = |dtype, Extent { rank, spread }| {
        let shape: Vec<_> = (0..rank).rev().map(|dim| 1 + (spread >> dim & 1) as usize).collect();
        stand_in(dtype, &shape).map(Value::Tensor)
    };
    let mut slots = Vec::new();
    for input in inputs {
        let Profile { dtype, extent } = Profile::of(input)?;
        slots.push(extent.map_or_else(|| Some(input.clone()), |extent| like(dtype, extent))?);
    }
    let mut all = Vec::new();
    for (at, step) in
        group.steps[..group.steps.len() - usize::from(group.reduction.is_some())].iter().enumerate()
    {
        let arguments = step.arguments(&slots);
        let lowered = step.op.lower?(&arguments).ok()?;
        let feed = |operand: &Operand<'_>| match *operand {
            Operand::Scalar(number) => Some(Feed::Fixed(number)),
            Operand::Tensor(tensor) => step
                .slots()
                .find(|&slot| matches!(&slots[slot], Value::Tensor(held) if held.is(tensor)))
                .map(Feed::Slot),
        };
        let operands = lowered.operands().iter().map(feed).collect::<Option<Vec<_>>>()?;
        let (mut extent, mut varies) = (Extent::default(), false);
        for slot in step.slots() {
            match Profile::of(&slots[slot])?.extent {
                // The operation has looked into this tensor, and saw only a stand-in.
                Some(_) if !operands.contains(&Feed::Slot(slot)) => return None,
                Some(own) => {
                    extent = Extent {
                        rank: extent.rank.max(own.rank),
                        spread: extent.spread | own.spread,
                    }
                }
                None => varies = true,
            }
        }
        let (formula, dtype) = (lowered.formula(), lowered.dtype());
        let check = varies.then(|| Check {
            step: at,
            arguments: arguments.to_vec(),
            formula: ptr::from_ref(formula).addr(),
        });
        let class = lowered.chain_dtype().map(|working| (working, extent));
        all.push(Lowered { formula: formula.clone(), operands, dtype, class, check });
        slots.push(like(dtype, extent)?);
    }
    Some(all)
}

fn readers(group: &Group, slot: usize) -> impl Iterator<Item = usize> {
    (0..group.steps.len()).filter(move |&step| group.steps[step].slots().any(|read| read == slot))
}

/// The steps of each stage. A step joins the latest stage of its class that no reader precedes.
fn partition(group: &Group, lowered: &[Lowered]) -> Vec<Vec<usize>> {
    // Stages are numbered from the last.
    let (mut stages, mut stage_of) = (Vec::<Vec<usize>>::new(), vec![0; group.steps.len()]);
    for (step, Lowered { class, .. }) in lowered.iter().enumerate().rev() {
        let bound =
            readers(group, group.inputs + step).map(|reader| stage_of[reader]).max().unwrap_or(0);
        let found = (bound..stages.len())
            .find(|&stage| class.is_some() && lowered[stages[stage][0]].class == *class);
        stage_of[step] = found.unwrap_or(stages.len());
        stages.resize_with(stages.len().max(stage_of[step] + 1), Vec::new);
        stages[stage_of[step]].insert(0, step);
    }
    stages.reverse();
    stages
}

/// The slots of those `steps` that are read beyond them.
fn results(group: &Group, steps: &[usize]) -> Vec<usize> {
    let is_needed = |slot: &usize| {
        group.outputs.contains(slot) || readers(group, *slot).any(|reader| !steps.contains(&reader))
    };
    steps.iter().map(|step| group.inputs + step).filter(is_needed).collect()
}

fn chain(
    group: &Group,
    lowered: &mut [Lowered],
    steps: &[usize],
    results: Vec<usize>,
    working: DType,
    is_reduced: bool,
) -> Chain {
    let (mut feeds, mut links, mut checks, mut numbers) = (Vec::new(), Vec::new(), Vec::new(), 0..);
    for &step in steps {
        let Lowered { formula, operands, dtype, check, .. } = &mut lowered[step];
        let mut input = |feed: Feed| {
            let known =
                feeds.iter().position(|&known| known == feed && matches!(feed, Feed::Slot(_)));
            Term::Input(known.unwrap_or_else(|| {
                feeds.push(feed);
                feeds.len() - 1
            }))
        };
        let terms = operands.iter().map(|&operand| match operand {
            Feed::Slot(slot)
                if let Some(link) = steps.iter().position(|step| group.inputs + step == slot) =>
            {
                Term::Link(link)
            }
            Feed::Fixed(_) if check.is_some() => {
                input(Feed::Checked(numbers.next().unwrap_or_default()))
            }
            Feed::Fixed(number) if let Some(term) = Term::of(number, working) => term,
            _ => input(operand),
        });
        let is_result = results.contains(&(group.inputs + step));
        links.push(Link {
            formula: formula.clone(),
            terms: terms.collect(),
            dtype: *dtype,
            is_result,
        });
        checks.extend(check.take());
    }
    Chain {
        fused: Fused::new(working, feeds.len(), &links),
        working,
        feeds,
        results,
        checks,
        is_reduced,
    }
}
