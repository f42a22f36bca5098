//! Running graphs as flat register code.
//!
//! [`Code`] never changes once it is compiled, and each run has its own registers, so any number of
//! threads may run it at once. A register gives up its value to its last reader, which frees a
//! tensor as early as eager code would. Running does not recurse.

mod compile;
mod layers;
mod machine;
mod primitives;

use std::sync::Arc;

use tensorwood_base::Result;
use tensorwood_tensor::Value;
use tensorwood_tensor::registry::{Kind, Op};

use self::layers::Layers;
pub(crate) use self::machine::Registers;
use crate::builtins::Builtin;
use crate::fusion::Group;
use crate::ir::{Location, Operator};
use crate::{Datum, Type};

/// What a running program needs from its surroundings. `()` is a plain Rust program's.
pub trait Host {
    /// Asked from time to time within loops, never while a tensor is locked. An error stops the run.
    fn poll(&self) -> Result<()> {
        tensorwood_base::interrupt::poll()
    }

    /// Shows a line.
    fn print(&self, line: &str) -> Result<()> {
        println!("{line}");
        Ok(())
    }
}

impl Host for () {}

/// Where a run finds the program's attributes, by position.
pub(crate) trait State {
    fn get(&self, slot: usize) -> Datum;
    fn set(&mut self, slot: usize, value: Datum);
}

/// A compiled graph. Its arguments are in its first registers.
pub(crate) struct Code {
    instructions: Vec<Instruction>,
    constants: Vec<Datum>,
    registers: usize,
    result: Source,
}

type Register = u32;

/// Where an instruction finds an input.
#[derive(Clone, Copy)]
enum Source {
    Shared(Register),
    /// A register that nothing reads afterwards.
    Last(Register),
    Constant(u32),
}

struct Instruction {
    action: Action,
    inputs: Box<[Source]>,
    outputs: Box<[Register]>,
    /// That of the first output.
    ty: Type,
    location: Option<Arc<Location>>,
}

enum Action {
    Tensor(&'static Op, Box<[Argument]>),
    Builtin(&'static Builtin),
    Fused(Box<Group>),
    Layers(Box<Layers>),
    Primitive(Operator),
    GetAttr(usize),
    SetAttr(usize),
    /// Reads all the inputs, and then writes the outputs.
    Move,
    /// Empties the outputs.
    Clear,
    Jump(usize),
    JumpUnless(usize),
    /// Starts a loop's next trip, or jumps to `exit`. Its inputs are the most trips and the
    /// condition, and its outputs the count so far and this trip's number.
    Trip {
        exit: usize,
        effort: u32,
    },
    EnterGradMode(bool),
    LeaveGradMode,
}

/// One argument of a tensor operation.
enum Argument {
    Fixed(Value),
    Read(Source, Kind),
}
