//! Random integers, coins, permutations and choices.

use tensorwood_base::{Result, bail, dispatch, ensure};

use super::bits::{Stream, TILE, draw_key, fill_pieces};
use super::continuous::{Law, units};
use crate::{Buffer, DType, Element, Generator, Tensor, kernel, layout, op, with_float};

/// The least and the greatest of the consecutive integers that `dtype` and `i64` both hold.
fn exact_range(dtype: DType) -> (i64, i64) {
    let bits = 8 * dtype.size() as u32;
    match dtype {
        DType::Bool => (0, 1),
        DType::BF16 => (-(1 << 8), 1 << 8),
        DType::F16 => (-(1 << 11), 1 << 11),
        DType::F32 => (-(1 << 24), 1 << 24),
        DType::F64 => (-(1 << 53), 1 << 53),
        _ if dtype.is_signed() => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
        _ => (0, i64::MAX >> 63u32.saturating_sub(bits)),
    }
}

/// Uniform from `low` up to but excluding `high`, or else to the greatest that `dtype` holds.
fn integers(
    op: &str,
    (low, high): (i64, Option<i64>),
    shape: &[usize],
    dtype: DType,
    generator: Option<&Generator>,
) -> Result<Tensor> {
    let (least, greatest) = exact_range(dtype);
    let last = match high {
        Some(high) if high <= low => bail!("{op}: no integer is at least {low} and below {high}"),
        Some(high) => high - 1,
        None => greatest,
    };
    ensure!(
        least <= low && low <= last && last <= greatest,
        "{op}: {dtype} holds the integers from {least} to {greatest}, not from {low} to {last}"
    );
    let (len, count) = (layout::count(shape)?, last.abs_diff(low).wrapping_add(1));
    let mut out = Buffer::<i64>::new(len)?;
    fill_pieces(&mut out, draw_key(generator), 2 * len, |_, piece, stream| {
        piece.fill_with(|| low.wrapping_add_unsigned(stream.below(count)));
    })?;
    out.into_tensor(shape).to(dtype)
}

/// Integers that are uniform in [0, `high`).
#[op("randint", factory, random)]
fn randint_below(
    high: i64,
    size: &[i64],
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    Tensor::randint(0, high, size, generator, dtype)
}

/// Integers that are uniform in [`low`, `high`).
#[op(factory, random)]
fn randint(
    low: i64,
    high: i64,
    size: &[i64],
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let (shape, dtype) = (layout::sizes(size)?, dtype.unwrap_or(DType::I64));
    integers("randint", (low, Some(high)), &shape, dtype, generator)
}

/// `randint` with `input`'s shape and dtype.
#[op("randint_like", factory, random)]
fn randint_below_like(
    input: &Tensor,
    high: i64,
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    input.randint_like(0, high, generator, dtype)
}

/// `randint` with `input`'s shape and dtype.
#[op(factory, random)]
fn randint_like(
    input: &Tensor,
    low: i64,
    high: i64,
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(input.dtype());
    integers("randint_like", (low, Some(high)), input.shape(), dtype, generator)
}

/// Fills the tensor with integers that are uniform in [0, `to`).
#[op("Tensor.random_", random)]
fn random_below_(input: &Tensor, to: i64, #[keyword] generator: Option<&Generator>) -> Result<()> {
    input.random_(0, Some(to), generator)
}

/// Fills the tensor with integers that are uniform in [`from`, `to`), or as high as fit.
#[op("Tensor.random_", random)]
fn random_(
    input: &Tensor,
    #[named("from")]
    #[or(0)]
    low: i64,
    to: Option<i64>,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    input.copy_(&integers("random_", (low, to), input.shape(), input.dtype(), generator)?)
}

