//! FarmHash's Fingerprint64, which is fixed for ever, and which TensorFlow's buckets come from.
//!
//! The `farmhash` crate gives other values for some lengths, such as 128.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xC3A5_C85C_97CB_3127);
const K1: Word = Wrapping(0xB492_B66F_BE98_F273);
const K2: Word = Wrapping(0x9AE1_6A3B_2F90_404F);

/// The little-endian number in the `N` bytes from `at`.
fn load<const N: usize>(bytes: &[u8], at: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    Wrapping(u64::from_le_bytes(word))
}

fn turn(x: Word, bits: u32) -> Word {
    Wrapping(x.0.rotate_right(bits))
}

fn fold(x: Word) -> Word {
    x ^ (x >> 47)
}

fn blend(u: Word, v: Word, factor: Word) -> Word {
    fold((v ^ fold((u ^ v) * factor)) * factor) * factor
}

pub fn fingerprint(bytes: &[u8]) -> u64 {
    let (len, word) = (bytes.len(), |at| load::<8>(bytes, at));
    let size = Wrapping(len as u64);
    let factor = K2 + size + size;
    let stir = |[a, b, c, d]: [Word; 4], extra: Word| {
        let sum = turn(a + b, 43) + turn(c, 30) + d;
        (sum, blend(sum, a + turn(b + extra, 18) + c, factor))
    };
    let ends =
        |first: Word| stir([first, word(8), word(len - 8) * factor, word(len - 16) * K2], K2);
    let hash = match len {
        0 => K2,
        1..4 => {
            let [first, middle, last] = [0, len / 2, len - 1].map(|at| load::<1>(bytes, at));
            fold(((first + (middle << 8)) * K2) ^ ((size + (last << 2)) * K0)) * K2
        }
        4..8 => blend(size + (load::<4>(bytes, 0) << 3), load::<4>(bytes, len - 4), factor),
        8..=16 => {
            let (a, b) = (word(0) + K2, word(len - 8));
            blend(turn(b, 37) * factor + a, (turn(a, 25) + b) * factor, factor)
        }
        17..=32 => ends(word(0) * K1).1,
        33..=64 => {
            let first = word(0) * K2;
            let (y, z) = ends(first);
            let (g, h) = ((y + word(len - 32)) * factor, (z + word(len - 24)) * factor);
            stir([word(16) * factor, word(24), g, h], first).1
        }
        _ => long(bytes),
    };
    hash.0
}

/// What is carried from one block of 64 bytes to the next.
#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let word = |at: usize| load::<8>(block, 8 * at);
        let half = |at: usize, a: Word, b: Word| {
            let first = a + word(at);
            let sum = first + word(at + 1) + word(at + 2);
            [sum + word(at + 3), turn(b + first + word(at + 3), 21) + turn(sum, 44) + first]
        };
        let Self { x, y, z, v, w } = *self;
        let x = (turn(x + y + v[0] + word(1), 37) * factor) ^ (w[1] * weight);
        let y = turn(y + v[1] + word(6), 42) * factor + v[0] * weight + word(5);
        let z = turn(z + w[0], 33) * factor;
        let (v, w) = (half(0, v[1] * factor, x + w[0]), half(4, z + w[1], y + word(2)));
        *self = Self { x: z, y, z: x, v, w };
    }
}

fn long(bytes: &[u8]) -> Word {
    let (seed, salt, last) = (Wrapping(81), Wrapping(113), bytes.len() - 1);
    let y = seed * K1 + salt;
    let (x, z) = (seed * K2 + load::<8>(bytes, 0), fold(y * K2 + salt) * K2);
    let mut state = State { x, y, z, ..State::default() };
    bytes[..last].chunks_exact(64).for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xFF)) << 1);
    state.w[0] += last as u64 % 64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[last - 63..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    blend(blend(v[0], w[0], factor) + fold(y) * K0 + z, blend(v[1], w[1], factor) + x, factor)
}
