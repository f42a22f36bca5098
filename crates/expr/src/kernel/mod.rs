//! Evaluating a program: a vector loop for each step, over tiles that stay in the L1 cache, or where
//! [`machine`] can write one, a single loop for them all.
//!
//! Loops work in whole [`Line`]s, through [`Register`]s. A value that all elements share is one
//! line whose register does not advance, so one loop serves every mix of arrays and scalars.

#![expect(unsafe_code, reason = "results are written in place, and may replace an input")]

mod each;
mod lane;
mod loops;
mod machine;
mod plan;
mod stream;

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use bytemuck::{Pod, Zeroable};
use tensorwood_base::simd::Level;

pub use self::lane::{Lane, Number};
use self::machine::Compiler;

/// The bytes of a cache line, and of the widest vector: what a kernel takes at a time.
pub const LINE: usize = 64;

/// The lines of scratch memory that are on the stack.
const NEAR_LINES: usize = 280;

/// An array is fetched a tile ahead of its use, and at least this many bytes.
const LEAST_LEAD: usize = 2048;

/// The most arrays that one loop fetches for.
const FETCHED: usize = 3;

/// An aligned [`LINE`] of bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u64; LINE / 8]);

/// Where a value's first line is; the bytes to the next, [`LINE`] or none; and those to the next row.
#[derive(Clone, Copy)]
#[repr(C)]
struct Register {
    start: *mut u8,
    step: usize,
    pitch: usize,
}

