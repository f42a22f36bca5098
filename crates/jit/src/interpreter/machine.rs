//! The loop that runs instructions.

use std::mem::take;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tensorwood_base::{Result, ensure, memory};
use tensorwood_tensor::registry::Kind;
use tensorwood_tensor::{Value, autograd};

use super::{Action, Argument, Code, Host, Instruction, Source, State, primitives};
use crate::fusion::Slots;
use crate::stop::locate;
use crate::{Datum, Type};

/// The effort of loops between two polls of the host.
const POLL_EVERY: u32 = 2048;

/// A look at memory takes system calls, and no loop fills the headroom in this time.
const LOOK_EVERY: Duration = Duration::from_micros(500);

pub(crate) type Registers = SmallVec<[Datum; 16]>;

/// One run.
struct Machine<'a> {
    frame: Frame<'a>,
    host: &'a dyn Host,
    state: &'a mut dyn State,
    /// The inputs of the instruction that is running.
    data: &'a mut SmallVec<[Datum; 8]>,
    values: &'a mut Slots,
    /// The grad mode before each region that is open.
    grad_modes: Vec<bool>,
    effort: u32,
    last_look: Option<Instant>,
}

struct Frame<'a> {
    registers: &'a mut [Datum],
    constants: &'a [Datum],
}

impl Code {
    /// Runs it. `registers` holds an argument for each parameter.
    pub fn run(
        &self,
        registers: &mut Registers,
        state: &mut dyn State,
        host: &dyn Host,
    ) -> Result<Datum> {
        registers.resize_with(self.registers, Datum::default);
        let (data, values) = (&mut SmallVec::new(), &mut Slots::new());
        let frame = Frame { registers, constants: &self.constants };
        let mut machine = Machine {
            frame,
            host,
            state,
            data,
            values,
            grad_modes: Vec::new(),
            effort: 0,
            last_look: None,
        };
        let mut next = 0;
        while let Some(instruction) = self.instructions.get(next) {
            next = match machine.step(instruction, next + 1) {
                Ok(next) => next,
                // A group knows the line of each of its steps.
                Err(error) if matches!(instruction.action, Action::Fused(_)) => return Err(error),
                Err(error) => return Err(locate(error, &instruction.location)),
            };
        }
        Ok(machine.frame.read(self.result))
    }
}

