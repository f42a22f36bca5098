//! A program over floats as single instructions, from which machine code and CUDA are printed.

use std::cell::RefCell;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::math::Arithmetic;
use crate::meaning::arithmetic;
use crate::primitive::Primitive;
use crate::program::Step;
use crate::symbol::{Float, Symbol};

/// What an [`Entry`] does with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Input(usize),
    /// A number's bits, repeated to fill eight bytes.
    Constant(u64),
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// `a * b + c` and `c - a * b`, rounded once.
    MulAdd,
    MulSub,
    /// The first operand if it is the lesser or the greater, and else the second.
    Lesser,
    Greater,
    Floor,
    Ceil,
    Trunc,
    Round,
    /// These take the operands' bits for unsigned integers.
    And,
    Or,
    Xor,
    AddBits,
    SubBits,
    Shl(u8),
    Shr(u8),
    /// The third operand if the first two pass the test, and else the fourth.
    Select(Test),
    /// Has no value. Unless its two operands pass the test, the tape's results are wrong.
    Require(Test),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
}

/// One instruction. Its operands are the positions of earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub op: Op,
    pub operands: SmallVec<[usize; 4]>,
}

/// No entry appears twice, and a result or a requirement needs each.
pub(crate) struct Tape {
    pub entries: Vec<Entry>,
    pub results: Vec<usize>,
}

/// The entries so far, and the position of each.
#[derive(Default)]
pub(crate) struct Recorder(RefCell<(Vec<Entry>, HashMap<Entry, usize>)>);

impl Recorder {
    pub fn record(&self, op: Op, operands: &[usize]) -> usize {
        let (entries, positions) = &mut *self.0.borrow_mut();
        *positions.entry(Entry { op, operands: operands.into() }).or_insert_with_key(|entry| {
            entries.push(entry.clone());
            entries.len() - 1
        })
    }

    pub fn entry(&self, at: usize) -> Entry {
        self.0.borrow().0[at].clone()
    }
}

impl Tape {
    /// The tape of a program in `T`, unless a step is no plain arithmetic.
    pub fn of<T: Float>(steps: &[Step], results: &[usize]) -> Option<Self> {
        let (recorder, mut values) = (Recorder::default(), Vec::<Symbol<T>>::new());
        for Step { primitive, operands } in steps {
            let operands: SmallVec<[_; 3]> = operands.iter().map(|&at| values[at]).collect();
            values.push(value(&recorder, *primitive, &operands)?);
        }
        let results = results.iter().map(|&at| values[at].position(&recorder)).collect();
        Some(Self::pruned(recorder.0.into_inner().0, results))
    }

    fn pruned(all: Vec<Entry>, mut results: Vec<usize>) -> Self {
        let mut is_needed = vec![false; all.len()];
        results.iter().for_each(|&at| is_needed[at] = true);
        for (at, entry) in all.iter().enumerate().rev() {
            is_needed[at] |= matches!(entry.op, Op::Require(_));
            if is_needed[at] {
                entry.operands.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let (mut entries, mut moved) = (Vec::new(), vec![0; all.len()]);
        for (at, mut entry) in all.into_iter().enumerate().filter(|(at, _)| is_needed[*at]) {
            entry.operands.iter_mut().for_each(|operand| *operand = moved[*operand]);
            moved[at] = entries.len();
            entries.push(entry);
        }
        results.iter_mut().for_each(|result| *result = moved[*result]);
        Self { entries, results }
    }
}

fn value<'a, T: Float>(
    recorder: &'a Recorder,
    primitive: Primitive,
    operands: &[Symbol<'a, T>],
) -> Option<Symbol<'a, T>> {
    macro_rules! recorded {
        ($T:ty, |$($operand:ident),+| $value:expr $(, if $is_usual:expr, else $otherwise:expr)?) => {{
            let &[$($operand),+] = operands else { return None };
            $($is_usual.require(recorder);)?
            $value
        }};
    }
    Some(match primitive {
        Primitive::Input(index) => {
            Symbol::Recorded(recorder, recorder.record(Op::Input(index), &[]))
        }
        Primitive::Constant(bits) => Symbol::of(f64::from_bits(bits)),
        _ => arithmetic!(primitive, Symbol<'a, T>, recorded),
    })
}
