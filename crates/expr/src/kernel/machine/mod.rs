//! One loop of x86-64 code for a whole program over floats, whose values stay in registers.
//!
//! It is written from the program's [`Tape`] when first needed, and gives the bits that tiles give.
//! Tiles run wherever there is none: for integers, on other systems, or if executable memory is denied.

mod allocate;
mod encode;

use std::mem;
use std::sync::OnceLock;

use memmap2::{Mmap, MmapMut};
use smallvec::SmallVec;
use tensorwood_base::simd::Level;

use super::{Kernel, LINE, Lane, Line, Register, has_bit, shift};
use crate::Program;
use crate::program::Step;
use crate::tape::{Op, Tape};

/// The code of a longer program would not stay in the caches.
const MOST_STEPS: usize = 4096;

/// The vectors that a pass of the main loop takes.
const SIDE_BY_SIDE: usize = 4;

/// Past so many instructions that each wait for the last, the processor no longer overlaps one pass
/// with the next: of a line, and of the vectors side by side.
const DEEP: [usize; 2] = [12, 40];

/// What the code takes for granted about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Layout {
    /// The bytes of a vector.
    vector: usize,
    inputs: usize,
    /// A bit for each input that has a number for each element.
    advancing: u64,
    /// A bit for each result that is aligned, and written past the caches.
    streamed: u64,
}

/// A program, and its code for the first few layouts that it has met.
#[derive(Debug)]
pub(super) struct Compiler {
    steps: Vec<Step>,
    results: Vec<usize>,
    lane: Lane,
    written: [OnceLock<(Layout, Option<Code>)>; 8],
}

#[derive(Debug)]
pub(super) struct Code {
    memory: Mmap,
    /// Where in that the [`Function`] starts.
    entry: usize,
    scratch_lines: usize,
    /// Of many rows it takes a multiple of so many lines, and leaves the rest to tiles.
    best_lines: usize,
}

/// Computes `bytes`, at least a line, of each of `rows`, at least one, and moves the arrays' registers
/// down past the rows that it has finished. It stops short of unusual operands, before it has written
/// their part of the first result.
type Function = unsafe extern "C" fn(*mut Register, bytes: usize, *mut Line, rows: usize) -> Stop;

#[repr(C)]
struct Stop {
    /// The bytes that are done of the first row that is left.
    done: usize,
    rows_left: usize,
}

impl Compiler {
    pub fn new(
        Program { steps, results, .. }: &Program,
        inputs: usize,
        lane: Lane,
    ) -> Option<Self> {
        let is_suited = cfg!(all(target_os = "linux", target_arch = "x86_64"))
            && matches!(lane, Lane::F32 | Lane::F64);
        (is_suited && steps.len() <= MOST_STEPS && inputs <= u64::BITS as usize).then(|| Self {
            steps: steps.clone(),
            results: results.clone(),
            lane,
            written: Default::default(),
        })
    }

    #[inline]
    fn code(&self, layout: Layout) -> Option<&Code> {
        let mut known = self.written.iter().map(|cell| {
            // Written outside the cell's lock, which a `fork` meanwhile would leave held.
            cell.get().unwrap_or_else(|| {
                let code = self.write(layout);
                cell.get_or_init(|| (layout, code))
            })
        });
        known.find(|(known, _)| *known == layout)?.1.as_ref()
    }

    #[cold]
    fn write(&self, layout: Layout) -> Option<Code> {
        let is_double = self.lane == Lane::F64;
        let record = if is_double { Tape::of::<f64> } else { Tape::of::<f32> };
        let tape = record(&self.steps, &self.results)?;
        let (instructions, depth) = layout.extent(&tape);
        // Tiles have many vectors under way at once, which suits what is little but one long chain.
        if depth > DEEP[1] && 4 * instructions < 7 * depth {
            return None;
        }
        let best_lines = if depth > DEEP[0] { SIDE_BY_SIDE * layout.vector / LINE } else { 1 };
        let (bytes, entry, scratch_lines) = allocate::write(&tape, layout, is_double);
        // It is never writable and executable at once.
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Code { memory: memory.make_exec().ok()?, entry, scratch_lines, best_lines })
    }
}

