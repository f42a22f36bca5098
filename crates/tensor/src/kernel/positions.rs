//! Where a mask is set.

use fearless_simd::{prelude::*, u8x64};
use tensorwood_base::{Result, dispatch};

use super::carve;
use crate::{Buffer, DType, Tensor, kernel};

/// The bytes in one job.
const PIECE: usize = 1 << 15;

/// The row-major positions of the elements that are not zero, in rising order.
pub(crate) fn positions(mask: &Tensor) -> Result<Tensor> {
    let mask = mask.detach().to(DType::Bool)?.contiguous()?;
    let mask = mask.read::<u8>();
    let cpu = kernel::cpu(mask.len() / 4)?;

    // The mask is read once, so foreign memory that changes meanwhile cannot upset the counts.
    let mut bits = Buffer::<u64>::new(mask.len().div_ceil(64))?;
    let counts = cpu.map(
        bits.chunks_mut(PIECE / 64).zip(mask.chunks(PIECE)),
        |(bits, bytes)| dispatch!(cpu.level(), simd => pack(simd, bits, bytes)),
    )?;

    let total = counts.iter().sum();
    let mut out = Buffer::<i64>::new(total)?;
    let mut rest = &mut out[..];
    let shares = counts.iter().map(|&count| carve(&mut rest, count));
    cpu.for_each(shares.zip(bits.chunks(PIECE / 64)).enumerate(), |(piece, (mut out, bits))| {
        for (number, mut word) in bits.iter().copied().enumerate() {
            let first = (piece * PIECE + number * 64) as i64;
            for slot in carve(&mut out, word.count_ones() as usize) {
                *slot = first + i64::from(word.trailing_zeros());
                word &= word - 1;
            }
        }
    })?;
    Ok(out.into_tensor(&[total]))
}

/// Sets one bit for each byte that is not zero, and counts them.
#[inline(always)]
fn pack<S: Simd>(simd: S, bits: &mut [u64], bytes: &[u8]) -> usize {
    let (whole, tail) = bytes.as_chunks::<64>();
    let mut padded = [0; 64];
    padded[..tail.len()].copy_from_slice(tail);
    let mut count = 0;
    for (word, bytes) in bits.iter_mut().zip(whole.iter().chain([&padded])) {
        *word = !u8x64::from_slice(simd, bytes).simd_eq(0).to_bitmask();
        count += word.count_ones() as usize;
    }
    count
}
