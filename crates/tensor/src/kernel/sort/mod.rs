//! Ordering the lanes along a tensor's last dimension. Every kernel gives positions, with ties in
//! their first order; `gather` then gives the values and their derivative.

mod keys;
mod network;
mod radix;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};

pub(crate) use self::keys::{Keys, with_keys};
use self::network::{GROUP, Network};
use crate::{Buffer, Dims, Tensor, kernel};

/// The elements in one job.
const PIECE: usize = 1 << 12;

/// The longest lane that one thread sorts in its cache.
const CACHED: usize = 1 << 16;

/// The keys that are made at a time in a scan.
const BLOCK: usize = 256;

/// The length of the lanes of a tensor that has dimensions.
pub(crate) fn lane_len(lanes: &Tensor) -> usize {
    lanes.shape()[lanes.ndim() - 1]
}

/// For each lane, the positions of its elements in sorted order.
pub(crate) fn order(lanes: &Tensor, descending: bool) -> Result<Tensor> {
    let (len, mut positions) = (lane_len(lanes), Buffer::<i64>::new(lanes.numel())?);
    let out: &mut [u64] = bytemuck::cast_slice_mut(&mut positions);
    let cpu = kernel::cpu(out.len().saturating_mul(6))?;
    with_keys(lanes, descending, |keys| match len {
        _ if out.is_empty() => Ok(()),
        ..=network::LONGEST if out.len() >= GROUP * len => {
            let network = Network::new(len);
            each_lane(cpu, out, GROUP * len, GROUP * len, |number, out, rows| {
                let rows = bytemuck::cast_slice_mut(rows);
                network.sort(cpu.level(), keys.skip(number * GROUP * len), out, rows);
            })
        }
        ..=CACHED => each_lane(cpu, out, len, len, |lane, out, spare| {
            radix::sort(cpu.level(), keys.skip(lane * len), out, spare);
        }),
        _ => {
            let mut spare = Buffer::new(len)?;
            let mut lanes = out.chunks_mut(len).enumerate();
            lanes.try_for_each(|(lane, out)| {
                radix::sort_shared(cpu, keys.skip(lane * len), out, &mut spare)
            })
        }
    })?;
    Ok(positions.into_tensor(lanes.shape()))
}

/// Calls `work` on each `len` of `out`, with its number and `room` words of scratch.
fn each_lane(
    cpu: Cpu,
    out: &mut [u64],
    len: usize,
    room: usize,
    work: impl Fn(usize, &mut [u64], &mut [u64]) + Sync,
) -> Result<()> {
    let lanes = PIECE.div_ceil(room);
    let pieces = out.chunks_mut(lanes * len);
    let scratch = (0..cpu.threads().min(pieces.len())).map(|_| Buffer::<u64>::zeroed(room));
    let mut scratch = scratch.collect::<Result<Vec<_>>>()?;
    cpu.for_each_with(&mut scratch, pieces.enumerate(), |scratch, (piece, out)| {
        (piece * lanes..).zip(out.chunks_mut(len)).for_each(|(lane, out)| work(lane, out, scratch));
    })
}

/// The first `count` positions of [`order`].
pub(crate) fn first(lanes: &Tensor, count: usize, descending: bool) -> Result<Tensor> {
    let len = lane_len(lanes);
    if count == 0 || len < 128.max(16 * count) || lanes.numel() == 0 {
        return order(lanes, descending)?.narrow(-1, 0, count as i64)?.contiguous();
    }
    let mut shape = Dims::from(lanes.shape());
    shape[lanes.ndim() - 1] = count;
    let mut out = Buffer::<i64>::new(lanes.numel() / len * count)?;
    let (cpu, room) = (kernel::cpu(lanes.numel())?, BLOCK + 2 * (2 * count + 16));
    with_keys(lanes, descending, |keys| {
        each_lane(cpu, bytemuck::cast_slice_mut(&mut out), count, room, |lane, out, scratch| {
            least(cpu.level(), keys.skip(lane * len), len, out, scratch);
        })
    })?;
    Ok(out.into_tensor(&shape))
}

/// Keeps the keys below a bar, and lowers the bar whenever they fill the scratch.
fn least(level: Level, keys: Keys, len: usize, out: &mut [u64], scratch: &mut [u64]) {
    let (block, kept) = scratch.split_at_mut(BLOCK);
    let (kept, mut count, mut bar) = (kept.as_chunks_mut::<2>().0, 0, None);
    let both = |&[key, position]: &[u64; 2]| u128::from(key) << 64 | u128::from(position);
    for start in (0..len).step_by(BLOCK) {
        let block = &mut block[..BLOCK.min(len - start)];
        let (least, _) = keys.skip(start).fill(level, block);
        if bar.is_some_and(|bar| least >= bar) {
            continue;
        }
        for (&key, position) in block.iter().zip(start as u64..) {
            if bar.is_none_or(|bar| key < bar) {
                kept[count] = [key, position];
                count += 1;
                if count == kept.len() {
                    count = out.len();
                    bar = Some(kept.select_nth_unstable_by_key(count - 1, both).1[0]);
                }
            }
        }
    }
    kept[..count].sort_unstable_by_key(both);
    out.iter_mut().zip(kept).for_each(|(out, [_, position])| *out = *position);
}

/// The positions that rising [`order`] has at `ranks`, which holds a few for each lane.
pub(crate) fn ranked(lanes: &Tensor, ranks: &Tensor) -> Result<Tensor> {
    let (len, count) = (lane_len(lanes), lane_len(ranks));
    if len <= 64 || count > 4 || ranks.numel() == 0 {
        return order(lanes, false)?.gather(-1, ranks);
    }
    let mut out = Buffer::<i64>::new(ranks.numel())?;
    out.copy_from_slice(&ranks.values::<i64>()?);
    let cpu = kernel::cpu(lanes.numel().saturating_mul(4))?;
    with_keys(lanes, false, |keys| {
        each_lane(cpu, bytemuck::cast_slice_mut(&mut out), count, len, |lane, out, scratch| {
            let keys = keys.skip(lane * len);
            keys.fill(cpu.level(), scratch);
            for slot in out {
                let (before, &mut key, _) = scratch.select_nth_unstable(*slot as usize);
                let ties = before.iter().filter(|&&other| other == key).count();
                let mut holders = (0..len).filter(|&position| keys.get(position) == key);
                *slot = holders.nth(ties).unwrap_or(0) as u64;
            }
        })
    })?;
    Ok(out.into_tensor(ranks.shape()))
}
