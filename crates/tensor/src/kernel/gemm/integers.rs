//! Products of integers, which wrap.

use tensorwood_base::{Cpu, Result, dispatch};

use super::{Product, Start, last_two, unravel};

/// Computes a product into a contiguous `out`. The rows of `b` must be contiguous.
///
/// # Errors
///
/// If the call is interrupted.
pub fn multiply_integers(cpu: Cpu, product: &Product<i64>, out: &mut [i64]) -> Result<()> {
    let Product { shape, depth, a, b, start } = *product;
    let ([_, n], rank) = (last_two(shape), shape.len());
    let rows = (65_536 / (n * depth + 1)).max(1);
    let cpu = cpu.for_work(out.len().saturating_mul(depth) / 4);
    cpu.for_each(out.chunks_mut(rows * n.max(1)).enumerate(), |(piece, out)| {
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
            let (a_first, b_first) = (offset(a.strides), offset(&b.strides[..rank - 2]));
            dispatch!(cpu.level(), _simd => for p in 0..depth {
                let factor = a.values[a_first + p * a.strides[rank - 1]];
                let terms = &b.values[b_first + p * b.strides[rank - 2]..][..n];
                for (sum, term) in out.iter_mut().zip(terms) {
                    *sum = sum.wrapping_add(factor.wrapping_mul(*term));
                }
            });
        }
    })
}
