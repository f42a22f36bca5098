//! Giving a program's steps their loops and registers.

use tensorwood_base::{Result, error};

use super::{Instruction, Kernel, Lane, Line, SCRATCH_LINES, loops};
use crate::Program;
use crate::primitive::Primitive;

/// The lines of a tile. Narrower ones spend their time between loops. Wider ones leave memory idle
/// while they compute, and arithmetic idle while they load.
const WIDTHS: [usize; 2] = [8, 32];

impl Kernel {
    pub(crate) fn new(program: &Program, lane: Lane) -> Result<Self> {
        let Program { steps, results, .. } = program;
        let (mut inputs, mut constants) = (0, Vec::new());
        let mut last_reader = vec![0; steps.len()];
        for (at, step) in steps.iter().enumerate() {
            step.operands.iter().for_each(|&operand| last_reader[operand] = at);
            match step.primitive {
                Primitive::Input(index) => inputs = inputs.max(index + 1),
                Primitive::Constant(bits) => {
                    constants.push(Line([lane.pattern(f64::from_bits(bits)); _]));
                }
                _ => {}
            }
        }
        results.iter().for_each(|&result| last_reader[result] = usize::MAX);

        let instruction = |primitive, operands: &[usize], result| {
            let run = loops::find(primitive, lane);
            let run =
                run.ok_or_else(|| error!(Type: "{primitive:?} is not defined for {lane:?}"))?;
            let operands = [0, 1, 2].map(|at| *operands.get(at).unwrap_or(&operands[0]));
            Result::Ok(Instruction { run, operands, result })
        };
        let mut next_constant = inputs + results.len()..;
        let first_slot = next_constant.start + constants.len();
        let (mut instructions, mut registers) = (Vec::new(), Vec::<usize>::new());
        let (mut slots, mut free) = (0, Vec::new());
        for (at, step) in steps.iter().enumerate() {
            registers.push(match step.primitive {
                Primitive::Input(index) => index,
                Primitive::Constant(_) => next_constant.next().expect("the range has no end"),
                primitive => {
                    // The first result may replace an input, so no step may follow it.
                    let is_home =
                        |k: &usize| results[*k] == at && (*k > 0 || at + 1 == steps.len());
                    let home = (0..results.len()).rev().find(is_home).map(|k| inputs + k);
                    let register = home.or_else(|| free.pop()).unwrap_or_else(|| {
                        slots += 1;
                        first_slot + slots - 1
                    });
                    let operands: Vec<_> = step.operands.iter().map(|&at| registers[at]).collect();
                    instructions.push(instruction(primitive, &operands, register)?);
                    // Freed only now: a result in a scalar's slot would overwrite its one line.
                    for (&operand, &slot) in step.operands.iter().zip(&operands) {
                        if last_reader[operand] == at && slot >= first_slot && !free.contains(&slot)
                        {
                            free.push(slot);
                        }
                    }
                    register
                }
            });
        }
        let last = instructions.pop_if(|last| last.result == inputs);
        for (k, &result) in results.iter().enumerate().rev() {
            if registers[result] != inputs + k {
                instructions.push(instruction(Primitive::Copy, &[registers[result]], inputs + k)?);
            }
        }
        instructions.extend(last);

        let spare = SCRATCH_LINES.saturating_sub(inputs + results.len());
        let width = match instructions.len() {
            ..=1 => usize::MAX,
            _ => (spare / slots.max(1)).clamp(WIDTHS[0], WIDTHS[1]),
        };
        let cost = steps.iter().map(|step| step.primitive.cost()).sum::<usize>() * lane.size() / 4;
        let results = results.len();
        Ok(Self { instructions, constants, inputs, results, slots, width, lane, cost })
    }
}
