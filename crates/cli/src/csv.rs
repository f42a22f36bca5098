//! Results as CSV.

use std::borrow::Cow;

use tensorwood::{Cpu, Result, blocks};

use crate::output::Sink;

/// About how many values one thread prints at a time, and how many such blocks it gets before
/// they are written.
const BLOCK_VALUES: usize = 1 << 14;
const BLOCKS_PER_THREAD: usize = 8;

/// Spreadsheets in East Asia take the full-width forms too.
const FORMULA_STARTS: [char; 8] =
    ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];

/// `text` as one cell that a spreadsheet will not run as a formula.
pub fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(FORMULA_STARTS)
        && text.chars().nth(1).is_some()
        && !text.parse::<f64>().is_ok_and(f64::is_finite);
    let text: Cow<str> = if is_formula { format!("'{text}").into() } else { text.into() };
    // Some spreadsheets split at semicolons and tabs too, and readers drop a first byte-order mark.
    let is_plain = !text.is_empty()
        && text.trim() == text
        && !text.contains([',', ';', '\t', '"', '\r', '\n', '\u{feff}']);
    if is_plain { text.into_owned() } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}

/// The line that names the columns.
pub fn header(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    Vec::from_iter(names.into_iter().map(|name| cell(name.as_ref()))).join(",") + "\n"
}

/// Lines that are being written, each of at least one cell.
#[derive(Clone, Default)]
pub struct CsvText(pub String);

impl CsvText {
    /// Adds what needs no quotes, or has been made a [`cell`].
    pub fn push(&mut self, cell: &str) {
        self.0.push_str(cell);
        self.0.push(',');
    }

    /// Adds the fewest digits that give each of `values` back.
    pub fn push_floats(&mut self, values: &[impl zmij::Float + Copy]) {
        let mut digits = zmij::Buffer::new();
        values.iter().for_each(|&value| self.push(digits.format(value)));
    }

    pub fn end_line(&mut self) {
        self.0.pop();
        self.0.push('\n');
    }
}

/// Writes `rows` lines of about `width` cells, which `fill` adds on all threads.
pub fn write_rows(
    out: &mut Sink,
    cpu: Cpu,
    [rows, width]: [usize; 2],
    fill: impl Fn(usize, &mut CsvText) + Sync,
) -> Result<()> {
    let step = BLOCK_VALUES.div_ceil(width.max(1));
    let blocks = Vec::from_iter(blocks(0..rows, step));
    let mut texts = vec![CsvText::default(); cpu.threads() * BLOCKS_PER_THREAD];
    for blocks in blocks.chunks(texts.len()) {
        cpu.for_each(blocks.iter().zip(&mut texts), |(rows, text)| {
            // Neighbours in `texts` share a cache line.
            let mut own = std::mem::take(text);
            own.0.clear();
            for row in rows.clone() {
                fill(row, &mut own);
                own.end_line();
            }
            *text = own;
        })?;
        texts[..blocks.len()].iter().try_for_each(|text| out.put(&text.0))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        for (text, cell) in [
            ("Adelie", "Adelie"),
            ("-1", "-1"),
            ("+", "+"),
            ("a,\"b\"", "\"a,\"\"b\"\"\""),
            ("=1+1", "'=1+1"),
            ("\t@SUM(A1)", "\"'\t@SUM(A1)\""),
            ("a;=1+1", "\"a;=1+1\""),
        ] {
            assert_eq!(super::cell(text), cell);
        }
    }
}
