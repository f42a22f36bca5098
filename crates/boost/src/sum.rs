//! Sums that do not depend on the order of their terms.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_collective::Group;

/// The rows whose terms are made and added together, while they are in the L1 cache.
pub(crate) const TILE: usize = 512;

/// The rows that a thread takes at a time.
const BLOCK: usize = 16 * TILE;

const DIGIT_BITS: usize = 32;

/// Enough for every exponent of an `f64`, and for carries.
const DIGITS: usize = 2048 / DIGIT_BITS + 2;

/// Terms of at least 2⁹⁷⁷ count as infinite. No product of a few `f32`s comes near.
const HUGE_EXPONENT: u64 = 2000;

/// The sum of weight × term over the `rows` of every worker in `group`, exact until it is read as
/// an `f64`.
///
/// `terms` fills in the terms of at most [`TILE`] rows, and takes about `nanoseconds` for each.
/// A row of weight zero adds nothing, whatever its term.
pub(crate) fn weighted_sum(
    cpu: Cpu,
    group: &Group,
    rows: usize,
    weights: Option<&[f32]>,
    nanoseconds: usize,
    terms: impl Fn(Range<usize>, &mut [f64]) + Sync,
) -> Result<f64> {
    let cpu = cpu.for_work(rows * nanoseconds);
    let mut sums = vec![ExactSum::ZERO; cpu.threads()];
    cpu.for_each_with(&mut sums, (0..rows).step_by(BLOCK), |sum, block| {
        let mut tile = [0.0; TILE];
        for start in (block..rows.min(block + BLOCK)).step_by(TILE) {
            let at = start..rows.min(start + TILE);
            let tile = &mut tile[..at.len()];
            terms(at.clone(), tile);
            sum.add(cpu.level(), tile, weights.map(|weights| &weights[at]));
        }
    })?;
    sums.into_iter().fold(ExactSum::ZERO, ExactSum::merge).total(group)
}

/// The exact sum of weight × value.
pub(crate) fn sum_of(
    cpu: Cpu,
    group: &Group,
    values: &[f32],
    weights: Option<&[f32]>,
) -> Result<f64> {
    weighted_sum(cpu, group, values.len(), weights, 1, |at, terms| {
        zip(terms, &values[at]).for_each(|(term, &value)| *term = value.into());
    })
}

/// The exact sum of the weights of the `rows` of every worker. Rows without any weigh one.
pub(crate) fn total_weight(
    cpu: Cpu,
    group: &Group,
    rows: usize,
    weights: Option<&[f32]>,
) -> Result<f64> {
    match weights {
        Some(weights) => sum_of(cpu, group, weights, None),
        None if group.is_alone() => Ok(rows as f64),
        None => weighted_sum(cpu, group, 1, None, 1, |_, term| term.fill(rows as f64)),
    }
}

/// How many of `rows` have weight.
pub(crate) fn count_weighty(rows: usize, weights: Option<&[f32]>) -> usize {
    weights.map_or(rows, |all| all.iter().filter(|&&weight| weight > 0.0).count())
}

/// A fixed-point number that spans the range of `f64`.
#[derive(Clone)]
struct ExactSum {
    /// Digit `i` counts units of 2^(32 i − 1075). Carries wait until the value is read.
    digits: [i128; DIGITS],
    /// The sum of the infinities and NaNs.
    not_finite: f64,
}

impl ExactSum {
    const ZERO: Self = Self { digits: [0; DIGITS], not_finite: 0.0 };

