//! Giving a program's steps their loops and registers.

use std::sync::Arc;

use tensorwood_base::{Result, error};

use super::machine::Compiler;
use super::{Instruction, Kernel, Lane, Line, Loop, loops};
use crate::Program;
use crate::primitive::Primitive;
use crate::program::Step;

/// The lines of a tile. Narrower ones spend their time between loops. Wider ones leave memory idle
/// while they compute, and arithmetic idle while they load.
const WIDTHS: [usize; 2] = [8, 64];

/// The lines that a tile's slots and arrays may take: a small L1 cache.
const CACHED_LINES: usize = 512;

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
        let last_reader = last_readers(program);

        let mut next_constant = inputs + results.len()..;
        let first_slot = next_constant.start + constants.len();
        let (mut instructions, mut registers) = (Vec::new(), vec![0; steps.len()]);
        let (mut slots, mut free) = (0, Vec::new());
        for (at, Step { primitive, operands }) in steps.iter().enumerate() {
            if operands.is_empty() {
                registers[at] = match *primitive {
                    Primitive::Input(index) => index,
                    _ => next_constant.next().expect("the range has no end"),
                };
                continue;
            }
            // The first result may replace an input, so no step may follow it.
            let is_home = |k: &usize| results[*k] == at && (*k > 0 || at + 1 == steps.len());
            let home = (0..results.len()).rev().find(is_home).map(|k| inputs + k);
            registers[at] = home.or_else(|| free.pop()).unwrap_or_else(|| {
                slots += 1;
                first_slot + slots - 1
            });
            let read = [0, 1, 2].map(|k| registers[*operands.get(k).unwrap_or(&operands[0])]);
            let run = find(*primitive, lane)?;
            instructions.push(Instruction { run, operands: read, result: registers[at] });
            // Freed only now: a result in a scalar's slot would overwrite its one line.
            for (&operand, slot) in operands.iter().zip(read) {
                if last_reader[operand] == at && slot >= first_slot && !free.contains(&slot) {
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
                    operands: [registers[result]; 3],
                    result: inputs + k,
                });
            }
        }
        instructions.extend(last);

        let width = Self::width(instructions.len(), inputs + results.len(), slots);
        let cost = steps.iter().map(|step| step.primitive.cost()).sum::<usize>() * lane.size() / 4;
        let compiler = Compiler::new(program, inputs, lane).map(Arc::new);
        let results = results.len();
        Ok(Self {
            instructions,
            compiler,
            constants,
            inputs,
            results,
            slots,
            width,
            lane,
            cost,
            streamed: 0,
        })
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

/// For each step, the last one that reads it. Results outlast them all.
fn last_readers(Program { steps, results, .. }: &Program) -> Vec<usize> {
    let mut last = vec![0; steps.len()];
    for (at, step) in steps.iter().enumerate() {
        step.operands.iter().for_each(|&operand| last[operand] = at);
    }
    results.iter().for_each(|&result| last[result] = usize::MAX);
    last
}