impl Machine<'_> {
    /// Runs one instruction, and gives the position of the next.
    #[inline(always)]
    fn step(&mut self, instruction: &Instruction, next: usize) -> Result<usize> {
        let Instruction { action, inputs, outputs, ty, .. } = instruction;
        let result = match action {
            Action::Tensor(op, arguments) => {
                for argument in arguments {
                    self.values.push(match argument {
                        Argument::Fixed(value) => value.clone(),
                        Argument::Read(source, kind) => self.frame.read_value(*source, *kind)?,
                    });
                }
                let result = op.call(self.values)?;
                self.values.clear();
                Datum::from_value(result, ty)
            }
            Action::Builtin(builtin) => match **inputs {
                [a] => (builtin.evaluate)(&[self.frame.read(a)], ty)?,
                [a, b] => (builtin.evaluate)(&[self.frame.read(a), self.frame.read(b)], ty)?,
                _ => {
                    self.gather(inputs);
                    let result = (builtin.evaluate)(self.data, ty)?;
                    self.data.clear();
                    result
                }
            },
            Action::GetAttr(slot) => self.state.get(*slot),
            Action::Layers(layers) => {
                match layers.run(self.frame.peek(layers.input), self.state)? {
                    Some(result) => {
                        drop(self.frame.read(layers.input));
                        self.frame.registers[layers.output as usize] = Datum::Tensor(result);
                        return Ok(layers.end);
                    }
                    None => self.state.get(layers.first_weight()),
                }
            }
            Action::Jump(target) => return Ok(*target),
            Action::JumpUnless(target) => {
                return Ok(if self.frame.peek(inputs[0]).get()? { next } else { *target });
            }
            Action::Trip { exit, effort } => {
                let count: i64 = self.frame.registers[outputs[0] as usize].get()?;
                if count >= self.frame.peek(inputs[0]).get()?
                    || !self.frame.peek(inputs[1]).get::<bool>()?
                {
                    return Ok(*exit);
                }
                self.effort = self.effort.saturating_add(*effort);
                if self.effort >= POLL_EVERY {
                    self.poll()?;
                }
                self.frame.registers[outputs[1] as usize] = Datum::Int(count);
                Datum::Int(count + 1)
            }
            _ => return self.step_with_any_outputs(instruction).map(|()| next),
        };
        self.frame.registers[outputs[0] as usize] = result;
        Ok(next)
    }

    /// Ends a long loop that the host interrupts, or that has all but filled the memory.
    #[cold]
    fn poll(&mut self) -> Result<()> {
        self.effort = 0;
        if self.last_look.get_or_insert_with(Instant::now).elapsed() > LOOK_EVERY {
            ensure!(
                !memory::is_nearly_full(),
                Memory: "this loop has run out of memory; take fewer steps, or keep less from each"
            );
            self.last_look = Some(Instant::now());
        }
        self.host.poll()
    }

    fn step_with_any_outputs(&mut self, instruction: &Instruction) -> Result<()> {
        let Instruction { action, inputs, outputs, ty, .. } = instruction;
        match action {
            Action::Fused(group) => {
                for &source in inputs {
                    self.values.push(self.frame.read_value(source, Kind::Operand)?);
                }
                let results =
                    group.run(self.values)?.map(|result| Datum::from_value(result, &Type::Any));
                self.frame.write(outputs, results);
                self.values.clear();
            }
            Action::Move => {
                self.gather(inputs);
                self.frame.write(outputs, self.data.drain(..));
            }
            Action::Primitive(operator) => {
                self.gather(inputs);
                primitives::run(operator, self.data, ty, outputs.len(), self.host)?;
                self.frame.write(outputs, self.data.drain(..));
            }
            Action::SetAttr(slot) => self.state.set(*slot, self.frame.read(inputs[0])),
            Action::EnterGradMode(is_on) => {
                self.grad_modes.push(autograd::set_grad_enabled(*is_on))
            }
            Action::LeaveGradMode => _ = self.grad_modes.pop().map(autograd::set_grad_enabled),
            Action::Clear => self.frame.write(outputs, std::iter::repeat_with(Datum::default)),
            _ => unreachable!("`step` runs the rest"),
        }
        Ok(())
    }

    #[inline]
    fn gather(&mut self, inputs: &[Source]) {
        inputs.iter().for_each(|&source| self.data.push(self.frame.read(source)));
    }
}

/// A run that fails within `no_grad` leaves the thread's mode as it found it.
impl Drop for Machine<'_> {
    fn drop(&mut self) {
        self.grad_modes.first().copied().map(autograd::set_grad_enabled);
    }
}

impl Frame<'_> {
    #[inline(always)]
    fn peek(&self, source: Source) -> &Datum {
        match source {
            Source::Shared(at) | Source::Last(at) => &self.registers[at as usize],
            Source::Constant(at) => &self.constants[at as usize],
        }
    }

    #[inline(always)]
    fn read(&mut self, source: Source) -> Datum {
        match (source, self.peek(source)) {
            (_, &Datum::Int(number)) => Datum::Int(number),
            (_, &Datum::Float(number)) => Datum::Float(number),
            (Source::Last(at), _) => take(&mut self.registers[at as usize]),
            (_, datum) => datum.clone(),
        }
    }

    #[inline(always)]
    fn read_value(&mut self, source: Source, kind: Kind) -> Result<Value> {
        match self.read(source) {
            Datum::Tensor(tensor) => Ok(Value::Tensor(tensor)),
            datum => datum.to_value(kind),
        }
    }

    #[inline]
    fn write(&mut self, outputs: &[u32], data: impl Iterator<Item = Datum>) {
        outputs.iter().zip(data).for_each(|(&at, datum)| self.registers[at as usize] = datum);
    }
}