    /// Slices the top 51 bits off all the terms, as integers on one scale, until nothing is left.
    /// That usually takes one or two passes, which vectorise.
    fn add(&mut self, level: Level, terms: &mut [f64], weights: Option<&[f32]>) {
        dispatch!(level, _simd => {
            for (term, &weight) in zip(&mut *terms, weights.unwrap_or_default()) {
                *term = if weight == 0.0 { 0.0 } else { *term * f64::from(weight) };
            }
            let mut largest = 0;
            for term in &*terms {
                largest = largest.max(term.abs().to_bits() as i64);
            }
            if largest as u64 >> 52 >= HUGE_EXPONENT {
                let huge = terms.iter().filter(|term| term.abs().to_bits() >> 52 >= HUGE_EXPONENT);
                self.not_finite += huge.map(|term| term * f64::INFINITY).sum::<f64>();
                return;
            }
            while largest != 0 {
                // Adding this to a term rounds it to the scale, and leaves it in the low bits.
                let exponent = (largest >> 52) + 2;
                let rounder = f64::from_bits((exponent << 52 | 1 << 51) as u64);
                let mut slice = 0_i64;
                largest = 0;
                for term in &mut *terms {
                    let rounded = *term + rounder;
                    slice += rounded.to_bits() as i64 - rounder.to_bits() as i64;
                    *term -= rounded - rounder;
                    largest = largest.max(term.abs().to_bits() as i64);
                }
                let exponent = exponent as usize;
                self.digits[exponent / DIGIT_BITS] += i128::from(slice) << (exponent % DIGIT_BITS);
            }
        });
    }

    fn merge(mut self, other: Self) -> Self {
        zip(&mut self.digits, other.digits).for_each(|(digit, other)| *digit += other);
        self.not_finite += other.not_finite;
        self
    }

    /// The value of the sum of every worker's.
    fn total(mut self, group: &Group) -> Result<f64> {
        if !group.is_alone() {
            // Counts of the two infinities, where a NaN is one of each, travel with the digits.
            let kinds = [f64::NEG_INFINITY, f64::INFINITY];
            let has = |kind: f64| self.not_finite.is_nan() || self.not_finite == kind;
            let mut all = [&self.digits[..], &kinds.map(|kind| has(kind).into())].concat();
            group.reduce(&mut all, |a, b| a + b)?;
            self.digits.copy_from_slice(&all[..DIGITS]);
            self.not_finite = zip(&all[DIGITS..], kinds).filter(|k| *k.0 > 0).map(|k| k.1).sum();
        }
        Ok(self.value())
    }

    fn value(self) -> f64 {
        if self.not_finite != 0.0 {
            return self.not_finite;
        }
        // Carrying leaves each digit in −2³¹..2³¹. A number has only one such form.
        let mut carry = 0;
        let mut value = 0.0;
        for (place, digit) in self.digits.into_iter().enumerate() {
            let kept = (digit + carry) as i32;
            carry = (digit + carry - i128::from(kept)) >> DIGIT_BITS;
            if kept != 0 {
                // The unit itself may be out of range, but its square root is not.
                let root = f64::from_bits(((place * DIGIT_BITS / 2 + 1023 - 537) as u64) << 52);
                value += f64::from(kept) * 0.5 * root * root;
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(threads: usize, values: &[f32]) -> f64 {
        sum_of(Cpu::new(threads).unwrap(), Group::alone(), values, None).unwrap()
    }

    #[test]
    fn terms_of_every_size_cancel_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let any = (0..40_000).map(|_| f32::from_bits(random.u32(..))).filter(|x| x.is_finite());
        let mut values: Vec<_> = any.flat_map(|x| [x, -x]).collect();
        for left in [1e-45, -0.1, f32::MAX] {
            let before = sum(1, &values);
            values.push(left);
            random.shuffle(&mut values);
            assert_eq!([before, sum(1, &values), sum(3, &values)], [0.0, left.into(), left.into()]);
            values.push(-left);
        }
    }

    #[test]
    fn it_agrees_with_integers() {
        let mut random = fastrand::Rng::with_seed(2);
        let values: Vec<_> =
            (0..5000).map(|_| (random.i64(..) >> random.u8(..63)) as f32).collect();
        let exact = values.iter().map(|&value| value as i128).sum::<i128>() as f64;
        assert!((sum(1, &values) / exact - 1.0).abs() <= f64::EPSILON);
    }

    #[test]
    fn what_is_not_finite_counts_unless_it_weighs_nothing() {
        let values = [1.0, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(sum(1, &values[..2]), f64::NEG_INFINITY);
        assert!(sum(1, &values).is_nan());
        assert_eq!(
            sum_of(Cpu::new(1).unwrap(), Group::alone(), &values, Some(&[2.0, 0.0, 0.0])).unwrap(),
            2.0
        );
    }
}
