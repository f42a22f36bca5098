//! Random numbers that are a function of what they decide, so no thread or order can change them.

/// A stream of independent values, addressed by index.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Stream(u64);

impl Stream {
    pub fn new(seed: u64) -> Self {
        Self(seed).fork(0)
    }

    /// The value at `index`: SplitMix64's output at that step.
    #[inline]
    pub fn at(self, index: u64) -> u64 {
        let x = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        x ^ (x >> 31)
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
