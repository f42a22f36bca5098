//! Dates and times in cells.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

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
    const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
    const YEAR_LAST: [&str; 3] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y"];
    let is_year = |digits: Option<&[u8; 4]>| {
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    let formats = match text.as_bytes() {
        bytes if is_year(bytes.first_chunk()) => YEAR_FIRST,
        bytes if is_year(bytes.last_chunk()) => YEAR_LAST,
        _ => return None,
    };
    let (date, rest) =
        formats.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    let (clock, zone) = match rest.strip_prefix(['T', ' ']) {
        None => (NaiveTime::MIN, rest),
        Some(rest) => ["%H:%M:%S%.f", "%H:%M"]
            .iter()
            .find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?,
    };
    let moment = match zone.trim_start() {
        "" | "Z" | "UTC" => NaiveDateTime::new(date, clock).and_utc(),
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

/// Whether `text` starts with a date that puts the day or the month first.
pub fn is_ambiguous(text: &str) -> bool {
    let date = text.split(' ').next().unwrap_or_default();
    let lengths =
        date.split(['/', '.', '-']).map(|part| part.parse::<u16>().map_or(0, |_| part.len()));
    match Vec::from_iter(lengths)[..] {
        [1 | 2, 1 | 2, 4] => true,
        // With points, this is more likely a version.
        [1 | 2, 1 | 2, 2] => date.contains('/'),
        _ => false,
    }
}
