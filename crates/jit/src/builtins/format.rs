//! Python's `format`, for the fields of f-strings.

use tensorwood_base::Result;

use super::value_error;
use crate::Datum;

/// The most that a width or a precision may be.
const WIDEST: usize = 10_000;

/// `[[fill]align][sign][0][width][,][.precision][kind]`.
struct Spec {
    fill: char,
    align: Option<char>,
    sign: Option<char>,
    width: usize,
    separator: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

pub(super) fn format(value: &Datum, spec: &str) -> Result<String> {
    let value = &match value {
        Datum::Tensor(tensor) if tensor.ndim() == 0 => tensor.item()?.into(),
        _ => value.clone(),
    };
    if spec.is_empty() {
        return Ok(value.to_string());
    }
    Spec::parse(spec)
        .and_then(|spec| spec.apply(value))
        .ok_or_else(|| value_error(format!("cannot format a {} as {spec:?}", value.ty())))
}

impl Spec {
    fn parse(mut text: &str) -> Option<Self> {
        fn mark(text: &mut &str, marks: &str) -> Option<char> {
            let first = text.chars().next().filter(|&first| marks.contains(first))?;
            *text = &text[1..];
            Some(first)
        }
        fn number(text: &mut &str) -> Option<usize> {
            let digits;
            (digits, *text) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            if digits.is_empty() { Some(0) } else { digits.parse().ok().filter(|&n| n <= WIDEST) }
        }

        let text = &mut text;
        let fill =
            text.chars().next().filter(|_| text.chars().nth(1).is_some_and(|c| "<>^=".contains(c)));
        *text = &text[fill.map_or(0, char::len_utf8)..];
        let (align, sign, zero) = (mark(text, "<>^="), mark(text, "+- "), mark(text, "0"));
        let (width, separator) = (number(text)?, mark(text, ",_"));
        let precision = if mark(text, ".").is_some() { Some(number(text)?) } else { None };
        let kind = mark(text, "sdboxXeEfFgG%");
        let (fill, align) = (fill.or(zero).unwrap_or(' '), align.or(zero.map(|_| '=')));
        text.is_empty().then_some(Self { fill, align, sign, width, separator, precision, kind })
    }

    fn apply(&self, value: &Datum) -> Option<String> {
        let (is_negative, digits) = match (value, self.kind) {
            (Datum::Str(text), None | Some('s')) => {
                let text: String =
                    text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                return Some(self.pad("", &text, self.align.filter(|&c| c != '=').unwrap_or('<')));
            }
            (Datum::Int(_) | Datum::Bool(_), None | Some('d' | 'b' | 'o' | 'x' | 'X')) => {
                let number = value.get::<i64>().ok().filter(|_| self.precision.is_none())?;
                (number < 0, self.integer(number.unsigned_abs()))
            }
            _ => {
                let number = value.get::<f64>().ok()?;
                (number.is_sign_negative() && !number.is_nan(), self.float(number.abs())?)
            }
        };
        let sign = if is_negative { Some('-') } else { self.sign.filter(|&sign| sign != '-') };
        let mut digits =
            if self.kind.is_some_and(char::is_uppercase) { digits.to_uppercase() } else { digits };
        if let Some(separator) = self.separator {
            let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
            (1..whole).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, separator));
        }
        Some(self.pad(&String::from_iter(sign), &digits, self.align.unwrap_or('>')))
    }

    fn integer(&self, number: u64) -> String {
        match self.kind {
            Some('b') => format!("{number:b}"),
            Some('o') => format!("{number:o}"),
            Some('x' | 'X') => format!("{number:x}"),
            _ => number.to_string(),
        }
    }

    fn float(&self, number: f64) -> Option<String> {
        let places = self.precision.unwrap_or(6);
        Some(match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some('%') => format!("{:.places$}%", number * 100.0).to_lowercase(),
            Some('e' | 'f' | 'g') | None if !number.is_finite() => {
                number.to_string().to_lowercase()
            }
            Some('f') => format!("{number:.places$}"),
            Some('e') => {
                let (digits, power) = scientific(number, places)?;
                format!("{digits}e{power:+03}")
            }
            Some('g') => general(number, places.max(1), false)?,
            None if self.precision.is_some() => general(number, places.max(1), true)?,
            None => Datum::Float(number).to_string(),
            _ => return None,
        })
    }

    fn pad(&self, sign: &str, body: &str, align: char) -> String {
        let spare = self.width.saturating_sub(sign.len() + body.chars().count());
        let fill = |count: usize| String::from(self.fill).repeat(count);
        match align {
            '<' => format!("{sign}{body}{}", fill(spare)),
            '^' => format!("{}{sign}{body}{}", fill(spare / 2), fill(spare - spare / 2)),
            '=' => format!("{sign}{}{body}", fill(spare)),
            _ => format!("{}{sign}{body}", fill(spare)),
        }
    }
}

fn scientific(number: f64, places: usize) -> Option<(String, i64)> {
    let text = format!("{number:.places$e}");
    let (digits, power) = text.split_once('e')?;
    Some((digits.to_owned(), power.parse().ok()?))
}

/// So many significant `digits`, without trailing zeros, except one that `keeps_point`.
fn general(number: f64, digits: usize, keeps_point: bool) -> Option<String> {
    let trim = |text: String| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text,
    };
    let (mantissa, power) = scientific(number, digits - 1)?;
    if !(-4..digits as i64 - i64::from(keeps_point)).contains(&power) {
        return Some(format!("{}e{power:+03}", trim(mantissa)));
    }
    let text = trim(format!("{number:.*}", (digits as i64 - 1 - power) as usize));
    Some(if keeps_point && !text.contains('.') { text + ".0" } else { text })
}
