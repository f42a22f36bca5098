//! Sums of gradients that do not depend on order.
//!
//! Each round, gradients are rounded to whole multiples of a power of two, the quantum, chosen so
//! that all their magnitudes together come to less than 2⁵³ quanta. Every partial sum is then an
//! integer that an `f64` holds exactly. So sums are the same in any order, and subtracting one
//! histogram from another loses nothing.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};
use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_collective::Group;

use super::PerOutput;
use crate::GradientPair;

/// The gradients and the Hessians of some rows, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Sum {
    pub gradient: f64,
    pub hessian: f64,
}

impl Sum {
    pub const ZERO: Self = Self { gradient: 0.0, hessian: 0.0 };

    /// The total of `sums`, which may be added in any order, and so several at a time.
    #[inline(always)]
    pub fn of<T: Copy + Into<Self>>(sums: &[T]) -> Self {
        let (runs, rest) = sums.as_chunks::<8>();
        let rest = rest.iter().map(|&sum| sum.into()).sum();
        if runs.is_empty() {
            return rest;
        }
        let mut lanes = [Self::default(); 8];
        for run in runs {
            lanes.iter_mut().zip(run).for_each(|(lane, &sum)| *lane += sum.into());
        }
        lanes.into_iter().fold(rest, Add::add)
    }
}

impl From<GradientPair> for Sum {
    #[inline(always)]
    fn from(pair: GradientPair) -> Self {
        Self { gradient: pair.gradient.into(), hessian: pair.hessian.into() }
    }
}

impl From<Sum> for PerOutput<Sum> {
    fn from(sum: Sum) -> Self {
        Self::from_buf([sum])
    }
}

impl Add for Sum {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl Sub for Sum {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

impl AddAssign for Sum {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Sum {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Sum {
    #[inline(always)]
    fn sum<I: Iterator<Item = Self>>(sums: I) -> Self {
        sums.fold(Self::default(), Add::add)
    }
}

/// Rows in one task.
const CHUNK: usize = 1 << 13;
/// Kernels see pairs as this many numbers at once: gradients in even lanes, Hessians in odd.
const LANES: usize = 16;

/// Two powers of two, by their exponents: one for gradients, and one for Hessians.
#[derive(Clone, Copy)]
pub(crate) struct Scale([i32; 2]);

impl Scale {
    /// The units in which magnitudes are totalled, given the bits of the greatest: at least 2⁻³⁰ of
    /// that. A total in floating point would depend on order. None if a magnitude is not finite.
    pub fn units(greatest: [u64; 2]) -> Option<Self> {
        let is_finite = greatest.iter().all(|&bits| bits < f32::INFINITY.to_bits().into());
        is_finite.then(|| Self(greatest.map(|bits| ((bits >> 23) as i32 - 126 - 30).max(-126))))
    }

    pub fn inverses(self) -> [f32; 2] {
        self.0.map(|exponent| power_of_two(-exponent))
    }

    /// The quanta for magnitudes that come to `totals` of these units, each rounded up.
    pub fn quanta(self, totals: [u64; 2]) -> Self {
        Self([0, 1].map(|k| self.0[k] + (64 - totals[k].leading_zeros() as i32) - 52))
    }

    pub fn sizes(self) -> [f64; 2] {
        self.0.map(|exponent| f64::from_bits(((1023 + exponent) as u64) << 52))
    }

