//! Random bits that depend on a key and a position alone.
//!
//! They come from Threefry-4x32 with 13 rounds (Salmon and others, "Parallel random numbers: as
//! easy as 1, 2, 3"), which only adds, rotates and XORs, and so vectorises at every SIMD level.

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch};

use crate::{Generator, kernel};

/// The words that are made at once.
pub const TILE: usize = 256;

/// The elements that share one stream. Threads take whole pieces.
const PIECE: usize = 32 * TILE;

/// A fresh key from `generator`, or from the global one.
pub fn draw_key(generator: Option<&Generator>) -> u64 {
    generator.map_or_else(|| Generator::global().draw(), Generator::draw)
}

/// Gives `fill` each piece of `out`, with the position of its start and a stream of its own.
pub fn fill_pieces<T: Send>(
    out: &mut [T],
    key: u64,
    nanoseconds: usize,
    fill: impl Fn(usize, &mut [T], &mut Stream) + Sync,
) -> Result<()> {
    let cpu = kernel::cpu(nanoseconds)?;
    cpu.for_each(out.chunks_mut(PIECE).enumerate(), |(i, piece)| {
        fill(i * PIECE, piece, &mut Stream::new(key, i as u64, cpu.level()));
    })
}

/// One of a key's 2⁶⁴ independent sequences of bits.
pub struct Stream {
    key: u64,
    number: u64,
    pub level: Level,
    tiles: u32,
    words: [u32; TILE],
    unread: usize,
}

impl Stream {
    pub fn new(key: u64, number: u64, level: Level) -> Self {
        Self { key, number, level, tiles: 0, words: [0; TILE], unread: 0 }
    }

    /// The next words.
    #[inline(never)]
    pub fn tile(&mut self) -> &[u32; TILE] {
        let counter = [self.tiles, self.number as u32, (self.number >> 32) as u32];
        dispatch!(self.level, _simd => fill_tile(&mut self.words, self.key, counter));
        (self.tiles, self.unread) = (self.tiles.wrapping_add(1), 0);
        &self.words
    }

    /// The next 64 bits.
    #[inline]
    pub fn word(&mut self) -> u64 {
        if self.unread == 0 {
            self.tile();
            self.unread = TILE / 2;
        }
        self.unread -= 1;
        let [low, high] = self.words.as_chunks().0[self.unread];
        u64::from(high) << 32 | u64::from(low)
    }

    /// Uniform in [0, 1).
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.word() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// Exactly uniform below `count`, by Lemire's method. A `count` of 0 stands for 2⁶⁴.
    #[inline]
    pub fn below(&mut self, count: u64) -> u64 {
        if count == 0 {
            return self.word();
        }
        loop {
            let product = u128::from(self.word()) * u128::from(count);
            let fraction = product as u64;
            if fraction >= count || fraction >= count.wrapping_neg() % count {
                return (product >> 64) as u64;
            }
        }
    }
}

#[inline(always)]
fn fill_tile(words: &mut [u32; TILE], key: u64, [tile, low, high]: [u32; 3]) {
    const LANES: usize = TILE / 4;
    for lane in 0..LANES {
        let block = threefry(key, [lane as u32, tile, low, high]);
        for row in 0..4 {
            words[row * LANES + lane] = block[row];
        }
    }
}

#[inline(always)]
fn threefry(key: u64, counter: [u32; 4]) -> [u32; 4] {
    const TURNS: [[u32; 2]; 8] =
        [[10, 26], [11, 21], [13, 27], [23, 5], [6, 20], [17, 11], [25, 10], [18, 20]];
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, 0, 0, 0x1bd1_1bda ^ low ^ high];
    let mut x = counter;
    // Written out, as a loop that is left rolled keeps the lanes from vectorising.
    macro_rules! rounds {
        ($($round:literal)*) => {$(
            if $round % 4 == 0 {
                for i in 0..4 {
                    x[i] = x[i].wrapping_add(keys[($round / 4 + i) % 5]);
                }
                x[3] = x[3].wrapping_add($round / 4);
            }
            let partners = if $round % 2 == 0 { [1, 3] } else { [3, 1] };
            for pair in 0..2 {
                let (a, b) = (2 * pair, partners[pair]);
                x[a] = x[a].wrapping_add(x[b]);
                x[b] = x[b].rotate_left(TURNS[$round % 8][pair]) ^ x[a];
            }
        )*};
    }
    rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12);
    x
}

#[cfg(test)]
mod tests {
    #[test]
    fn threefry_gives_the_known_answer() {
        let answer = [0x531c_7e4f, 0x3949_1ee5, 0x2c85_5a92, 0x3d6a_bf9a];
        assert_eq!(super::threefry(0, [0; 4]), answer);
    }
}
