//! Room for the values that one thread parses.

use tensorwood_base::{Result, memory};

use crate::Matrix;

/// Once a thread has parsed so many values, it takes room for this many at a time, which comes in
/// huge pages. Faulting in small ones would take a third as long as parsing.
const FEW_VALUES: usize = 1 << 20;
const SLAB_VALUES: usize = 1 << 22;

#[derive(Default)]
pub struct Slabs {
    all: Vec<Vec<f64>>,
    /// The values that have been lent, in all and from the last slab.
    total: usize,
    used: usize,
}

/// Where some values start.
#[derive(Clone, Copy)]
pub struct Lot {
    slab: usize,
    start: usize,
}

impl Slabs {
    pub fn lend(&mut self, count: usize) -> Result<(Lot, &mut [f64])> {
        if self.all.last().is_none_or(|last| last.len() - self.used < count) {
            let size = if self.total < FEW_VALUES { count } else { count.max(SLAB_VALUES) };
            self.all.push(memory::zeros(size, "more of the table")?);
            self.used = 0;
        }
        let lot = Lot { slab: self.all.len() - 1, start: self.used };
        (self.total, self.used) = (self.total + count, self.used + count);
        Ok((lot, &mut self.all[lot.slab][lot.start..self.used]))
    }

    /// The slabs, for columns to share.
    pub fn share(&mut self) -> Vec<Matrix<'static>> {
        std::mem::take(self).all.into_iter().map(Matrix::from).collect()
    }
}

impl Lot {
    /// One of its columns of so many `rows`, in the `slabs` that it was lent from.
    pub fn column(self, slabs: &[Matrix<'static>], rows: usize, column: usize) -> Matrix<'static> {
        slabs[self.slab].run(self.start + column * rows, rows)
    }
}
