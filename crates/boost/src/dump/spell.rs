//! How dumps spell numbers, lists and names.

use std::fmt::{self, Display, Write};

/// The significant digits that tell any two `f32`s apart.
const ALL_DIGITS: usize = 9;

pub(super) fn number(value: f32) -> impl Display {
    rounded(value, ALL_DIGITS)
}

/// As C's `%g` with this many significant `digits`, which must be at least 2.
pub(super) fn rounded(value: f32, digits: usize) -> impl Display {
    fmt::from_fn(move |f| {
        let scientific = format!("{:.*e}", digits - 1, value.abs());
        f.write_str(if value.is_sign_negative() && !value.is_nan() { "-" } else { "" })?;
        let Some((mantissa, exponent)) = scientific.split_once('e') else {
            return f.write_str(&scientific.to_lowercase());
        };
        let exponent: i32 = exponent.parse().map_err(|_| fmt::Error)?;
        let (first, rest) = (&mantissa[..1], &mantissa[2..]);
        let fraction = |digits: &str, f: &mut fmt::Formatter| match digits.trim_end_matches('0') {
            "" => Ok(()),
            digits => write!(f, ".{digits}"),
        };
        if (0..digits as i32).contains(&exponent) {
            let (whole, rest) = rest.split_at(exponent as usize);
            write!(f, "{first}{whole}")?;
            fraction(rest, f)
        } else if (-4..0).contains(&exponent) {
            let zeros = repeated("0", (-1 - exponent) as usize);
            write!(f, "0.{zeros}{first}{}", rest.trim_end_matches('0'))
        } else {
            f.write_str(first)?;
            fraction(rest, f)?;
            write!(f, "e{exponent:+03}")
        }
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
        text.chars().try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '\u{8}' => f.write_str("\\b"),
            '\u{c}' => f.write_str("\\f"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            _ if character.is_control()
                || matches!(character, '\u{2028}' | '\u{2029}')
                || reserved.contains(&character) =>
            {
                write!(f, "\\u{:04x}", u32::from(character))
            }
            _ => f.write_char(character),
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::number;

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
        fn every_number_reads_back_exactly(value in any::<f32>()) {
            let read: f32 = number(value).to_string().parse().unwrap();
            prop_assert_eq!(read.to_bits(), value.to_bits());
        }
    }
}
