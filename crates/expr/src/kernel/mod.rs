//! Evaluating a program: a vector loop for each step, over tiles that stay in the L1 cache.
//!
//! Loops work in whole [`Line`]s, through [`Register`]s. A value that all elements share is one
//! line whose register does not advance, so one loop serves every mix of arrays and scalars.

#![expect(unsafe_code, reason = "results are written in place, and may replace an input")]

mod each;
mod lane;
mod loops;
mod plan;

use std::mem::MaybeUninit;
use std::{ptr, slice};

use bytemuck::{Pod, Zeroable};
use tensorwood_base::simd::Level;

pub use self::lane::{Lane, Number};

/// The bytes of a cache line, and of the widest vector.
const LINE: usize = 64;

/// The lines of scratch memory: half of a small L1 cache.
const SCRATCH_LINES: usize = 256;

/// How many lines ahead of its use an array is fetched.
const LEAD: usize = 32;

/// The lines beyond [`SCRATCH_LINES`], for the registers of all but the longest formulas.
const TABLE_LINES: usize = 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u64; LINE / 8]);

/// Where a value's first line is, and the bytes to the next: [`LINE`], or none.
#[derive(Clone, Copy)]
struct Register {
    start: *mut u8,
    step: usize,
}

/// Some lines for a [`Loop`] to compute.
struct Task<'a> {
    operands: [&'a Register; 4],
    result: *mut u8,
    lines: usize,
    /// Lines that will soon be needed, to be fetched meanwhile. They need not be valid.
    ahead: Register,
}

/// Computes a task, reading each line before it writes that line.
///
/// # Safety
///
/// The operands must be readable for the task's lines, and the result writable.
type Loop = unsafe fn(Level, &Task<'_>);

#[derive(Debug)]
struct Instruction {
    run: Loop,
    /// Registers, which are numbered through inputs, results, constants and scratch slots.
    /// Operands that the loop lacks repeat the first.
    operands: [usize; 4],
    result: usize,
}

/// Where a [`Kernel`] finds one input.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A number for each element, one after another.
    Each(*const u8),
    /// One number for all of them, repeated to fill eight bytes.
    All(u64),
}

impl Source {
    /// The same `value` for every element.
    #[inline]
    pub fn all<T: Pod>(value: T) -> Self {
        Self::All(Self::pattern(value))
    }

    #[inline]
    fn pattern<T: Pod>(value: T) -> u64 {
        let mut pattern = [0_u64];
        bytemuck::cast_slice_mut(&mut pattern).fill(value);
        pattern[0]
    }
}

/// A [`Program`](crate::Program) for one [`Lane`].
#[derive(Debug)]
pub struct Kernel {
    instructions: Vec<Instruction>,
    constants: Vec<Line>,
    inputs: usize,
    results: usize,
    slots: usize,
    /// The lines of a tile.
    width: usize,
    lane: Lane,
    cost: usize,
}

