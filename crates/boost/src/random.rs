//! Random numbers that are a function of what they decide, so no thread or order can change them.

use tensorwood_base::random::split_mix;

/// A stream of independent values, addressed by index.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Stream(u64);

impl Stream {
    pub fn new(seed: u64) -> Self {
        Self(seed).fork(0)
    }

    /// The value at `index`.
    #[inline]
    pub fn at(self, index: u64) -> u64 {
        split_mix(self.0, index)
    }

    /// A stream of its own for the decisions that belong to `index`.
    pub fn fork(self, index: u64) -> Self {
        Self(self.at(index))
    }

    /// The value at `index`, from 0 to below 1.
    pub fn fraction(self, index: u64) -> f64 {
        (self.at(index) >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// The value at `index`, scaled to lie below `bound`.
    pub fn below(self, index: u64, bound: usize) -> usize {
        ((u128::from(self.at(index)) * bound as u128) >> 64) as usize
    }
}
