//! Distances between all pairs of rows.

use tensorwood_base::{Result, bail, dispatch, ensure};
use tensorwood_expr::math;

use super::product::{Side, product};
use crate::elementwise::elementwise;
use crate::{Buffer, Dims, Float, Tensor, autograd, kernel, layout, op, with_float};

/// The distance in the `p`-norm from each row of `x1` to each row of `x2`, whose batches broadcast.
///
/// Euclidean distances among more than 25 rows come from a matrix product, which is faster but
/// rounds very small ones coarsely. `compute_mode` can be `"use_mm_for_euclid_dist"` or
/// `"donot_use_mm_for_euclid_dist"` to choose.
#[op]
fn cdist(
    x1: &Tensor,
    x2: &Tensor,
    #[or(2.0)] p: f64,
    #[or("use_mm_for_euclid_dist_if_necessary")] compute_mode: &str,
) -> Result<Tensor> {
    x1.require_float("cdist")?;
    let (dtype, other) = (x1.dtype(), x2.dtype());
    ensure!(dtype == other, "cdist needs tensors of one dtype, but got {dtype} and {other}");
    ensure!(p >= 0.0, "cdist needs a p that is not negative, but got {p}");
    let (batch, [m, n, features]) = match (x1.shape(), x2.shape()) {
        ([left @ .., m, features], [right @ .., n, same]) if features == same => {
            (layout::broadcast(left, right).map_err(|e| e.context("cdist"))?, [*m, *n, *features])
        }
        (left, right) => bail!(
            "cdist needs matrices with as many columns, but got shapes {left:?} and {right:?}"
        ),
    };
    let by_product = p == 2.0
        && match compute_mode {
            "use_mm_for_euclid_dist_if_necessary" => m.max(n) > 25,
            "use_mm_for_euclid_dist" => true,
            "donot_use_mm_for_euclid_dist" => false,
            _ => bail!(
                "cdist has no compute_mode {compute_mode:?}; use \"use_mm_for_euclid_dist\" or \
             \"donot_use_mm_for_euclid_dist\""
            ),
        };
    let shape = |matrix: [usize; 2]| -> Dims { batch.iter().copied().chain(matrix).collect() };
    let x1 = x1.to(dtype.working())?.expand_to(&shape([m, features]))?;
    let x2 = x2.to(dtype.working())?.expand_to(&shape([n, features]))?;
    let out = {
        let _untracked = autograd::no_grad();
        if by_product {
            euclidean(&x1, &x2)?
        } else {
            with_float!(dtype, T => distances::<T>(&x1, &x2, p, &shape([m, n])))?
        }
    };
    out.record("CdistBackward", [&x1, &x2], [&x1, &x2, &out], move |pass| {
        let (x, out) = ([pass.saved(0)?, pass.saved(1)?], pass.saved(2)?);
        if by_product {
            let coincide = out.eq(0)?;
            let pulls = pass.grad().div(&out.masked_fill(&coincide, f64::INFINITY)?)?;
            return (0..2).try_for_each(|i| {
                pass.give(i, |_| {
                    let total =
                        pulls.sum_over(Some(&[-1 - i as i64]), false, None)?.unsqueeze(-1)?;
                    x[i].mul(&total)?.sub(&product(
                        "cdist",
                        Side::new(&pulls, i == 1),
                        &x[1 - i],
                        None,
                    )?)
                })
            });
        }
        if pass.builds_graph() {
            return pass.differentiate(&x.map(Some), |x| {
                let rows =
                    |i: usize| x[i].as_ref().expect("both were given").unsqueeze(-2 - i as i64);
                rows(0)?.sub(&rows(1)?)?.vector_norm(p, Some(&[-1]), false, None)
            });
        }
        (0..2).try_for_each(|i| {
            pass.give(i, |pass| {
                let facing = |pairs: &Tensor| {
                    if i == 0 { Ok(pairs.clone()) } else { pairs.transpose(-1, -2) }
                };
                let (out, grad) = (facing(&out)?, facing(pass.grad())?);
                with_float!(out.dtype(), T => gradient::<T>([&x[i], &x[1 - i], &out, &grad], p))
            })
        })
    })?;
    out.to(dtype)
}

/// Expands the square, with the squared lengths as two more features.
fn euclidean(x1: &Tensor, x2: &Tensor) -> Result<Tensor> {
    let length = |x: &Tensor| x.square()?.sum_over(Some(&[-1]), true, None);
    let (left, right) = (length(x1)?, length(x2)?);
    let ones = |like: &Tensor| Tensor::filled(like.shape(), 1, like.dtype());
    let left = Tensor::cat(&[x1.mul(-2)?, ones(&left)?, left], -1)?;
    let right = Tensor::cat(&[x2.clone(), right.clone(), ones(&right)?], -1)?;
    let squares = product("cdist", &left, Side::new(&right, true), None)?;
    let rounded = &squares;
    elementwise!("cdist", OnlyFloat, |rounded| rounded.max(0.0).sqrt())?.compute_into(&squares)?;
    Ok(squares)
}