    /// Adding a shift, 2²³ quanta, to a smaller `f32` drops its bits below the quantum; a larger
    /// has none. A floor is the least that a positive number may become.
    pub fn shifts_and_floors(self) -> ([f32; 2], [f32; 2]) {
        (self.0.map(|exponent| power_of_two(exponent + 23)), [0.0, power_of_two(self.0[1])])
    }
}

/// Rounds each run of `rows` pairs so that every sum of them, and of the other workers', is exact.
/// A positive Hessian stays positive. Returns false if any worker has a pair that is not finite.
pub(crate) fn make_summable(
    cpu: Cpu,
    group: &Group,
    pairs: &mut [GradientPair],
    rows: usize,
) -> Result<bool> {
    pairs
        .chunks_mut(rows)
        .try_fold(true, |is_finite, run| Ok(is_finite && round_run(cpu, group, run)?))
}

fn round_run(cpu: Cpu, group: &Group, pairs: &mut [GradientPair]) -> Result<bool> {
    let cpu = cpu.for_work(pairs.len() / 2);
    let numbers: &mut [f32] = bytemuck::cast_slice_mut(pairs);
    let in_lanes = |two: [f32; 2]| -> [f32; LANES] { std::array::from_fn(|lane| two[lane % 2]) };
    let greatest = reduce(cpu, group, numbers, u64::max, |chunk| {
        dispatch!(cpu.level(), simd => {
            let mut most = u32x16::splat(simd, 0);
            for_each_run(simd, chunk, #[inline(always)] |run| most = most.max(run.abs().bitcast::<u32x16<_>>()));
            most.to_array().map(u64::from)
        })
    })?;
    let Some(units) = Scale::units(greatest) else { return Ok(false) };
    let inverses = in_lanes(units.inverses());
    let totals = reduce(cpu, group, numbers, u64::wrapping_add, |chunk| {
        dispatch!(cpu.level(), simd => {
            // Each has at most 31 bits, so the halves of a chunk's add up within 32.
            let [mut high, mut low] = [u32x16::splat(simd, 0); 2];
            for_each_run(simd, chunk, #[inline(always)] |run| {
                let units = (run.abs() * f32x16::load_array(simd, inverses)).ceil();
                let units: u32x16<_> = units.to_int::<i32x16<_>>().bitcast();
                (high, low) = (high + (units >> 16), low + (units & 0xFFFF));
            });
            std::array::from_fn(|lane| (u64::from(high[lane]) << 16) + u64::from(low[lane]))
        })
    })?;
    let (shifts, floors) = units.quanta(totals).shifts_and_floors();
    let (shifts, floors) = (in_lanes(shifts), in_lanes(floors));
    cpu.for_each(numbers.chunks_mut(2 * CHUNK), |chunk| {
        dispatch!(cpu.level(), simd => {
            let (runs, rest) = chunk.as_chunks_mut::<LANES>();
            for run in runs {
                round(simd, run, shifts, floors);
            }
            let mut last = [0.0; LANES];
            last[..rest.len()].copy_from_slice(rest);
            round(simd, &mut last, shifts, floors);
            rest.copy_from_slice(&last[..rest.len()]);
        });
    })?;
    Ok(true)
}

/// Drops the bits that adding `shifts` drops, but keeps what is positive at least at `floors`.
#[inline(always)]
fn round<S: Simd>(simd: S, run: &mut [f32; LANES], shifts: [f32; LANES], floors: [f32; LANES]) {
    let (x, shifts) = (f32x16::load_array_ref(simd, run), f32x16::load_array(simd, shifts));
    let size = x.abs().simd_lt(shifts).select(x.abs() + shifts - shifts, x.abs());
    x.simd_gt(0.0)
        .select(size.max(f32x16::load_array(simd, floors)), size.copysign(x))
        .store_array(run);
}

/// Combines what `measure` makes of each chunk, for gradients and for Hessians.
fn reduce(
    cpu: Cpu,
    group: &Group,
    numbers: &[f32],
    combine: fn(u64, u64) -> u64,
    measure: impl Fn(&[f32]) -> [u64; LANES] + Sync,
) -> Result<[u64; 2]> {
    let parts = cpu.map(numbers.chunks(2 * CHUNK), measure)?;
    let mut both =
        [0, 1].map(|first| parts.iter().flatten().skip(first).step_by(2).copied().fold(0, combine));
    group.reduce(&mut both, combine).map(|()| both)
}

/// The last run is padded with zeros.
#[inline(always)]
fn for_each_run<S: Simd>(simd: S, numbers: &[f32], mut visit: impl FnMut(f32x16<S>)) {
    let ((runs, rest), mut last) = (numbers.as_chunks::<LANES>(), [0.0; LANES]);
    last[..rest.len()].copy_from_slice(rest);
    for run in runs {
        visit(f32x16::load_array_ref(simd, run));
    }
    visit(f32x16::load_array(simd, last));
}

/// 2 to the power of `exponent`, or zero if that is too small for an `f32`.
fn power_of_two(exponent: i32) -> f32 {
    Scale([exponent.min(126); 2]).sizes()[0] as f32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(128))]

        #[test]
        fn sums_are_exact_and_values_stay_close(
            numbers in prop::collection::vec((-1.0..1.0_f32, 0..60_i32), 2..400),
            scale in -100..60_i32,
        ) {
            let number = |(x, spread): (f32, i32)| x * power_of_two(scale + spread);
            let pair = |two: &[_]| GradientPair { gradient: number(two[0]), hessian: number(two[1]).abs() };
            let given: Vec<_> = numbers.chunks_exact(2).map(pair).collect();
            let mut pairs = given.clone();
            prop_assert!(make_summable(Cpu::new(1)?, Group::alone(), &mut pairs, given.len())?);

            let total: Sum = pairs.iter().map(|&pair| pair.into()).sum();
            prop_assert_eq!(total, pairs.iter().rev().map(|&pair| pair.into()).sum());
            prop_assert_eq!(pairs.iter().fold(total, |rest, &pair| rest - pair.into()), Sum::default());
            let magnitudes: f64 = given.iter().map(|pair| f64::from(pair.gradient.abs())).sum();
            for (old, new) in given.iter().zip(&pairs) {
                prop_assert!(f64::from(old.gradient - new.gradient).abs() <= magnitudes * 1e-15);
                prop_assert_eq!(old.hessian > 0.0, new.hessian > 0.0);
            }
        }
    }
}
