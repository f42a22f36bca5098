//! The one loop, which every primitive fills in with its arithmetic.

use tensorwood_base::simd::prefetch_address;

use super::{LINE, Number, Register, Task};

/// A [`Loop`](super::Loop) that gives each element `$value`. With a condition, the elements that
/// fail it take `$otherwise` instead, one at a time.
macro_rules! each {
    ($T:ty, |$($operand:ident),+| $value:expr $(, if $is_usual:expr, else $otherwise:expr)?) => {
        each!(@ $T, [$($operand),+, ..], $value $(, $is_usual, $otherwise)?)
    };
    (@ $T:ty, $operands:pat, $value:expr) => {
        each!(@ $T, $operands, $value, true, unreachable!())
    };
    (@ $T:ty, $operands:pat, $value:expr, $is_usual:expr, $otherwise:expr) => {
        |level, task| {
            // SAFETY: the caller of a `Loop` vouches for the task.
            tensorwood_base::dispatch!(level, _simd => unsafe {
                $crate::kernel::each::each_line::<$T>(
                    task,
                    #[allow(unused_variables)] #[inline(always)] |$operands| $value,
                    #[allow(unused_variables)] #[inline(always)] |$operands| $is_usual,
                    #[allow(unused_variables)] |$operands| $otherwise,
                    #[inline(always)] |to, values| to.cast::<<$T as $crate::kernel::lane::sealed::Lines>::Line>().write_unaligned(values),
                )
            })
        }
    };
}

pub(super) use each;

/// `store` is given the address of each line of the result.
///
/// # Safety
///
/// As for a [`Loop`](super::Loop).
#[inline(always)]
pub(super) unsafe fn each_line<T: Number>(
    &Task { operands: [&a, &b, &c], result: &result, rows, lines, fetched, lead }: &Task<'_>,
    value: impl Fn([T; 3]) -> T,
    is_usual: impl Fn([T; 3]) -> bool,
    otherwise: impl Fn([T; 3]) -> T,
    store: impl Fn(*mut u8, T::Line),
) {
    let fetched = fetched.map(|[&a, &b, &c]| [a, b, c]);
    for row in 0..rows {
        for line in 0..lines {
            let at = |register: Register, step: usize| {
                register.start.wrapping_add(row * register.pitch).wrapping_add(line * step)
            };
            if let Some(arrays) = fetched {
                for array in arrays {
                    prefetch_address(at(array, LINE).wrapping_add(lead));
                }
            }
            // Copies of whole lines, so the compiler need not fear that the result is an operand.
            // SAFETY: the caller vouches for this line of each operand, and any bits are numbers.
            let read =
                |from: Register| unsafe { at(from, from.step).cast::<T::Line>().read_unaligned() };
            let [a, b, c] = [read(a), read(b), read(c)];
            let (mut values, mut is_plain) = (a, true);
            for at in 0..LINE / size_of::<T>() {
                let operands = [a.as_ref()[at], b.as_ref()[at], c.as_ref()[at]];
                values.as_mut()[at] = value(operands);
                is_plain &= is_usual(operands);
            }
            if !is_plain {
                values = mend::<T>(values, [a, b, c], &is_usual, &otherwise);
            }
            store(at(result, LINE), values);
        }
    }
}

#[cold]
#[inline(never)]
fn mend<T: Number>(
    mut values: T::Line,
    lines: [T::Line; 3],
    is_usual: impl Fn([T; 3]) -> bool,
    otherwise: impl Fn([T; 3]) -> T,
) -> T::Line {
    for (at, value) in values.as_mut().iter_mut().enumerate() {
        let operands = lines.each_ref().map(|line| line.as_ref()[at]);
        if !is_usual(operands) {
            *value = otherwise(operands);
        }
    }
    values
}
