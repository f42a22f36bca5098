//! The source of random keys.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

/// A seed and a count of draws. Clones share both.
///
/// A random operation draws one key, and each of its elements depends on that key and its own
/// position alone, so results do not depend on threads.
#[derive(Clone, Debug)]
pub struct Generator(Arc<[AtomicU64; 2]>);

impl Generator {
    /// A generator of its own.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new([seed.into(), 0.into()]))
    }

    /// The generator of calls that name none. Until it is seeded, it differs in each process.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Generator> =
            LazyLock::new(|| Generator::new(RandomState::new().hash_one(())));
        &GLOBAL
    }

    /// Starts again from `seed`.
    pub fn seed(&self, seed: u64) {
        self.set_state([seed, 0]);
    }

    /// The latest seed.
    pub fn initial_seed(&self) -> u64 {
        self.state()[0]
    }

    /// All that decides later draws.
    pub fn state(&self) -> [u64; 2] {
        self.0.each_ref().map(|word| word.load(Relaxed))
    }

    /// Goes back to a [`state`](Self::state).
    pub fn set_state(&self, state: [u64; 2]) {
        self.0.iter().zip(state).for_each(|(word, value)| word.store(value, Relaxed));
    }

    /// A fresh key.
    pub fn draw(&self) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let count = self.0[1].fetch_add(1, Relaxed).wrapping_add(1);
        // The seed is scrambled first, so that nearby seeds give unrelated streams.
        scramble(scramble(self.initial_seed()).wrapping_add(count.wrapping_mul(GOLDEN_RATIO)))
    }
}

/// SplitMix64's output function.
fn scramble(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}
