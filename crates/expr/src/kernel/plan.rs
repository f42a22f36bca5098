//! Giving a program's steps their loops and registers.

use smallvec::SmallVec;
use tensorwood_base::{Result, error};

use super::{Instruction, Kernel, Lane, Line, Loop, loops};
use crate::Program;
use crate::primitive::Primitive;
use crate::program::Step;

/// The lines of a tile. Narrower ones spend their time between loops. Wider ones leave memory idle
/// while they compute, and arithmetic idle while they load.
const WIDTHS: [usize; 2] = [8, 64];

/// The lines that a tile's slots and arrays may take: a small L1 cache.
const CACHED_LINES: usize = 512;

/// The loop that gives a step's value, and the steps that it reads.
struct Call {
    run: Loop,
    operands: SmallVec<[usize; 4]>,
    /// What it computes, as [`loops::find_compound`] spells it.
    shape: String,
}

impl Kernel {
    pub(crate) fn new(program: &Program, lane: Lane) -> Result<Self> {
        let Program { steps, results, .. } = program;
        let (mut inputs, mut constants) = (0, Vec::new());
        for step in steps {
            match step.primitive {
                Primitive::Input(index) => inputs = inputs.max(index + 1),
                Primitive::Constant(bits) => {
                    constants.push(Line([lane.pattern(f64::from_bits(bits)); _]));
                }
                _ => {}
            }
        }
        let calls = calls(program, lane)?;
        let last_reader = last_readers(&calls, results);

        let mut next_constant = inputs + results.len()..;
        let first_slot = next_constant.start + constants.len();
        let (mut instructions, mut registers) = (Vec::new(), vec![0; steps.len()]);
        let (mut slots, mut free) = (0, Vec::new());
        for (at, call) in calls.iter().enumerate().filter(|(at, _)| last_reader[*at].is_some()) {
            let Some(Call { run, operands, .. }) = call else {
                registers[at] = match steps[at].primitive {
                    Primitive::Input(index) => index,
                    _ => next_constant.next().expect("the range has no end"),
                };
                continue;
            };
            // The first result may replace an input, so no step may follow it.
            let is_home = |k: &usize| results[*k] == at && (*k > 0 || at + 1 == steps.len());
            let home = (0..results.len()).rev().find(is_home).map(|k| inputs + k);
            registers[at] = home.or_else(|| free.pop()).unwrap_or_else(|| {
                slots += 1;
                first_slot + slots - 1
            });
            let read = [0, 1, 2, 3].map(|k| registers[*operands.get(k).unwrap_or(&operands[0])]);
            instructions.push(Instruction { run: *run, operands: read, result: registers[at] });
            // Freed only now: a result in a scalar's slot would overwrite its one line.
            for (&operand, slot) in operands.iter().zip(read) {
                if last_reader[operand] == Some(at) && slot >= first_slot && !free.contains(&slot) {
                    free.push(slot);
                }
            }
        }
        let (last, run) =
            (instructions.pop_if(|last| last.result == inputs), find(Primitive::Copy, lane)?);
        for (k, &result) in results.iter().enumerate().rev() {
            if registers[result] != inputs + k {
                instructions.push(Instruction {
                    run,
                    operands: [registers[result]; 4],
                    result: inputs + k,
                });
            }
        }
        instructions.extend(last);

        let width = Self::width(instructions.len(), inputs + results.len(), slots);
        let cost = steps.iter().map(|step| step.primitive.cost()).sum::<usize>() * lane.size() / 4;
        let results = results.len();
        Ok(Self { instructions, constants, inputs, results, slots, width, lane, cost, streamed: 0 })
    }

    /// The lines of a tile, for so many loops, arrays and slots.
    pub(super) fn width(loops: usize, arrays: usize, slots: usize) -> usize {
        match loops {
            ..=1 => usize::MAX,
            _ => (CACHED_LINES / (arrays + slots) / 16 * 16).clamp(WIDTHS[0], WIDTHS[1]),
        }
    }
}

fn find(primitive: Primitive, lane: Lane) -> Result<Loop> {
    let run = loops::find(primitive, lane);
    run.ok_or_else(|| error!(Type: "{primitive:?} is not defined for {lane:?}"))
}

/// A call for each step that computes. A cheap step costs little more than its loads and stores, so
/// one that can takes in its operands' steps, which are then left unread.
fn calls(Program { steps, results, .. }: &Program, lane: Lane) -> Result<Vec<Option<Call>>> {
    let mut readers = vec![0; steps.len()];
    steps.iter().flat_map(|step| &step.operands).chain(results).for_each(|&at| readers[at] += 1);
    let mut calls = Vec::<Option<Call>>::new();
    for Step { primitive, operands } in steps {
        // The loop that takes in the operands whose bits are set.
        let taking = |taken: u8| {
            let mut parts = Vec::new();
            for (side, &inner) in operands.iter().enumerate() {
                // Making a comparison again costs no more than reading it.
                let is_spare = readers[inner] == 1 || *primitive == Primitive::Select;
                parts.push(match taken >> side & 1 {
                    0 => ("_", SmallVec::from_slice(&[inner])),
                    _ => calls[inner]
                        .as_ref()
                        .filter(|_| is_spare)
                        .map(|it| (&*it.shape, it.operands.clone()))?,
                });
            }
            if matches!(primitive, Primitive::Add | Primitive::Mul) {
                parts.sort_by_key(|(shape, _)| *shape);
            }
            let (shapes, read): (Vec<_>, Vec<SmallVec<[usize; 4]>>) = parts.into_iter().unzip();
            let shape = format!("{primitive:?}({})", shapes.join(","));
            let run = match taken {
                0 => loops::find(*primitive, lane),
                _ => loops::find_compound(&shape, lane),
            };
            Some(Call { run: run?, operands: read.into_iter().flatten().collect(), shape })
        };
        let call = if operands.is_empty() {
            None
        } else {
            find(*primitive, lane)?;
            [0b11, 0b01, 0b10, 0]
                .into_iter()
                .filter(|taken| taken >> operands.len() == 0)
                .find_map(taking)
        };
        calls.push(call);
    }
    Ok(calls)
}

/// For each step that is read, the last one that reads it. Results outlast them all.
fn last_readers(calls: &[Option<Call>], results: &[usize]) -> Vec<Option<usize>> {
    let mut last = vec![None; calls.len()];
    results.iter().for_each(|&result| last[result] = Some(usize::MAX));
    for (at, call) in calls.iter().enumerate().rev() {
        if let (Some(call), Some(_)) = (call, last[at]) {
            call.operands.iter().for_each(|&operand| _ = last[operand].get_or_insert(at));
        }
    }
    last
}
