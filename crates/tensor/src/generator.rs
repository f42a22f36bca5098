//! The source of random keys.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use tensorwood_base::random::{scramble, split_mix};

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
        // The seed is scrambled first, so that nearby seeds give unrelated streams.
        split_mix(scramble(self.initial_seed()), self.0[1].fetch_add(1, Relaxed))
    }
}
