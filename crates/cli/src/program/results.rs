//! What a program returns, as the columns of a table.

use std::iter::zip;

use tensorwood::tensor::{DType, Tensor};
use tensorwood::{Result, ensure};

use crate::csv::{self, CsvText};

pub struct Results {
    /// The name of each cell of a row.
    pub names: Vec<String>,
    /// Each result's values, and how many of them a row has.
    parts: Vec<(Values, usize)>,
}

enum Values {
    Singles(Vec<f32>),
    Doubles(Vec<f64>),
    Cells(Vec<String>),
}

impl Results {
    /// Those of so many `rows`, of which there is at least one.
    pub fn new(outputs: &[(String, Tensor)], rows: usize) -> Result<Self> {
        let (mut names, mut parts) = (Vec::new(), Vec::new());
        for (name, tensor) in outputs {
            let name = match name.strip_prefix("output").unwrap_or(name).trim_start_matches('.') {
                "" => "prediction".to_owned(),
                number if number.starts_with(|first: char| first.is_ascii_digit()) => {
                    format!("prediction_{number}")
                }
                name => name.to_owned(),
            };
            ensure!(
                rows == 1 || tensor.shape().first() == Some(&rows),
                "`{name}` has shape {:?}, and so no value for each of the {rows} rows",
                tensor.shape()
            );
            let width = tensor.numel() / rows;
            names.extend(
                (0..width).map(|at| if width == 1 { name.clone() } else { format!("{name}_{at}") }),
            );
            parts.push((Values::of(tensor)?, width));
        }
        ensure!(!names.is_empty(), "the program returns nothing to print");
        Ok(Self { names, parts })
    }

    pub fn print(&self, row: usize, line: &mut CsvText) {
        for (values, width) in &self.parts {
            let span = row * width..(row + 1) * width;
            match values {
                Values::Singles(values) => line.push_floats(&values[span]),
                Values::Doubles(values) => line.push_floats(&values[span]),
                Values::Cells(cells) => cells[span].iter().for_each(|cell| line.push(cell)),
            }
        }
    }

    /// Whether these are what `all` has from row `start` on, but for the order of sums.
    pub fn are_among(&self, all: &Self, start: usize) -> bool {
        fn close<T: Copy + Into<f64>>(ours: &[T], theirs: &[T]) -> bool {
            zip(ours, theirs).map(|(&a, &b)| (a.into(), b.into())).all(|(a, b): (f64, f64)| {
                a.total_cmp(&b).is_eq() || (a - b).abs() <= 1e-4 * b.abs() + 1e-6
            })
        }
        self.names == all.names
            && zip(&self.parts, &all.parts).all(|((ours, _), (theirs, width))| {
                match (ours, theirs) {
                    (Values::Singles(a), Values::Singles(b)) => close(a, &b[start * width..]),
                    (Values::Doubles(a), Values::Doubles(b)) => close(a, &b[start * width..]),
                    (Values::Cells(a), Values::Cells(b)) => b[start * width..].starts_with(a),
                    _ => false,
                }
            })
    }
}

impl Values {
    fn of(tensor: &Tensor) -> Result<Self> {
        fn cells<T: ToString>(values: impl IntoIterator<Item = T>) -> Values {
            Values::Cells(values.into_iter().map(|value| value.to_string()).collect())
        }
        let text = |bytes| csv::cell(&String::from_utf8_lossy(bytes));
        Ok(match tensor.dtype() {
            DType::String => Self::Cells(tensor.strings()?.iter().map(text).collect()),
            DType::Bool => cells(tensor.to_vec::<u8>()?.into_iter().map(|flag| flag != 0)),
            DType::F64 => Self::Doubles(tensor.to_vec()?),
            DType::U64 => cells(tensor.to_vec::<u64>()?),
            dtype if dtype.is_float() => Self::Singles(tensor.to_vec()?),
            _ => cells(tensor.to_vec::<i64>()?),
        })
    }
}