impl Kernel {
    /// Roughly the picoseconds that an element takes, when its operands are in cache.
    #[inline]
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Evaluates `len` elements.
    ///
    /// # Safety
    ///
    /// Every [`Source::Each`] must be readable for `len` numbers of the lane, and every result
    /// writable. A result must overlap nothing else, except that the first may start exactly where
    /// inputs do.
    ///
    /// # Panics
    ///
    /// If an input that the program reads is absent, or the number of results is wrong.
    pub unsafe fn run(&self, level: Level, inputs: &[Source], results: &[*mut u8], len: usize) {
        assert_eq!(results.len(), self.results, "each formula has a result");
        let inputs = &inputs[..self.inputs];
        let (arrays, bytes) = (self.inputs + self.results, len * self.lane.size());

        // A line for each input and result, a tile for each slot, and then the registers.
        let first_slot = arrays + self.constants.len();
        let (count, tiles_end) = (first_slot + self.slots, arrays + self.slots * self.width);
        let needed = tiles_end + (count * size_of::<Register>()).div_ceil(LINE);
        let mut near = [const { MaybeUninit::<Line>::uninit() }; SCRATCH_LINES + TABLE_LINES];
        let mut far = Vec::<Line>::new();
        let scratch = if needed <= near.len() {
            near.as_mut_ptr().cast::<Line>()
        } else {
            far.reserve(needed);
            far.as_mut_ptr()
        };
        let line = |index: usize| scratch.wrapping_add(index).cast::<u8>();
        let register = |index: usize| {
            let (start, step) = match inputs.get(index) {
                Some(&Source::Each(start)) => (start.cast_mut(), LINE),
                Some(&Source::All(pattern)) => {
                    // SAFETY: scratch memory has a line for each input.
                    unsafe { scratch.add(index).write(Line([pattern; _])) };
                    (line(index), 0)
                }
                None if index < arrays => (results[index - self.inputs], LINE),
                None if index < first_slot => {
                    (ptr::from_ref(&self.constants[index - arrays]).cast_mut().cast(), 0)
                }
                None => (line(arrays + (index - first_slot) * self.width), LINE),
            };
            Register { start, step }
        };
        let table = line(tiles_end).cast::<Register>();
        // SAFETY: scratch memory ends with room for the registers, and each is written here.
        let registers = unsafe {
            (0..count).for_each(|index| table.add(index).write(register(index)));
            slice::from_raw_parts_mut(table, count)
        };

        let mut left = bytes / LINE;
        while left > 0 {
            let lines = left.min(self.width);
            // SAFETY: the caller's arrays have `left` more lines, and a slot has `width`.
            unsafe { self.run_tile(level, registers, lines) };
            for register in &mut registers[..arrays] {
                register.start = register.start.wrapping_add(register.step * lines);
            }
            left -= lines;
        }

        // A ragged end is padded to a whole line in scratch memory.
        let ragged = bytes % LINE;
        if ragged == 0 {
            return;
        }
        for (index, register) in registers[..arrays].iter_mut().enumerate() {
            if register.step != 0 && index < self.inputs {
                // SAFETY: the input has `ragged` more bytes, and scratch memory a line for it.
                unsafe {
                    scratch.add(index).write(Line::zeroed());
                    line(index).copy_from_nonoverlapping(register.start, ragged);
                }
            }
            register.start = line(index);
        }
        // SAFETY: every register has a line. Each result has `bytes`, and the tile fills its line.
        unsafe {
            self.run_tile(level, registers, 1);
            for (index, result) in (self.inputs..).zip(results) {
                result.add(bytes - ragged).copy_from_nonoverlapping(line(index), ragged);
            }
        }
    }

    /// # Safety
    ///
    /// Every register that advances must have `lines` lines, and every other one.
    #[inline(always)]
    unsafe fn run_tile(&self, level: Level, registers: &mut [Register], lines: usize) {
        let arrays = self.inputs + self.results;
        let mut unfetched = (0..arrays).rev();
        for &Instruction { run, operands: [a, b, c, d], result } in &self.instructions {
            let operands = [&registers[a], &registers[b], &registers[c], &registers[d]];
            // What comes of scalars alone is a scalar.
            let is_scalar = result >= arrays && operands.iter().all(|operand| operand.step == 0);
            let ahead = Register { start: ptr::from_ref(self).cast_mut().cast(), step: 0 };
            let mut task = Task { operands, result: registers[result].start, lines, ahead };
            if is_scalar {
                task.lines = 1;
            } else if lines == self.width
                && let Some(array) = unfetched.find(|&at| registers[at].step != 0)
            {
                // Each of several loops fetches for one array, so that memory is busy while they all
                // run. A lone loop has no tiles, and does better with the processor's own fetching.
                task.ahead = Register {
                    start: registers[array].start.wrapping_add(LEAD * LINE),
                    step: LINE,
                };
            }
            // SAFETY: the plan reads a slot or a result only after it has written it, writes only
            // those, and writes the first result, which may be an input, last.
            unsafe { run(level, &task) };
            registers[result].step = if is_scalar { 0 } else { LINE };
        }
    }
}
