//! Finding dense layers in a row, which small inputs pass through in one step.

use smallvec::SmallVec;
use tensorwood_base::Result;
use tensorwood_tensor::registry::Op;
use tensorwood_tensor::{Activation, DType, Layer, Tensor, Value};

use super::{Action, Argument, Instruction, Register, Source, State};
use crate::Datum;
use crate::fusion::stand_in;

/// A shortcut over instructions that are still there, for the calls that it does not suit.
pub(super) struct Layers {
    pub input: Source,
    pub output: Register,
    /// The position of the instruction after the last layer.
    pub end: usize,
    found: Vec<Found>,
}

/// A layer, with the slots of its attributes.
struct Found {
    weight: usize,
    bias: Option<usize>,
    activation: Option<Activation>,
    /// Whether a dropout that follows is on.
    training: Option<usize>,
}

impl Layers {
    /// Puts a shortcut at the start of each row of layers.
    pub fn insert(instructions: &mut [Instruction]) {
        let mut start = 0;
        while start < instructions.len() {
            let mut reader = Reader { instructions, next: start };
            let Some((input, mut output, first)) = reader.layer(None) else {
                start += 1;
                continue;
            };
            let mut found = vec![first];
            while let Some((_, result, layer)) = reader.layer(Some(output)) {
                output = result;
                found.push(layer);
            }
            let end = reader.next;
            instructions[start].action =
                Action::Layers(Box::new(Self { input, output, end, found }));
            start = end;
        }
    }

    /// The attribute whose read it has taken the place of.
    pub fn first_weight(&self) -> usize {
        self.found[0].weight
    }

    /// The last layer's result, unless the instructions must run.
    #[inline]
    pub fn run(&self, input: &Datum, state: &dyn State) -> Result<Option<Tensor>> {
        let (mut layers, Datum::Tensor(input)) = (SmallVec::<[Layer<'_>; 4]>::new(), input) else {
            return Ok(None);
        };
        for Found { weight, bias, activation, training } in &self.found {
            let is_off = training.is_none_or(|slot| matches!(state.get(slot), Datum::Bool(false)));
            let (Datum::Tensor(weight), true) = (state.get(*weight), is_off) else {
                return Ok(None);
            };
            let bias = match bias.map(|slot| state.get(slot)) {
                None | Some(Datum::None) => None,
                Some(Datum::Tensor(bias)) => Some(bias),
                Some(_) => return Ok(None),
            };
            layers.push(Layer { weight, bias, activation: activation.as_ref() });
        }
        Layer::run_all(&layers, input)
    }
}

/// Each method takes what it names from the instructions that come next, if that is there.
#[derive(Clone, Copy)]
struct Reader<'a> {
    instructions: &'a [Instruction],
    next: usize,
}

impl<'a> Reader<'a> {
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Where a layer finds its input, which must be the last read of `from` if that is given, and
    /// where it leaves its result.
    fn layer(&mut self, from: Option<Register>) -> Option<(Source, Register, Found)> {
        self.attempt(|this| {
            let ((weight, weights), bias) = (this.attribute()?, this.attribute());
            let (op, [Argument::Read(input, _), second, third], mut output) = this.operation()?
            else {
                return None;
            };
            let has_bias = match bias {
                Some((_, register)) => third.takes(register),
                None => matches!(third, Argument::Fixed(Value::None)),
            };
            let follows = match *input {
                Source::Last(at) => from.is_none_or(|from| from == at),
                Source::Shared(at) => {
                    from.is_none() && at != weights && bias.is_none_or(|(_, bias)| at != bias)
                }
                Source::Constant(_) => false,
            };
            if op.name != "nn.functional.linear" || !follows || !second.takes(weights) || !has_bias
            {
                return None;
            }
            let activation = this.activation(&mut output);
            let training = this.dropout(&mut output).flatten();
            let bias = bias.map(|(slot, _)| slot);
            Some((*input, output, Found { weight, bias, activation, training }))
        })
    }

    fn activation(&mut self, value: &mut Register) -> Option<Activation> {
        self.attempt(|this| {
            let (op, [input, rest @ ..], output) = this.operation()? else { return None };
            let mut arguments = vec![Value::Tensor(stand_in(DType::F32, &[2])?)];
            for argument in rest {
                let Argument::Fixed(fixed) = argument else { return None };
                arguments.push(fixed.clone());
            }
            let step = op.lower.filter(|_| input.takes(*value))?(&arguments).ok()?;
            Activation::of(step).inspect(|_| *value = output)
        })
    }

    /// The slot that says whether it is on, unless it never is.
    fn dropout(&mut self, value: &mut Register) -> Option<Option<usize>> {
        self.attempt(|this| {
            let mode = this.attribute();
            let (
                op,
                [input, Argument::Fixed(Value::Float(0.0..=1.0)), training, Argument::Fixed(_)],
                output,
            ) = this.operation()?
            else {
                return None;
            };
            let is_known = match mode {
                Some((_, register)) => training.takes(register),
                None => matches!(training, Argument::Fixed(Value::Bool(false))),
            };
            (op.name == "nn.functional.dropout" && input.takes(*value) && is_known).then(|| {
                *value = output;
                mode.map(|(slot, _)| slot)
            })
        })
    }

    /// Its slot, and the register that gets it.
    fn attribute(&mut self) -> Option<(usize, Register)> {
        let Instruction { action: Action::GetAttr(slot), outputs, .. } =
            self.instructions.get(self.next)?
        else {
            return None;
        };
        self.next += 1;
        Some((*slot, outputs[0]))
    }

    fn operation(&mut self) -> Option<(&'static Op, &'a [Argument], Register)> {
        let Instruction { action: Action::Tensor(op, arguments), outputs, .. } =
            self.instructions.get(self.next)?
        else {
            return None;
        };
        self.next += 1;
        Some((op, arguments, outputs[0]))
    }
}

impl Argument {
    /// Whether it is the last to read `register`.
    fn takes(&self, register: Register) -> bool {
        matches!(*self, Self::Read(Source::Last(at), _) if at == register)
    }
}
