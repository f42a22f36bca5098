//! One column of bins, stored as narrowly as it can be.

use std::ops::Range;

use bytemuck::Pod;

use super::Cuts;
use crate::{Condition, Split};

/// An unsigned integer that holds a bin's number.
pub(crate) trait Bin: Pod + Default + Eq + Send + Sync {
    fn index(self) -> usize;
    /// `bin` must fit.
    fn narrow(bin: u32) -> Self;
}

macro_rules! impl_bin {
    ($($width:ty),+) => {$(
        impl Bin for $width {
            #[inline(always)]
            fn index(self) -> usize {
                self as usize
            }
            #[inline(always)]
            fn narrow(bin: u32) -> Self {
                bin as Self
            }
        }
    )+};
}
impl_bin!(u8, u16, u32);

/// Bins of one, two or four bytes.
#[derive(Debug)]
pub(crate) enum Packed {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

/// Evaluates an expression with `$bins` bound to the vector inside a [`Packed`].
macro_rules! with_packed {
    ($packed:expr, $bins:ident => $work:expr) => {
        match $packed {
            $crate::bin::Packed::U8($bins) => $work,
            $crate::bin::Packed::U16($bins) => $work,
            $crate::bin::Packed::U32($bins) => $work,
        }
    };
}
pub(crate) use with_packed;

impl Packed {
    /// The bytes that it takes to tell `height` bins apart.
    pub fn width(height: u32) -> usize {
        match height {
            ..=0x100 => 1,
            0x101..=0x1_0000 => 2,
            _ => 4,
        }
    }

    pub fn zeros(height: u32, len: usize) -> Self {
        match Self::width(height) {
            1 => Self::U8(vec![0; len]),
            2 => Self::U16(vec![0; len]),
            _ => Self::U32(vec![0; len]),
        }
    }
}

/// The bin of each row in one column.
#[derive(Debug)]
pub(crate) struct Column {
    /// Each is below the height.
    pub bins: Packed,
    /// For a sparse column, the ascending rows that `bins` belong to. The others are missing.
    pub present: Option<Vec<u32>>,
    pub shape: Shape,
}

/// What a column's bins stand for, beside its cuts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// The number of bins, that of missing values included. At least 1.
    pub height: u32,
    /// Whether bin 0 holds missing values, which moves every other bin up by one.
    pub has_missing: bool,
    /// Whether every value is the lowest of its bin, so that binning lost nothing.
    pub is_lossless: bool,
}

impl Shape {
    /// If the column holds categories, all its codes are below `codes`.
    pub fn new(cuts: &Cuts, codes: u32, has_missing: bool, is_lossless: bool) -> Self {
        let values = match cuts {
            Cuts::Numbers(lowest) => lowest.len() as u32,
            Cuts::Categories { count } => codes.max(*count),
        };
        Self { height: values.max(1) + u32::from(has_missing), has_missing, is_lossless }
    }

    /// For each bin, the child that it goes to: 0 or 1. `split` must have been found on `cuts`.
    /// There are at least 256, so that a byte needs no bounds check.
    pub fn sides(self, cuts: &Cuts, split: &Split) -> Vec<u8> {
        let mut sides = vec![0; (self.height as usize).max(256)];
        let (missing, values) = sides.split_at_mut(usize::from(self.has_missing));
        missing.fill(u8::from(!split.default_left));
        match (&split.condition, cuts) {
            (Condition::Below(threshold), Cuts::Numbers(lowest)) => {
                values[lowest.partition_point(|low| low < threshold)..].fill(1)
            }
            (Condition::Among(codes), _) => {
                codes.iter().for_each(|&code| values[code as usize] = 1)
            }
            (Condition::Below(_), _) => unreachable!("categories are split by sets"),
        }
        sides
    }

    /// Whether the bins tell which values are below `threshold`.
    pub fn resolves(self, cuts: &Cuts, threshold: f32) -> bool {
        let is_cut =
            |cuts: &[f32]| cuts.binary_search_by(|cut| cut.total_cmp(&(threshold + 0.0))).is_ok();
        self.is_lossless || threshold == f32::NEG_INFINITY || cuts.thresholds().is_none_or(is_cut)
    }
}

impl Column {
    /// The positions in `bins` that belong to `rows`.
    pub fn positions(&self, rows: &Range<usize>) -> Range<usize> {
        let Some(present) = &self.present else { return rows.clone() };
        let position = |row| present.partition_point(|&other| (other as usize) < row);
        position(rows.start)..position(rows.end)
    }

    /// Visits each of `rows` whose bin is stored, with its offset from the first of them.
    #[inline]
    pub fn for_each_stored(&self, rows: &Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let positions = self.positions(rows);
        with_packed!(&self.bins, bins => {
            let bins = bins[positions.clone()].iter().map(|bin| bin.index());
            match &self.present {
                None => bins.enumerate().for_each(|(offset, bin)| visit(offset, bin)),
                Some(present) => present[positions]
                    .iter()
                    .zip(bins)
                    .for_each(|(&row, bin)| visit(row as usize - rows.start, bin)),
            }
        });
    }
}