/// The elements of a task, roughly.
const PIECE: usize = 1 << 16;

/// Applies `step` to each element of `into` and its counterpart.
#[inline(always)]
fn update<T: Copy>(into: &mut [T], with: &[T], step: impl Fn(T, T) -> T) {
    for (into, &with) in into.iter_mut().zip(with) {
        *into = step(*into, with);
    }
}

fn distances<T: Float>(x1: &Tensor, x2: &Tensor, p: f64, shape: &[usize]) -> Result<Tensor> {
    let (m, n, features) =
        (shape[shape.len() - 2], shape[shape.len() - 1], x1.shape()[shape.len() - 1]);
    let mut out = Buffer::<T>::zeroed(layout::count(shape)?)?;
    let columns = x2.transpose(-1, -2)?;
    let (x1, columns, power) = (x1.values::<T>()?, columns.values::<T>()?, T::of(p));
    let (cpu, rows) =
        (kernel::cpu(out.len().saturating_mul(features) / 8)?, PIECE.div_ceil(n * features + 1));
    cpu.for_each(out.chunks_mut(rows * n.max(1)).enumerate(), |(piece, out)| {
        dispatch!(cpu.level(), _simd => for (row, out) in (piece * rows..).zip(out.chunks_mut(n)) {
            for (k, &x) in x1[row * features..][..features].iter().enumerate() {
                let others = &columns[(row / m * features + k) * n..];
                match p {
                    0.0 => update(out, others, |sum, y| sum + if x == y { T::ZERO } else { T::of(1.0) }),
                    1.0 => update(out, others, |sum, y| sum + (x - y).abs()),
                    2.0 => update(out, others, |sum, y| (x - y).mul_add(x - y, sum)),
                    f64::INFINITY => update(out, others, |most, y| {
                        if (x - y).is_nan() { x - y } else { math::max(most, (x - y).abs()) }
                    }),
                    _ => update(out, others, #[inline(always)] |sum, y| sum + math::pow((x - y).abs(), power)),
                }
            }
            if p == 2.0 {
                out.iter_mut().for_each(|sum| *sum = sum.sqrt());
            } else if ![0.0, 1.0, f64::INFINITY].contains(&p) {
                for sum in out {
                    *sum = math::pow(*sum, T::of(1.0 / p));
                }
            }
        });
    })?;
    Ok(out.into_tensor(shape))
}

/// The gradient of `own` rows, given the distances from them to the `other` rows, and their gradient.
fn gradient<T: Float>([own, other, distances, grad]: [&Tensor; 4], p: f64) -> Result<Tensor> {
    let (shape, rank) = (own.shape(), own.ndim());
    let (m, n, features) = (shape[rank - 2], other.shape()[rank - 2], shape[rank - 1]);
    let mut out = Buffer::<T>::zeroed(own.numel())?;
    let (own, other) = (own.values::<T>()?, other.values::<T>()?);
    let (distances, grad) = (distances.values::<T>()?, grad.values::<T>()?);
    let (cpu, rows) =
        (kernel::cpu(out.len().saturating_mul(n) / 4)?, PIECE.div_ceil(n * features + 1));
    cpu.for_each(out.chunks_mut(rows * features.max(1)).enumerate(), |(piece, out)| {
        dispatch!(cpu.level(), _simd => for (row, out) in (piece * rows..).zip(out.chunks_mut(features)) {
            for j in 0..n {
                let (distance, grad) = (distances[row * n + j], grad[row * n + j]);
                let pair = [&own[row * features..], &other[(row / m * n + j) * features..]];
                let ratio = grad / distance;
                match p {
                    _ if p == 0.0 || distance == T::ZERO => {}
                    1.0 => pull(out, pair, |_| grad),
                    2.0 => pull(out, pair, |gap| gap * ratio),
                    f64::INFINITY => pull(out, pair, |gap| if gap == distance { grad } else { T::ZERO }),
                    _ => pull(out, pair, #[inline(always)] |gap| grad * math::pow(gap / distance, T::of(p - 1.0))),
                }
            }
        });
    })?;
    Ok(out.into_tensor(shape))
}

/// Adds the `slope` at each gap between two rows, with the gap's sign.
#[inline(always)]
fn pull<T: Float>(sums: &mut [T], [own, other]: [&[T]; 2], slope: impl Fn(T) -> T) {
    for ((sum, &x), &y) in sums.iter_mut().zip(own).zip(other) {
        let slope = slope((x - y).abs());
        *sum += if x == y {
            T::ZERO
        } else if x < y {
            -slope
        } else {
            slope
        };
    }
}
