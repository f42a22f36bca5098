//! SplitMix64, whose values can be had in any order.

/// Its value number `index`, from `seed`.
///
/// ```
/// assert_eq!(tensorwood_base::random::split_mix(0, 0), 0xE220_A839_7B1D_CDAF);
/// ```
#[inline]
pub fn split_mix(seed: u64, index: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    scramble(seed.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_RATIO)))
}

/// Its output function, which sends nearby numbers far apart.
#[inline]
pub fn scramble(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}
