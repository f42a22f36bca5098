//! Plain decimal numbers, read many at a time. The arithmetic has no branch, so the compiler puts a
//! number in each lane of a vector.

use std::ops::Range;

/// The most numbers in a batch.
pub const BATCH: usize = 128;

/// A number is read from at most this many words of eight bytes.
const WORDS: usize = 3;

/// A 1 in each byte.
const EACH: u64 = u64::from_le_bytes([1; 8]);

/// The powers of ten that an `f64` holds exactly, and then NaN.
const TENS: [f64; 24] = {
    let (mut powers, mut at) = ([1.0; 24], 1);
    while at < 23 {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers[at] = f64::NAN;
    powers
};

/// A batch of cells. It keeps its memory from one to the next.
pub struct Decimals {
    /// The bytes that come before the end of each cell's digits, the last eight first.
    words: [[u64; BATCH]; WORDS],
    /// How many of those are its digits and its mark.
    lengths: [u32; BATCH],
    is_negative: [bool; BATCH],
    exponents: [i8; BATCH],
}

impl Default for Decimals {
    fn default() -> Self {
        let (words, lengths) = ([[0; BATCH]; WORDS], [0; BATCH]);
        Self { words, lengths, is_negative: [false; BATCH], exponents: [0; BATCH] }
    }
}

impl Decimals {
    /// Fills `out`, which is no longer than a batch, with the numbers in the `spans` of `text`. They
    /// have the very bits that `str::parse` gives. NaN leaves a cell to a slower reader: it may be no
    /// number, or only an unusual one. Returns how many cells are empty.
    #[inline(always)]
    pub fn parse(
        &mut self,
        text: &[u8],
        spans: impl Iterator<Item = Range<usize>>,
        mark: u8,
        out: &mut [f64],
    ) -> usize {
        let (mut longest, mut empty) = (0, 0);
        self.exponents.fill(0);
        for (at, Range { start, mut end }) in (0..BATCH).zip(spans) {
            empty += usize::from(start == end);
            if text.get(end.wrapping_sub(4)).is_some_and(|byte| byte | 0x20 == b'e') {
                (self.exponents[at], end) = exponent(&text[..end]);
            }
            // The text's first few cells have too little before them.
            let (Some(window), Some(first)) =
                (text[..end].last_chunk::<{ 8 * WORDS }>(), text.get(start))
            else {
                self.lengths[at] = 0;
                continue;
            };
            for (words, bytes) in self.words.iter_mut().zip(window.as_chunks().0.iter().rev()) {
                words[at] = u64::from_le_bytes(*bytes);
            }
            let length = end.saturating_sub(start + usize::from(*first == b'-')) as u32;
            (self.lengths[at], self.is_negative[at]) = (length, *first == b'-');
            longest = longest.max(length);
        }
        match longest {
            ..=8 => self.convert::<1>(mark, out),
            9..=16 => self.convert::<2>(mark, out),
            _ => self.convert::<WORDS>(mark, out),
        }
        empty
    }

    #[inline(always)]
    fn convert<const COUNT: usize>(&self, mark: u8, out: &mut [f64]) {
        for at in 0..out.len().min(BATCH) {
            let length = u64::from(self.lengths[at]);
            let (mut whole, mut unit, mut places, mut marks) = (0u64, 1, 0, 0);
            let mut is_plain = length <= 8 * COUNT as u64;
            for word in 0..COUNT {
                let part =
                    Part::of(self.words[word][at], length.saturating_sub(8 * word as u64), mark);
                // The third word may take the number past 64 bits.
                let most = if marks == 0 { 1800 } else { 18_000 };
                is_plain &= part.is_plain & (word < 2 || part.value < most);
                whole = whole.wrapping_add(part.value.wrapping_mul(unit));
                unit = unit.wrapping_mul(if part.has_mark { 10_000_000 } else { 100_000_000 });
                places += if part.has_mark { 8 * word as u64 + part.places } else { 0 };
                marks += u64::from(part.has_mark);
            }
            is_plain &= (marks <= 1) & (length > marks);
            let places = places.wrapping_sub(self.exponents[at] as u64);
            let divisor = TENS[places.min(TENS.len() as u64 - 1) as usize];
            // With fewer words, either the divisor is 1 or the digits are exact, bar an exponent.
            let is_exact = (whole <= 1 << f64::MANTISSA_DIGITS) | (places == 0);
            let size = match COUNT {
                WORDS => long_quotient(whole, divisor),
                _ => whole as f64 / divisor,
            };
            is_plain &= is_exact | (COUNT == WORDS);
            let value = f64::from_bits(size.to_bits() | u64::from(self.is_negative[at]) << 63);
            out[at] = if is_plain { value } else { f64::NAN };
        }
    }
}

/// The exponent that `text` may end with, as in `e-05`, and where the rest ends.
#[inline(never)]
fn exponent(text: &[u8]) -> (i8, usize) {
    let [.., sign @ (b'+' | b'-'), tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = *text else {
        return (0, text.len());
    };
    let size = ((tens - b'0') * 10 + (ones - b'0')) as i8;
    (if sign == b'-' { -size } else { size }, text.len() - 4)
}

/// Up to eight bytes of a number.
struct Part {
    /// Whether they are all digits, but for at most one mark.
    is_plain: bool,
    value: u64,
    has_mark: bool,
    /// The digits after the mark.
    places: u64,
}

impl Part {
    /// That of the last `length` of these `bytes`.
    #[inline(always)]
    fn of(bytes: u64, length: u64, mark: u8) -> Self {
        let others = if length < 8 { u64::MAX >> (8 * (length % 8)) } else { 0 };
        let digits = (bytes ^ (EACH * u64::from(b'0'))) & !others;
        let flags = non_digits(digits);
        // All ones in the byte that is no digit, and in those before it.
        let odd = (flags << 8).wrapping_sub(flags);
        let before = if flags == 0 { 0 } else { flags - 1 };
        let is_mark = (bytes ^ (EACH * u64::from(mark))) & odd == 0;
        Self {
            is_plain: is_mark & (flags & before == 0),
            value: value_of(digits & !(before | odd) | (digits & before) << 8),
            has_mark: flags != 0,
            places: u64::from(flags.leading_zeros() / 8),
        }
    }
}

/// A 1 in each byte that is above 9, and perhaps in the next.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    ((digits.wrapping_add(EACH * (0x80 - 10)) | digits) >> 7) & EACH
}

/// The number whose digits are these bytes. Each product adds the halves of a lane in its upper
/// half, the first times a power of ten.
#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// `whole` over `divisor`, or NaN if that is too near a tie to be sure of its rounding.
#[inline(always)]
fn long_quotient(whole: u64, divisor: f64) -> f64 {
    const LOW_BITS: u64 = (1 << 11) - 1;
    let low = if whole >> f64::MANTISSA_DIGITS == 0 { 0 } else { whole & LOW_BITS };
    let high = (whole - low) as f64;
    let rough = high / divisor;
    // The remainder of the high bits is exact, so `rest` is off by a few roundings of itself alone.
    let rest = ((-rough).mul_add(divisor, high) + low as f64) / divisor;
    let [least, most] = [rough + rest * (1.0 - 1e-14), rough + rest * (1.0 + 1e-14)];
    if least == most { least } else { f64::NAN }
}

/// The number that `span` of `text` holds, if it is nothing but one to eight digits.
#[inline(always)]
pub fn whole(text: &[u8], span: Range<usize>) -> Option<u32> {
    let bytes = u64::from_le_bytes(*text.get(span.start..)?.first_chunk()?);
    let spare = 8usize.checked_sub(span.len()).filter(|&spare| spare < 8)?;
    let digits = (bytes ^ (EACH * u64::from(b'0'))) << (8 * spare);
    (non_digits(digits) == 0).then(|| value_of(digits) as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// The bits of `cell`, which must be the same in a batch whose other number is longer.
    fn parse(cell: &str) -> Option<u64> {
        let text = format!("{},1e-05,{cell},5", "1".repeat(24));
        let [alone, beside] = [0..0, 0..24].map(|other| {
            let (spans, mut out) = ([31..31 + cell.len(), other], [0.0; 2]);
            super::Decimals::default().parse(text.as_bytes(), spans.into_iter(), b'.', &mut out);
            (!out[0].is_nan()).then_some(out[0].to_bits())
        });
        assert!(alone.zip(beside).is_none_or(|(alone, beside)| alone == beside), "{cell}");
        alone
    }

    #[test]
    fn usual_numbers_are_read_and_the_rest_are_left() {
        for cell in ["0", "-0.0", "7", "-12.5", ".5", "5.", "0.00012345678901234567", "1.5e-05"] {
            assert_eq!(parse(cell), Some(cell.parse::<f64>().unwrap().to_bits()), "{cell}");
        }
        let tie = "9007199254740993.0";
        for cell in ["", "-", ".", "1.2.3", "1.23456789.1", "1-2", "1,5", "é", "e+00", "1e+05", tie]
        {
            assert_eq!(parse(cell), None, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..<_>::default()
        })]

        #[test]
        fn every_answer_is_the_standard_librarys(
            whole: u128, shift in 52..128, zeros in 0..6usize, mark in 0..26usize, exponent in -12..12, sign: bool,
        ) {
            let mut cell = format!("{}{}", "0".repeat(zeros), whole >> shift);
            if mark <= cell.len() {
                cell.insert(mark, '.');
            }
            let exponent = if exponent % 2 == 0 { String::new() } else { format!("e{exponent:+03}") };
            let cell = format!("{}{cell}{exponent}", if sign { "-" } else { "" });
            let expected = cell.parse::<f64>().unwrap().to_bits();
            prop_assert!(parse(&cell).is_none_or(|bits| bits == expected), "{}", cell);
        }
    }
}
