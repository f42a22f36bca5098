//! Dates and times in cells.

use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveDateTime, NaiveTime};

use crate::TimeUnit;

/// As [`seconds`], but quickly and only for `2024-12-31`, `2024-12-31 23:59:59` and
/// `2024-12-31T23:59:59Z`, which is what programs write.
#[inline(always)]
pub fn seconds_of_iso(text: &[u8]) -> Option<f64> {
    let pair = |tens: u8, ones: u8| {
        let [tens, ones] = [tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0')];
        (tens.max(ones) <= 9).then_some(u32::from(tens) * 10 + u32::from(ones))
    };
    let (&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2], clock) = text.split_first_chunk()? else {
        return None;
    };
    let year = (pair(c1, c2)? * 100 + pair(y1, y2)?) as i32;
    let date = NaiveDate::from_ymd_opt(year, pair(m1, m2)?, pair(d1, d2)?)?;
    let moment = match *clock {
        [] => date.and_time(NaiveTime::MIN),
        [b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2]
        | [b'T', h1, h2, b':', m1, m2, b':', s1, s2, b'Z'] => {
            date.and_hms_opt(pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?)?
        }
        _ => return None,
    };
    Some(moment.and_utc().timestamp() as f64)
}

/// The seconds since 1970 of a date, with or without a time, that starts with its year or names its
/// month. With no offset it is in UTC.
pub fn seconds(text: &str) -> Option<f64> {
    const CLOCKS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    let formats: &[&str] = match text.as_bytes() {
        [start @ .., _] if start.first_chunk().is_some_and(is_year) => {
            &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
        }
        bytes if bytes.array_windows().any(is_year) => {
            &["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
        }
        _ => return None,
    };
    let found = formats.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok());
    let (date, rest) = found.filter(|(date, _)| date.year() >= 100 || text.starts_with("00"))?;
    let (clock, zone) = match rest.strip_prefix(['T', ' ']).or_else(|| rest.strip_prefix(", ")) {
        None => (NaiveTime::MIN, rest),
        Some(rest) => {
            CLOCKS.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?
        }
    };
    let moment = match zone.trim_start() {
        "" | "Z" | "UTC" | "GMT" => NaiveDateTime::new(date, clock).and_utc(),
        _ if rest.is_empty() || rest == zone => return None,
        zone => DateTime::parse_from_str(&format!("{date} {clock} {zone}"), "%F %T%.f %#z")
            .ok()?
            .to_utc(),
    };
    Some(
        moment.timestamp() as f64
            + TimeUnit::Nanosecond.seconds(moment.timestamp_subsec_nanos().into()),
    )
}

fn is_year(digits: &[u8; 4]) -> bool {
    digits.iter().all(u8::is_ascii_digit)
}

/// Whether its first three letters are a month's.
pub fn starts_with_month(text: &str) -> bool {
    text.get(..3).is_some_and(|start| start.parse::<Month>().is_ok())
}

/// Whether `text` starts with a date whose parts could be in another order.
pub fn is_ambiguous(text: &str) -> bool {
    let date = text.split(' ').next().unwrap_or_default();
    if NaiveDate::parse_from_str(date, "%d-%b-%y").is_ok() {
        return true;
    }
    let lengths =
        date.split(['/', '.', '-']).map(|part| part.parse::<u16>().map_or(0, |_| part.len()));
    match Vec::from_iter(lengths)[..] {
        [1 | 2, 1 | 2, 4] => true,
        // With points, this is more likely a version.
        [1 | 2, 1 | 2, 2] => date.contains('/'),
        _ => false,
    }
}
