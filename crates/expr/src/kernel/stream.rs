//! Writing results past the caches, which saves reading their old contents from memory.

use tensorwood_base::simd::Level;

use super::each::each_line;
use super::{Instruction, Kernel, LINE, Line, Register, Task, has_bit};

impl Kernel {
    /// The same, for results that the caches would not keep until they are read. Those that are
    /// `chosen` by position, of the first 64, go straight to memory where the processor allows that.
    pub fn streaming(&self, chosen: impl Fn(usize) -> bool) -> Self {
        let chosen =
            (0..self.results.min(64)).filter(|&at| cfg!(target_arch = "x86_64") && chosen(at));
        let streamed = chosen.fold(0_u64, |bits, at| bits | 1 << at);
        // Each is computed in a slot of its own, and leaves from there.
        let first_free = self.inputs + self.results + self.constants.len() + self.slots;
        let moved = |register: usize| match register.checked_sub(self.inputs) {
            Some(at) if has_bit(streamed, at) => {
                first_free + (streamed & ((1 << at) - 1)).count_ones() as usize
            }
            _ => register,
        };
        let mut instructions = Vec::new();
        for &Instruction { run, operands, result } in &self.instructions {
            let slot = moved(result);
            instructions.push(Instruction { run, operands: operands.map(moved), result: slot });
            if slot != result {
                instructions.push(Instruction { run: stream, operands: [slot; 3], result });
            }
        }
        let slots = self.slots + streamed.count_ones() as usize;
        let width = Self::width(instructions.len(), self.inputs + self.results, slots);
        let (compiler, constants) = (self.compiler.clone(), self.constants.clone());
        Self { instructions, compiler, constants, slots, width, streamed, ..*self }
    }

    /// Whether the array in this register is written past the caches.
    #[inline(always)]
    pub(super) fn streams(&self, register: usize) -> bool {
        has_bit(self.streamed, register.wrapping_sub(self.inputs))
    }

    /// Makes what it has streamed visible, as ordinary stores would be.
    #[inline(always)]
    pub(super) fn settle(&self) {
        #[cfg(target_arch = "x86_64")]
        if self.streamed != 0 {
            // SAFETY: every x86-64 processor has the instruction.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }
}

impl Register {
    /// Whether so many bytes of each row can be written past the caches. A lone line may be a ragged
    /// end, which is read back or overlaps its neighbour.
    #[inline(always)]
    pub(super) fn can_stream(&self, bytes: usize) -> bool {
        bytes > LINE && (self.start.addr() | self.pitch | bytes).is_multiple_of(LINE)
    }
}

/// A [`Loop`](super::Loop) that copies.
unsafe fn stream(_: Level, task: &Task<'_>) {
    #[cfg(target_arch = "x86_64")]
    let is_whole = task.result.can_stream(task.lines * LINE);
    let store = |to: *mut u8, values| {
        let line: Line = bytemuck::cast::<[u64; LINE / 8], _>(values);
        #[cfg(target_arch = "x86_64")]
        if is_whole {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            for (at, part) in bytemuck::cast::<_, [__m128i; 4]>(line).into_iter().enumerate() {
                // SAFETY: the line is writable and aligned, and the kernel settles before it returns.
                unsafe { _mm_stream_si128(to.cast::<__m128i>().add(at), part) };
            }
            return;
        }
        // SAFETY: the line is writable.
        unsafe { to.cast::<Line>().write_unaligned(line) };
    };
    // SAFETY: the caller of a `Loop` vouches for the task.
    unsafe { each_line::<u64>(task, |[x, ..]| x, |_| true, |[x, ..]| x, store) };
}