/// Some rows of lines for a [`Loop`] to compute.
struct Task<'a> {
    operands: [&'a Register; 3],
    result: &'a Register,
    rows: usize,
    lines: usize,
    /// The arrays to fetch meanwhile, and how many bytes ahead.
    fetched: Option<[&'a Register; FETCHED]>,
    lead: usize,
}

/// Computes a task, reading each line before it writes that line.
///
/// # Safety
///
/// The operands must be readable for the task's rows and lines, and the result writable.
type Loop = unsafe fn(Level, &Task<'_>);

#[derive(Debug)]
struct Instruction {
    run: Loop,
    /// Registers, which are numbered through inputs, results, constants and scratch slots.
    /// Operands that the loop lacks repeat the first.
    operands: [usize; 3],
    result: usize,
}

/// Where a [`Kernel`] finds one input.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A number for each element, one after another.
    Each(*const u8),
    /// One number for all of them, repeated to fill eight bytes.
    All(u64),
    /// One number for each row, repeated to fill 64 bytes.
    Row(*const u8),
}

impl Source {
    /// The same `value` for every element.
    #[inline]
    pub fn all<T: Pod>(value: T) -> Self {
        Self::All(Self::pattern(value))
    }

    #[inline]
    pub(crate) fn pattern<T: Pod>(value: T) -> u64 {
        let mut pattern = [0_u64];
        bytemuck::cast_slice_mut(&mut pattern).fill(value);
        pattern[0]
    }
}

/// A [`Program`](crate::Program) for one [`Lane`].
#[derive(Debug)]
pub struct Kernel {
    instructions: Vec<Instruction>,
    compiler: Option<Arc<Compiler>>,
    constants: Vec<Line>,
    inputs: usize,
    results: usize,
    slots: usize,
    /// The lines of a tile.
    width: usize,
    lane: Lane,
    cost: usize,
    /// A bit for each result that is written past the caches.
    streamed: u64,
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
    /// Every [`Source::Each`] must be readable for `len` numbers of the lane, every [`Source::Row`]
    /// for its 64 bytes, and every result writable. A result must overlap nothing else, except that the first may start exactly where
    /// inputs do.
    ///
    /// # Panics
    ///
    /// If an input that the program reads is absent, or the number of results is wrong.
    pub unsafe fn run(&self, level: Level, inputs: &[Source], results: &[*mut u8], len: usize) {
        let (bytes, arrays) = (len * self.lane.size(), self.inputs + self.results);
        let (lines, ragged) = (bytes / LINE, bytes % LINE);
        self.with_registers(
            inputs,
            results,
            lines + 1,
            |_| 0,
            |registers, scratch| {
                // SAFETY: the caller vouches for the arrays.
                unsafe { self.run_row(level, registers, 1, lines) };
                if ragged == 0 {
                    return;
                }
                // A ragged end is padded to a whole line in scratch memory.
                let line = |index: usize| scratch.wrapping_add(index).cast::<u8>();
                for (index, register) in registers[..arrays].iter_mut().enumerate() {
                    if register.step == 0 {
                        continue;
                    }
                    if index < self.inputs {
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
                    self.run_row(level, registers, 1, 1);
                    for (index, result) in (self.inputs..).zip(results) {
                        result.add(bytes - ragged).copy_from_nonoverlapping(line(index), ragged);
                    }
                }
            },
        );
    }

    /// Evaluates `rows` rows of `len` elements. `pitches` has the bytes from one row to the next,
    /// for each result and then each input.
    ///
    /// # Safety
    ///
    /// As [`run`](Self::run), for every row. A row that is not a multiple of 64 bytes ends with
    /// some elements that are computed twice, and then no result may be an input.
    ///
    /// # Panics
    ///
    /// As [`run`](Self::run), or if a row is shorter than 64 bytes.
    pub unsafe fn run_rows(
        &self,
        level: Level,
        inputs: &[Source],
        results: &[*mut u8],
        pitches: &[usize],
        [rows, len]: [usize; 2],
    ) {
        let (bytes, arrays) = (len * self.lane.size(), self.inputs + self.results);
        assert!(bytes >= LINE, "a row holds a line");
        let pitch = |index: usize| pitches[(index + self.results) % arrays];
        self.with_registers(inputs, results, rows * (bytes / LINE), pitch, |registers, _| {
            let code = self.machine_code(level, registers, [rows, bytes]);
            if let Some(code) = code.filter(|code| code.takes_whole(bytes)) {
                // SAFETY: the caller vouches for the arrays, and a slot has room for a row or a tile.
                return unsafe { self.run_code(code, level, registers, [rows, bytes]) };
            }
            let lines = bytes / LINE;
            let height = (self.width / lines).clamp(1, rows.max(1));
            for first in (0..rows).step_by(height) {
                let rows = height.min(rows - first);
                // SAFETY: the caller's arrays have these rows. A slot has room for `height` of them,
                // or for as much of one as `run_row` takes.
                unsafe {
                    self.run_row(level, registers, rows, lines);
                    self.end_rows(level, registers, [rows, bytes]);
                }
            }
        });
    }

    /// From past the whole lines of some rows: evaluates a last line that ends where a ragged row
    /// does, and moves the arrays' registers to the start of the row below.
    ///
    /// # Safety
    ///
    /// As [`run_rows`](Self::run_rows), and a slot must have a line for each row.
    #[inline(always)]
    unsafe fn end_rows(&self, level: Level, registers: &mut [Register], [rows, bytes]: [usize; 2]) {
        let (arrays, ragged) = (self.inputs + self.results, bytes % LINE);
        if ragged > 0 {
            shift(&mut registers[..arrays], |array| array.step.min(1) * ragged.wrapping_sub(LINE));
            // SAFETY: each row has that line.
            unsafe { self.run_tiles(level, registers, rows, 1) };
        }
        shift(&mut registers[..arrays], |array| {
            (array.pitch * rows).wrapping_sub(array.step.min(1) * bytes)
        });
    }

    /// Lends `work` the registers, and scratch memory that starts with a line for each array. A slot
    /// has room for a tile, or for `lines` if that is less.
    #[inline(always)]
    fn with_registers(
        &self,
        inputs: &[Source],
        results: &[*mut u8],
        lines: usize,
        pitch: impl Fn(usize) -> usize,
        work: impl FnOnce(&mut [Register], *mut Line),
    ) {
        assert_eq!(results.len(), self.results, "each formula has a result");
        let (inputs, arrays) = (&inputs[..self.inputs], self.inputs + self.results);

        // A line for each input and result, a tile for each slot, and then the registers.
        let first_slot = arrays + self.constants.len();
        let (count, width) = (first_slot + self.slots, self.width.min(lines));
        let tiles_end = arrays + self.slots * width;
        let needed = tiles_end + (count * size_of::<Register>()).div_ceil(LINE);
        let mut near = [const { MaybeUninit::<Line>::uninit() }; NEAR_LINES];
        let mut far = Vec::<Line>::new();
        let scratch = if needed <= near.len() {
            near.as_mut_ptr().cast::<Line>()
        } else {
            far.reserve(needed);
            far.as_mut_ptr()
        };
        let line = |index: usize| scratch.wrapping_add(index).cast::<u8>();
        let register = |index: usize| {
            let (start, step, pitch) = match inputs.get(index) {
                Some(&Source::Each(start)) => (start.cast_mut(), LINE, pitch(index)),
                Some(&Source::Row(start)) => (start.cast_mut(), 0, pitch(index)),
                Some(&Source::All(pattern)) => {
                    // SAFETY: scratch memory has a line for each input.
                    unsafe { scratch.add(index).write(Line([pattern; _])) };
                    (line(index), 0, 0)
                }
                None if index < arrays => (results[index - self.inputs], LINE, pitch(index)),
                None if index < first_slot => {
                    (ptr::from_ref(&self.constants[index - arrays]).cast_mut().cast(), 0, 0)
                }
                None => (line(arrays + (index - first_slot) * width), LINE, 0),
            };
            Register { start, step, pitch }
        };
        let table = line(tiles_end).cast::<Register>();
        // SAFETY: scratch memory ends with room for the registers, and each is written here.
        let registers = unsafe {
            (0..count).for_each(|index| table.add(index).write(register(index)));
            slice::from_raw_parts_mut(table, count)
        };
        work(registers, scratch);
        self.settle();
    }

    /// Evaluates `lines` lines of `rows` rows, and moves the arrays' registers past those lines.
    ///
    /// # Safety
    ///
    /// The arrays must have them. Unless there is one row, a slot must have room for them all.
    #[inline(always)]
    unsafe fn run_row(&self, level: Level, registers: &mut [Register], rows: usize, lines: usize) {
        let code = self.machine_code(level, registers, [rows, lines * LINE]);
        let done = code.map_or(0, |code| code.share(rows, lines));
        if let Some(code) = code.filter(|_| done > 0) {
            // SAFETY: it asks what the caller promises.
            unsafe { self.run_code(code, level, registers, [rows, done * LINE]) };
            shift(&mut registers[..self.inputs + self.results], |array| array.step * done);
        }
        // SAFETY: as above.
        unsafe { self.run_tiles(level, registers, rows, lines - done) };
    }

    /// # Safety
    ///
    /// As [`run_row`](Self::run_row), whose work it does.
    #[inline(always)]
    unsafe fn run_tiles(
        &self,
        level: Level,
        registers: &mut [Register],
        rows: usize,
        mut lines: usize,
    ) {
        // A lone loop has no tiles, and does better with the processor's own fetching.
        let fetches = self.instructions.len() > 1 && 2 * rows * lines > self.width;
        while lines > 0 {
            let taken = lines.min(self.width);
            // SAFETY: the caller's promise, and a slot has `width` lines.
            unsafe { self.run_tile(level, registers, rows, taken, fetches) };
            shift(&mut registers[..self.inputs + self.results], |array| array.step * taken);
            lines -= taken;
        }
    }

    /// # Safety
    ///
    /// Every register must have the lines that its steps reach, and a slot `rows * lines`.
    #[inline(always)]
    unsafe fn run_tile(
        &self,
        level: Level,
        registers: &mut [Register],
        rows: usize,
        lines: usize,
        fetches: bool,
    ) {
        let arrays = self.inputs + self.results;
        let share = if self.instructions.len() >= arrays { 1 } else { FETCHED };
        let (mut unfetched, lead) =
            ((0..arrays).rev(), self.width.wrapping_mul(LINE).max(LEAST_LEAD));
        for &Instruction { run, operands: [a, b, c], result } in &self.instructions {
            let (mut rows, mut lines) = (rows, lines);
            if result >= arrays {
                // What comes of values that all lines share, or all rows, is shared too.
                let [a, b, c] = [&registers[a], &registers[b], &registers[c]];
                let (step, descends) = (a.step | b.step | c.step, a.pitch | b.pitch | c.pitch != 0);
                (rows, lines) =
                    (if descends { rows } else { 1 }, if step == 0 { 1 } else { lines });
                registers[result].step = step;
                registers[result].pitch = if descends { lines * LINE } else { 0 };
            }
            let operands = [&registers[a], &registers[b], &registers[c]];
            let mut task =
                Task { operands, result: &registers[result], rows, lines, fetched: None, lead };
            if fetches && task.result.step != 0 {
                // Each loop fetches for some of the arrays, so that memory is busy while they all run.
                let advancing = unfetched.by_ref().filter(|&at| !self.streams(at));
                let advancing = advancing
                    .map(|at| &registers[at])
                    .filter(|array| array.step != 0 && (rows == 1 || array.pitch != 0));
                for (slot, array) in advancing.take(share).enumerate() {
                    task.fetched.get_or_insert([array; FETCHED])[slot] = array;
                }
            }
            // SAFETY: the plan reads a slot or a result only after it has written it, writes only
            // those, and writes the first result, which may be an input, last.
            unsafe { run(level, &task) };
        }
    }
}

#[inline(always)]
fn has_bit(bits: u64, at: usize) -> bool {
    at < 64 && bits >> at & 1 == 1
}

/// Moves each register by some bytes, which wrap to go back.
#[inline(always)]
fn shift(registers: &mut [Register], bytes: impl Fn(&Register) -> usize) {
    for register in registers {
        register.start = register.start.wrapping_add(bytes(register));
    }
}