/// The integers below `n`, shuffled.
#[op(factory, random)]
fn randperm(
    n: i64,
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(DType::I64);
    ensure!(n >= 0, "randperm: `n` cannot be {n}");
    ensure!(n - 1 <= exact_range(dtype).1, "randperm: {dtype} cannot hold {} exactly", n - 1);
    let mut order = Buffer::<i64>::new(n as usize)?;
    let mut stream = Stream::new(draw_key(generator), 0, kernel::cpu(0)?.level());
    // Fisher and Yates's shuffle, from the inside out. Choosing a run of places first lets their
    // cache misses overlap.
    let mut places = [0; TILE];
    for start in (0..order.len()).step_by(TILE) {
        let run = start..order.len().min(start + TILE);
        for (place, i) in places.iter_mut().zip(run.clone()) {
            *place = stream.below(i as u64 + 1) as usize;
        }
        for (&place, i) in places.iter().zip(run) {
            order[i] = order[place];
            order[place] = i as i64;
        }
    }
    order.into_tensor(&[n as usize]).to(dtype)
}

/// Ones with the given chances, which are one number or of `shape`, and otherwise zeros.
fn coins(chances: &Tensor, shape: &[usize], generator: Option<&Generator>) -> Result<Tensor> {
    let len = layout::count(shape)?;
    with_float!(chances.dtype(), T => {
        let (chances, mut out) = (chances.values::<T>()?, Buffer::<T>::new(len)?);
        let is_chance = |p: &T| (0.0..=1.0).contains(p);
        if !chances.iter().fold(true, |all, p| all & is_chance(p)) {
            let wrong = chances.iter().find(|p| !is_chance(p)).unwrap_or(&T::NAN);
            bail!("bernoulli needs probabilities from 0 to 1, not {wrong}");
        }
        let chances = &chances[..];
        fill_pieces(&mut out, draw_key(generator), len, |start, piece, stream| {
            let (mut tile, same) = ([0.0; TILE], [chances[0]; TILE]);
            for (i, out) in piece.chunks_mut(TILE).enumerate() {
                let chances = if chances.len() == 1 { &same } else { &chances[start + i * TILE..] };
                units::<T>(&mut tile, T::DTYPE, stream);
                let draws = tile.iter().zip(chances);
                dispatch!(stream.level, _simd => for (out, (x, p)) in out.iter_mut().zip(draws) {
                    *out = if x < p { 1.0 } else { 0.0 };
                });
            }
        })?;
        Ok(out.into_tensor(shape))
    })
}

/// Each element is 1 with the probability that `input` gives, and otherwise 0.
#[op(random)]
fn bernoulli(input: &Tensor, #[keyword] generator: Option<&Generator>) -> Result<Tensor> {
    input.require_float("bernoulli")?;
    coins(input, input.shape(), generator)?.to(input.dtype())
}

