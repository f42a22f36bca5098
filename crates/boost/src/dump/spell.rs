//! How dumps spell numbers, lists and names.

use std::fmt::{self, Display, Write};

/// The significant digits that tell any two `f32`s apart.
const ALL_DIGITS: usize = 9;

pub(super) fn number(value: f32) -> impl Display {
    rounded(value, ALL_DIGITS)
}

/// As C's `%g` with this many significant `digits`, which must be from 2 to 9.
pub(super) fn rounded(value: f32, digits: usize) -> impl Display {
    fmt::from_fn(move |f| {
        if value.is_sign_negative() && !value.is_nan() {
            f.write_char('-')?;
        }
        if value == 0.0 || !value.is_finite() {
            return f.write_str(if value == 0.0 {
                "0"
            } else if value.is_nan() {
                "nan"
            } else {
                "inf"
            });
        }
        let (mantissa, exponent) = decimal(value.abs(), digits);
        let mut buffer = itoa::Buffer::new();
        let mantissa = buffer.format(mantissa);
        if (-4..0).contains(&exponent) {
            f.write_str(&"0.000"[..(1 - exponent) as usize])?;
            return f.write_str(mantissa.trim_end_matches('0'));
        }
        let is_plain = (0..digits as i32).contains(&exponent);
        let (whole, fraction) = mantissa.split_at(if is_plain { exponent as usize + 1 } else { 1 });
        f.write_str(whole)?;
        let fraction = fraction.trim_end_matches('0');
        if !fraction.is_empty() {
            f.write_char('.')?;
            f.write_str(fraction)?;
        }
        if is_plain { Ok(()) } else { write!(f, "e{exponent:+03}") }
    })
}

/// The first `digits` digits of a positive number, correctly rounded, and the power of ten of the
/// first of them.
fn decimal(value: f32, digits: usize) -> (u32, i32) {
    let (wide, least) = (f64::from(value), 10_u32.pow(digits as u32 - 1));
    // 1233 / 4096 is about log₁₀ 2, so this is the power or one less.
    let guess = (((wide.to_bits() >> 52) as i32 - 1023) * 1233) >> 12;
    for exponent in [guess, guess + 1] {
        // Its error is far too small to matter, unless it is close to a tie.
        let scaled = wide * 10_f64.powi(digits as i32 - 1 - exponent);
        let nearest = (scaled + 0.5) as u64;
        if (scaled - nearest as f64).abs() > 0.4999 {
            break;
        }
        if nearest < 10 * u64::from(least) && nearest >= least.into() {
            return (nearest as u32, exponent);
        }
    }
    decimal_by_text(value, digits)
}

fn decimal_by_text(value: f32, digits: usize) -> (u32, i32) {
    let text = format!("{:.*e}", digits - 1, value).replace('.', "");
    let (mantissa, exponent) = text.split_once('e').expect("a finite number has an exponent");
    mantissa.parse().ok().zip(exponent.parse().ok()).expect("both are integers")
}

/// Category codes. A model from XGBoost may list millions, which `fmt` is slow to.
pub(super) fn listed<'a>(codes: &'a [u32], separator: &'a str) -> impl Display {
    fmt::from_fn(move |f| {
        let (mut text, mut buffer) = (String::with_capacity(8 * codes.len()), itoa::Buffer::new());
        for &code in codes {
            separator
                .chars()
                .chain(buffer.format(code).bytes().map(char::from))
                .for_each(|one| text.push(one));
        }
        f.write_str(text.get(separator.len()..).unwrap_or_default())
    })
}

/// A leaf's values in text and graphs, where XGBoost shows only the first two and the last.
pub(super) fn abridged(values: &[f32]) -> impl Display {
    fmt::from_fn(move |f| match *values {
        [value] => number(value).fmt(f),
        [first, second, _, .., last] => {
            write!(f, "[{}, {}, ..., {}]", number(first), number(second), number(last))
        }
        _ => write!(f, "[{}]", joined(values.iter().copied().map(number), ", ")),
    })
}

pub(super) fn joined<I>(items: I, separator: &str) -> impl Display
where
    I: IntoIterator<Item: Display> + Clone,
{
    fmt::from_fn(move |f| {
        items.clone().into_iter().enumerate().try_for_each(|(index, item)| {
            write!(f, "{}{item}", if index == 0 { "" } else { separator })
        })
    })
}

pub(super) fn repeated(text: &str, count: usize) -> impl Display {
    fmt::from_fn(move |f| (0..count).try_for_each(|_| f.write_str(text)))
}

/// `text` with JSON's escapes, which keep it on one line and inside any quotes. The format's
/// `reserved` characters are escaped too.
pub(super) fn escaped(text: &str, reserved: &[char]) -> impl Display {
    fmt::from_fn(move |f| {
        if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return f.write_str(text);
        }
        text.chars().try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '\u{8}' => f.write_str("\\b"),
            '\u{c}' => f.write_str("\\f"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            _ if is_unprintable(character) || reserved.contains(&character) => {
                write!(f, "\\u{:04x}", u32::from(character))
            }
            _ => f.write_char(character),
        })
    })
}

pub(super) fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{decimal, decimal_by_text, number};

    #[test]
    fn numbers_are_spelt_as_c_spells_them() {
        for (value, text) in [
            (0.0, "0"),
            (-0.0, "-0"),
            (100.0, "100"),
            (0.1, "0.100000001"),
            (-0.000_122_070_31, "-0.000122070312"),
            (1e-4, "9.99999975e-05"),
            (999_999_936.0, "999999936"),
            (1e9, "1e+09"),
            (f32::NEG_INFINITY, "-inf"),
            (f32::NAN, "nan"),
        ] {
            assert_eq!(number(value).to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn digits_are_those_of_exact_arithmetic(bits in 1..0x7F80_0000_u32, dropped in 0..24_u32, digits in 2..=9_usize) {
            // Short mantissas make ties.
            let value = f32::from_bits((bits >> dropped << dropped).max(1));
            prop_assert_eq!(decimal(value, digits), decimal_by_text(value, digits));
        }

        #[test]
        fn every_number_reads_back_exactly(value in any::<f32>()) {
            let read: f32 = number(value).to_string().parse().unwrap();
            prop_assert_eq!(read.to_bits(), value.to_bits());
        }
    }
}
