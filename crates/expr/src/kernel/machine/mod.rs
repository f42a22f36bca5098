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

use super::{Kernel, LINE, Lane, Line, Register, shift};
use crate::Program;
use crate::program::Step;
use crate::tape::Tape;

/// The code of a longer program would not stay in the caches.
const MOST_STEPS: usize = 4096;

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
}

/// Computes so many bytes of one row, which are whole lines, and returns how many it did. It stops
/// short of unusual operands, before it has written their part of the first result.
type Function = unsafe extern "C" fn(*const Register, usize, *mut Line) -> usize;

impl Compiler {
    pub fn new(Program { steps, results, .. }: &Program, lane: Lane) -> Option<Self> {
        let is_suited = cfg!(target_os = "linux") && matches!(lane, Lane::F32 | Lane::F64);
        (is_suited && steps.len() <= MOST_STEPS).then(|| Self {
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
        let (bytes, entry, scratch_lines) = allocate::write(&tape, layout, is_double);
        // It is never writable and executable at once.
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Code { memory: memory.make_exec().ok()?, entry, scratch_lines })
    }
}

impl Kernel {
    /// The code for `lines` of the arrays in these registers, if there can be any.
    #[inline(always)]
    pub(super) fn machine_code(
        &self,
        level: Level,
        registers: &[Register],
        lines: usize,
    ) -> Option<&Code> {
        let compiler = self.compiler.as_ref().filter(|_| self.inputs <= 64 && lines > 0)?;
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
        let streamed = self.streamed & bits(results, &|result| result.can_stream(lines));
        let advancing = bits(inputs, &|input| input.step != 0);
        // With nothing to loop over, code would not repay its writing.
        let layout = Layout { vector, inputs: self.inputs, advancing, streamed };
        if advancing == 0 { None } else { compiler.code(layout) }
    }

    /// # Safety
    ///
    /// As [`run_row`](Self::run_row), whose work it does, with the code for these arguments.
    #[inline]
    pub(super) unsafe fn run_code(
        &self,
        code: &Code,
        level: Level,
        registers: &mut [Register],
        rows: usize,
        lines: usize,
    ) {
        let arrays = self.inputs + self.results;
        let mut scratch = SmallVec::<[Line; 32]>::with_capacity(code.scratch_lines);
        // SAFETY: a `Function` was written at `entry`, in instructions that `level` proves.
        let function: Function = unsafe { mem::transmute(code.memory.as_ptr().add(code.entry)) };
        for _ in 0..rows {
            // SAFETY: the code touches these lines of the arrays, which lie as its layout says, and
            // no more scratch memory than it asked for.
            let done =
                unsafe { function(registers.as_ptr(), lines * LINE, scratch.as_mut_ptr()) } / LINE;
            if done < lines {
                shift(&mut registers[..arrays], |array| array.step * done);
                // SAFETY: the row has the rest of its lines, whose inputs are as they were.
                unsafe { self.run_tiles(level, registers, 1, lines - done) };
                shift(&mut registers[..arrays], |array| (array.step * lines).wrapping_neg());
            }
            shift(&mut registers[..arrays], |array| array.pitch);
        }
        shift(&mut registers[..arrays], |array| {
            (array.step * lines).wrapping_sub(array.pitch * rows)
        });
    }
}