/// A tensor like `input`, whose elements are 1 with probability `p`, and otherwise 0.
#[op("bernoulli", random)]
fn bernoulli_like(
    input: &Tensor,
    p: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<Tensor> {
    let precision = if input.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    coins(&Tensor::scalar(p, precision)?, input.shape(), generator)?.to(input.dtype())
}

/// Sets each element to 1 with the probability that `p` gives it, and otherwise to 0.
#[op("Tensor.bernoulli_", random)]
fn bernoulli_each_(
    input: &Tensor,
    p: &Tensor,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    input.copy_(&p.expand_to(input.shape())?.bernoulli(generator)?)
}

/// Sets each element to 1 with probability `p`, and otherwise to 0.
#[op("Tensor.bernoulli_", random)]
fn bernoulli_(
    input: &Tensor,
    #[or(0.5)] p: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    input.copy_(&input.bernoulli_like(p, generator)?)
}

/// For each row of weights, `num_samples` positions drawn in proportion to them.
#[op(random)]
fn multinomial(
    input: &Tensor,
    num_samples: i64,
    #[or(false)] replacement: bool,
    #[keyword] generator: Option<&Generator>,
) -> Result<Tensor> {
    input.require_float("multinomial")?;
    let (&[choices] | &[_, choices]) = input.shape() else {
        bail!("multinomial needs a vector or a matrix of weights, not shape {:?}", input.shape());
    };
    ensure!(num_samples > 0, "multinomial: `num_samples` must be positive, not {num_samples}");
    ensure!(choices > 0, "multinomial needs at least one weight to choose by");
    let wanted = num_samples as usize;
    ensure!(
        replacement || wanted <= choices,
        "multinomial cannot draw {wanted} of {choices} without replacement"
    );
    let shape = [input.numel() / choices, wanted];
    let mut out = Buffer::<i64>::new(layout::count(&shape)?)?;
    let weights = scaled_weights(input, choices, replacement)?;
    if replacement {
        draw_with_replacement(&mut out, &weights, choices, wanted, generator)?;
    } else {
        draw_in_turn(&mut out, &weights, choices, wanted, generator)?;
    }
    Ok(out.into_tensor(&shape[2 - input.ndim()..]))
}

/// Each row over its greatest weight, so that nothing overflows, and its running sums if asked.
fn scaled_weights(input: &Tensor, choices: usize, accumulate: bool) -> Result<Buffer<f64>> {
    let (weights, mut scaled) = (input.values::<f64>()?, Buffer::<f64>::new(input.numel())?);
    for (row, scaled) in weights.chunks(choices).zip(scaled.chunks_mut(choices)) {
        if let Some(wrong) = row.iter().find(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            bail!("multinomial needs weights that are finite and not negative, not {wrong}");
        }
        let greatest =
            row.iter().fold(0.0, |most, &weight| tensorwood_expr::math::max(most, weight));
        ensure!(greatest > 0.0, "multinomial needs a positive weight in every row");
        let mut sum = 0.0;
        for (scaled, weight) in scaled.iter_mut().zip(row) {
            sum += weight / greatest;
            *scaled = if accumulate { sum } else { weight / greatest };
        }
    }
    Ok(scaled)
}

fn draw_with_replacement(
    out: &mut [i64],
    sums: &[f64],
    choices: usize,
    wanted: usize,
    generator: Option<&Generator>,
) -> Result<()> {
    let work = out.len() * (4 + 2 * choices.ilog2() as usize);
    fill_pieces(out, draw_key(generator), work, |start, piece, stream| {
        for (i, out) in (start..).zip(piece) {
            let sums = &sums[i / wanted * choices..][..choices];
            // A unit is below 1 by enough that the product stays below the total.
            let target = stream.unit() * sums[choices - 1];
            *out = sums.partition_point(|&sum| sum <= target) as i64;
        }
    })
}

/// A race: each choice arrives after an exponential time at the rate of its weight.
fn draw_in_turn(
    out: &mut [i64],
    weights: &[f64],
    choices: usize,
    wanted: usize,
    generator: Option<&Generator>,
) -> Result<()> {
    let law = Law::Exponential { rate: 1.0 };
    let times = law.sample("multinomial", &[weights.len()], Some(DType::F64), generator)?;
    let (times, mut arrivals) = (times.read::<f64>(), Buffer::<u64>::new(2 * weights.len())?);
    let arrivals = arrivals.as_chunks_mut::<2>().0;
    let rows = arrivals.chunks_mut(choices).zip(times.chunks(choices).zip(weights.chunks(choices)));
    let cpu = kernel::cpu(5 * weights.len())?;
    cpu.for_each(out.chunks_mut(wanted).zip(rows), |(out, (arrivals, (times, weights)))| {
        for (i, arrival) in arrivals.iter_mut().enumerate() {
            // Positive floats are in the order of their bits.
            *arrival = [(times[i] / weights[i].abs()).to_bits(), i as u64];
        }
        let order = |arrival: &[u64; 2]| u128::from(arrival[0]) << 64 | u128::from(arrival[1]);
        arrivals.select_nth_unstable_by_key(wanted - 1, order).0.sort_unstable_by_key(order);
        for (out, arrival) in out.iter_mut().zip(arrivals) {
            *out = arrival[1] as i64;
        }
    })
}
