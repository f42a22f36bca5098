//! Dates and times in cells.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::TimeUnit;

/// As [`seconds`], but quickly and only for `2024-12-31`, `2024-12-31 23:59:59` and
/// `2024-12-31T23:59:59Z`, which is what programs write.
#[inline]
pub fn seconds_of_iso(text: &str) -> Option<f64> {
    let number = |digits: &[u8]| {
        let add =
            |sum, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0'));
        digits.iter().try_fold(0, add)
    };
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], clock) =
        text.as_bytes().split_first_chunk()?
    else {
        return None;
    };
    let date = NaiveDate::from_ymd_opt(
        number(&date[..4])? as i32,
        number(&date[5..7])?,
        number(&date[8..])?,
    )?;
    let moment = match *clock {
        [] => date.and_time(NaiveTime::MIN),
        [b'T' | b' ', _, _, b':', _, _, b':', _, _]
        | [b'T', _, _, b':', _, _, b':', _, _, b'Z'] => {
            date.and_hms_opt(number(&clock[1..3])?, number(&clock[4..6])?, number(&clock[7..9])?)?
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
