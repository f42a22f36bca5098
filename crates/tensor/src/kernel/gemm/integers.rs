//! Products of integers, which wrap.

use tensorwood_base::{Cpu, Result, dispatch};

use super::{Product, Start, last_two, unravel};
use crate::kernel::rows::Rows;

/// Computes a product into a contiguous `out`. The rows of `b` must be contiguous.
///
/// # Errors
///
/// If the call is interrupted.
pub fn multiply_integers(cpu: Cpu, product: &Product<i64>, out: &mut [i64]) -> Result<()> {
    let Product { shape, depth, a, b, start } = *product;
    let ([_, n], rank) = (last_two(shape), shape.len());
    let rows = (65_536 / (n * depth + 1)).max(8);
    let cpu = cpu.for_work(out.len().saturating_mul(depth) / 4);
    cpu.for_each(out.chunks_mut(rows * n.max(1)).enumerate(), |(piece, out)| {
        let mut firsts = Vec::new();
        for (row, out) in (piece * rows..).zip(out.chunks_mut(n)) {
            let index = unravel(row, &shape[..rank - 1]);
            let offset = |strides: &[usize]| -> usize {
                index.iter().zip(strides).map(|(i, stride)| i * stride).sum()
            };
            match start {
                Start::Zero => out.fill(0),
                Start::Output => {}
                Start::From(start) => {
                    let (first, step) = (offset(start.strides), start.strides[rank - 1]);
                    (0..n).for_each(|j| out[j] = start.values[first + j * step]);
                }
            }
            firsts.push((offset(a.strides), offset(&b.strides[..rank - 2])));
        }
        // A few rows of `b` serve every row of the piece while they are in cache.
        let (a_step, b_step) = (a.strides[rank - 1], b.strides[rank - 2]);
        dispatch!(cpu.level(), _simd => for p in (0..depth).step_by(4) {
            for (out, &(a_first, b_first)) in out.chunks_mut(n).zip(&firsts) {
                let term = |p: usize| (a.values[a_first + p * a_step], &b.values[b_first + p * b_step..]);
                if p + 4 <= depth {
                    add_multiples(out, [term(p), term(p + 1), term(p + 2), term(p + 3)]);
                } else {
                    (p..depth).for_each(|p| add_multiples(out, [term(p)]));
                }
            }
        });
    })
}

/// Adds a multiple of each of some rows to `out`.
#[inline(always)]
fn add_multiples<const N: usize>(out: &mut [i64], terms: [(i64, &[i64]); N]) {
    let rows = Rows::new(terms.map(|(_, row)| row), 0, out.len());
    for (at, sum) in out.iter_mut().enumerate() {
        for (value, (factor, _)) in rows.at(at).into_iter().zip(terms) {
            *sum = sum.wrapping_add(factor.wrapping_mul(value));
        }
    }
}
