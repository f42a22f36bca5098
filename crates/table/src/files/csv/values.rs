//! A column that is read as numbers, truth values or times.

use tensorwood_base::Result;

use super::cell::Cell;
use crate::files::history::Tally;
use crate::{Column, Matrix};

/// From here on, an `f64` may lack some digits of a whole number.
pub const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// What one block of a column has held.
#[derive(Clone, Default)]
pub struct Seen {
    pub numbers: bool,
    pub bools: bool,
    pub times: bool,
    pub words: bool,
    /// The whole numbers that are [`INEXACT`], in order.
    pub long: Vec<i128>,
}

impl Seen {
    /// The value that stands for `cell`.
    #[inline]
    pub fn note(&mut self, cell: Cell) -> f64 {
        let (value, sort) = match cell {
            Cell::Missing => return f64::NAN,
            Cell::Number(value) => (value, &mut self.numbers),
            Cell::Bool(value) => (value.into(), &mut self.bools),
            Cell::Time(seconds) => (seconds, &mut self.times),
            Cell::AmbiguousNumber | Cell::AmbiguousDate | Cell::Word => (f64::NAN, &mut self.words),
        };
        *sort = true;
        value
    }
}

/// `None` if the values of these `blocks` do not belong in one column.
pub fn join(blocks: &[(Matrix<'static>, &Seen)]) -> Result<Option<(Column<'static>, Tally)>> {
    let any = |sort: fn(&Seen) -> bool| blocks.iter().any(|(_, seen)| sort(seen));
    let (numbers, bools, times) = (any(|s| s.numbers), any(|s| s.bools), any(|s| s.times));
    if any(|seen| seen.words) || times && (numbers || bools) {
        return Ok(None);
    }
    let chunks = blocks.iter().map(|(values, _)| Column::new(values.clone()));
    let mut column = Column::concat(chunks.collect())?;
    let gaps = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value.is_nan()));
    if bools && !numbers {
        let flags = |(values, _): &(Matrix, _)| {
            let values: &[f64] = values.as_slice().expect("a block's values are packed");
            let flags = Vec::from_iter(values.iter().map(|&value| value == 1.0));
            match values.iter().fold(false, |any, value| any | value.is_nan()) {
                true => Column::masked(flags, gaps(values)),
                false => Ok(Column::new(flags)),
            }
        };
        column = Column::concat(blocks.iter().map(flags).collect::<Result<_>>()?)?;
    } else if any(|seen| !seen.long.is_empty()) {
        let values = column.to_f64();
        let long = blocks.iter().flat_map(|(_, seen)| seen.long.iter().copied());
        let exact = integers::<i64>(&values, long.clone()).map(Matrix::from);
        if let Some(exact) = exact.or_else(|| integers::<u64>(&values, long).map(Matrix::from)) {
            column = Column::masked(exact, gaps(&values))?;
        }
    }
    let rows_if = |condition| if condition { column.rows() } else { 0 };
    let tally = Tally { numbers: rows_if(numbers || bools), times: rows_if(times), words: 0 };
    Ok(Some((column, tally)))
}

/// Ids keep every digit, if all the `values` are whole and fit a `T`.
fn integers<T: TryFrom<i128>>(
    values: &[f64],
    mut long: impl Iterator<Item = i128>,
) -> Option<Vec<T>> {
    let exact = |&value: &f64| match value {
        _ if value.abs() >= INEXACT => long.next(),
        _ => (value.is_nan() || value.fract() == 0.0).then_some(value as i128),
    };
    values.iter().map(exact).map(|whole| T::try_from(whole?).ok()).collect()
}
