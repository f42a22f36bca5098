//! Tensors as text, laid out as PyTorch prints them.

use std::fmt::{self, Display};

use crate::{DType, Element, Tensor, with_element};

const PREFIX: &str = "tensor(";

/// How [`Tensor::format`] writes.
#[derive(Clone, Copy, Debug)]
pub struct PrintOptions {
    /// Digits after the point.
    pub precision: usize,
    /// A tensor of more elements than this shows only the ends of each dimension.
    pub threshold: usize,
    /// How many entries each of those ends has.
    pub edge_items: usize,
    /// Characters in a line.
    pub line_width: usize,
    /// Whether floats have exponents. `None` decides by their range.
    pub scientific: Option<bool>,
}

impl PrintOptions {
    /// What [`Display`] uses, but for a precision in the format string.
    pub const DEFAULT: Self =
        Self { precision: 4, threshold: 1000, edge_items: 3, line_width: 80, scientific: None };
}

impl Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = f.precision().unwrap_or(PrintOptions::DEFAULT.precision);
        f.write_str(&self.format(&PrintOptions { precision, ..PrintOptions::DEFAULT }))
    }
}

impl Tensor {
    /// The values, and whatever they leave unsaid about shape, dtype and history.
    pub fn format(&self, options: &PrintOptions) -> String {
        let mut text = PREFIX.to_owned();
        if self.numel() == 0 {
            text += "[]";
        } else {
            let shown = Shown::of(self, options);
            let (cells, width) = cells(self, &shown.offsets(self.strides()), options);
            let mut page = Page { text, cells: cells.into_iter(), width, line: options.line_width };
            page.block(&shown.0, PREFIX.len());
            text = page.text;
        }
        let mut column = text.rsplit('\n').next().map_or(0, str::len) + 2;
        for note in self.notes() {
            if column + note.len() + 2 > options.line_width {
                text += &format!(",\n{:1$}", "", PREFIX.len());
                column = PREFIX.len();
            } else {
                text += ", ";
                column += 2;
            }
            text += &note;
            column += note.len();
        }
        text + ")"
    }

    fn notes(&self) -> Vec<String> {
        let (mut notes, is_empty) = (Vec::new(), self.numel() == 0);
        if is_empty && self.ndim() != 1 {
            let sizes: Vec<_> = self.shape().iter().map(usize::to_string).collect();
            notes.push(format!("size=({})", sizes.join(", ")));
        }
        let is_evident =
            !is_empty && matches!(self.dtype(), DType::I64 | DType::Bool | DType::String);
        if !is_evident && self.dtype() != DType::default_float() {
            notes.push(format!("dtype=torch.{}", self.dtype()));
        }
        match self.grad_fn() {
            Some(node) => notes.push(format!("grad_fn=<{}>", node.name())),
            None if self.requires_grad() => notes.push("requires_grad=True".to_owned()),
            None => {}
        }
        notes
    }
}

/// The positions that are printed in each dimension, with `None` for those left out.
struct Shown(Vec<Vec<Option<usize>>>);

impl Shown {
    fn of(tensor: &Tensor, options: &PrintOptions) -> Self {
        let edge = if tensor.numel() > options.threshold { options.edge_items } else { usize::MAX };
        let positions = |&size: &usize| {
            if size <= edge.saturating_mul(2) {
                return (0..size).map(Some).collect();
            }
            (0..edge).map(Some).chain([None]).chain((size - edge..size).map(Some)).collect()
        };
        Self(tensor.shape().iter().map(positions).collect())
    }

    fn offsets(&self, strides: &[usize]) -> Vec<usize> {
        self.0.iter().zip(strides).fold(vec![0], |starts, (positions, stride)| {
            let from = |start| positions.iter().flatten().map(move |at| start + at * stride);
            starts.into_iter().flat_map(from).collect()
        })
    }
}

/// The text of the elements at `offsets`, and the width of a column.
fn cells(tensor: &Tensor, offsets: &[usize], options: &PrintOptions) -> (Vec<String>, usize) {
    let dtype = tensor.dtype();
    if dtype == DType::String {
        let quote = |&offset| {
            let element = tensor.restride(&[], &[], offset);
            let strings = element.strings().expect("one string can be read without a copy");
            strings
                .iter()
                .map(|string| serde_json::json!(String::from_utf8_lossy(string)).to_string())
                .collect()
        };
        let cells: Vec<String> = offsets.iter().map(quote).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(1);
        return (cells, width);
    }
    let scalars: Vec<_> = with_element!(dtype, T => {
        let values = tensor.read::<T>();
        offsets.iter().map(|&offset| values[offset].to_scalar()).collect()
    });
    if dtype.is_float() {
        return float_cells(&scalars.iter().map(|x| x.to_f64()).collect::<Vec<_>>(), options);
    }
    let cell = |number: i64| match dtype {
        DType::Bool => if number == 0 { "False" } else { "True" }.to_owned(),
        DType::U64 => number.cast_unsigned().to_string(),
        _ => number.to_string(),
    };
    let cells: Vec<_> = scalars.iter().map(|scalar| cell(scalar.to_i64())).collect();
    let width = cells.iter().map(String::len).max().unwrap_or(1);
    (cells, width)
}

/// All floats are written in one style, which those that are finite and not zero choose.
fn float_cells(values: &[f64], options: &PrintOptions) -> (Vec<String>, usize) {
    let has_say = |x: &f64| x.is_finite() && *x != 0.0;
    let sizes = || values.iter().copied().filter(has_say).map(f64::abs);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let are_whole = sizes().all(|size| size.fract() == 0.0);
    let is_wide = most / least > 1e3 || most > 1e8 || least < 1e-4;
    let (is_scientific, digits) = (options.scientific.unwrap_or(is_wide), options.precision);
    let cell = |&x: &f64| match x {
        _ if !x.is_finite() => x.to_string().to_lowercase(),
        _ if is_scientific => scientific(x, digits),
        _ if are_whole => format!("{x:.0}."),
        _ => format!("{x:.digits$}"),
    };
    let cells: Vec<_> = values.iter().map(cell).collect();
    let widths = values.iter().zip(&cells).filter(|(x, _)| has_say(x)).map(|(_, cell)| cell.len());
    let width = widths.max().unwrap_or(1);
    (cells, width)
}

/// As C writes it: the exponent has a sign and at least two digits.
pub(crate) fn scientific(x: f64, digits: usize) -> String {
    let text = format!("{x:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

struct Page {
    text: String,
    cells: std::vec::IntoIter<String>,
    width: usize,
    line: usize,
}

impl Page {
    /// Writes the next cells as a block of these dimensions, which starts at column `indent`.
    fn block(&mut self, dimensions: &[Vec<Option<usize>>], indent: usize) {
        let Some((positions, inner)) = dimensions.split_first() else {
            let cell = self.cells.next().unwrap_or_default();
            self.text += &format!("{cell:>0$}", self.width);
            return;
        };
        let is_row = inner.is_empty();
        let per_line = if is_row { self.line.saturating_sub(indent) / (self.width + 2) } else { 1 };
        let new_line = format!(",{}{:2$}", "\n".repeat(inner.len().max(1)), "", indent + 1);
        self.text.push('[');
        for (k, position) in positions.iter().enumerate() {
            if k > 0 {
                self.text += if k % per_line.max(1) == 0 { &new_line } else { ", " };
            }
            match position {
                Some(_) => self.block(inner, indent + 1),
                None => self.text += if is_row { " ..." } else { "..." },
            }
        }
        self.text.push(']');
    }
}