impl Code {
    /// Whether it leaves nothing of many rows of so many `bytes` to tiles.
    pub fn takes_whole(&self, bytes: usize) -> bool {
        self.best_lines == 1 || bytes.is_multiple_of(self.best_lines * LINE)
    }

    /// How many of the `lines` of so many `rows` it should take.
    pub fn share(&self, rows: usize, lines: usize) -> usize {
        // `best_lines` is a power of two.
        if rows > 1 { lines & !(self.best_lines - 1) } else { lines }
    }
}

impl Layout {
    fn advances(&self, input: usize) -> bool {
        has_bit(self.advancing, input)
    }

    /// The instructions that each element takes, and the most of them that depend on one another.
    fn extent(&self, tape: &Tape) -> (usize, usize) {
        let mut depths = Vec::<Option<usize>>::new();
        for entry in &tape.entries {
            depths.push(match entry.op {
                Op::Input(input) => self.advances(input).then_some(0),
                _ => entry
                    .operands
                    .iter()
                    .filter_map(|&operand| depths[operand])
                    .max()
                    .map(|d| d + 1),
            });
        }
        let computed = depths.into_iter().flatten().filter(|&depth| depth > 0);
        computed.fold((0, 0), |(count, deepest), depth| (count + 1, deepest.max(depth)))
    }
}

impl Kernel {
    /// The code for `rows` of `bytes` of the arrays in these registers, if there can be any.
    #[inline(always)]
    pub(super) fn machine_code(
        &self,
        level: Level,
        registers: &[Register],
        [rows, bytes]: [usize; 2],
    ) -> Option<&Code> {
        // A lone step's own loop is as fast along a row.
        let pays = bytes >= LINE && (rows > 1 || self.instructions.len() > 1);
        let compiler = self.compiler.as_ref().filter(|_| pays)?;
        let vector = match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => Some(64),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => Some(32),
            _ => None,
        }?;
        let bits = |arrays: &[Register], test: &dyn Fn(&Register) -> bool| {
            arrays.iter().rev().fold(0, |bits, array| bits << 1 | u64::from(test(array)))
        };
        let (inputs, results) = registers[..self.inputs + self.results].split_at(self.inputs);
        let streamed = self.streamed & bits(results, &|result| result.can_stream(bytes));
        let advancing = bits(inputs, &|input| input.step != 0);
        let layout = Layout { vector, inputs: self.inputs, advancing, streamed };
        // With nothing to loop over, code would not repay its writing.
        if advancing == 0 { None } else { compiler.code(layout) }
    }

    /// Evaluates `bytes` of `rows` rows, and leaves the arrays' registers where they were.
    ///
    /// # Safety
    ///
    /// As [`run_rows`](Self::run_rows), with the code for these arguments. A slot must have room for
    /// a row, or for a tile.
    #[inline]
    pub(super) unsafe fn run_code(
        &self,
        code: &Code,
        level: Level,
        registers: &mut [Register],
        [rows, bytes]: [usize; 2],
    ) {
        let arrays = self.inputs + self.results;
        let mut scratch = SmallVec::<[Line; 32]>::new();
        scratch.reserve(code.scratch_lines);
        // SAFETY: a `Function` was written at `entry`, in instructions that `level` proves.
        let function: Function = unsafe { mem::transmute(code.memory.as_ptr().add(code.entry)) };
        let mut left = rows;
        while left > 0 {
            // SAFETY: the code touches these rows of the arrays, which lie as its layout says, and
            // no more scratch memory than it asked for.
            let Stop { done, rows_left } =
                unsafe { function(registers.as_mut_ptr(), bytes, scratch.as_mut_ptr(), left) };
            let Some(below) = rows_left.checked_sub(1) else { break };
            let (done, rest) = (done / LINE, bytes / LINE - done / LINE);
            shift(&mut registers[..arrays], |array| array.step * done);
            // SAFETY: the row has the rest of its lines, whose inputs are as they were.
            unsafe {
                self.run_tiles(level, registers, 1, rest);
                self.end_rows(level, registers, [1, bytes]);
            }
            left = below;
        }
        shift(&mut registers[..arrays], |array| (array.pitch * rows).wrapping_neg());
    }
}
