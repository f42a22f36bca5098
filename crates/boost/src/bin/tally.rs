//! Finding the bin that holds most of a column's rows.

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result};

use super::{Bin, Bins, Column, with_packed};

/// A bin, which is the one that holds most rows if there is such a one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tally {
    /// It holds this many rows or more. If it holds all, they are all counted.
    pub rows: u64,
    pub bin: u32,
    /// Not zero if some part of the column is sparse. The bin is then the first.
    pub is_sparse: u32,
}

impl Tally {
    fn of(column: &Column, rows: usize) -> Self {
        if let Some(present) = &column.present {
            return Self { rows: (rows - present.len()) as u64, bin: 0, is_sparse: 1 };
        }
        with_packed!(&column.bins, bins => {
            // Boyer and Moore's majority vote, over a sample.
            let vote = |(leader, lead), &bin| match lead {
                0 => (bin, 1),
                _ if bin == leader => (leader, lead + 1),
                _ => (leader, lead - 1),
            };
            let (leader, _) = bins.iter().step_by(rows / 256 + 1).fold((0, 0), vote);
            let held = |run: &[_]| run.iter().map(|&bin| u8::from(bin == leader)).sum::<u8>();
            let rows = bins.chunks(128).map(|run| u64::from(held(run))).sum();
            Self { rows, bin: leader.index() as u32, is_sparse: 0 }
        })
    }

    /// That of two parts of a column, in either order.
    pub fn merge(self, other: Self) -> Self {
        if self.bin == other.bin {
            let is_sparse = self.is_sparse | other.is_sparse;
            return Self { rows: self.rows + other.rows, bin: self.bin, is_sparse };
        }
        std::cmp::max_by_key(self, other, |tally| (tally.is_sparse, tally.rows, tally.bin))
    }
}

impl Bins {
    pub fn tallies(&self, cpu: Cpu) -> Result<Vec<Tally>> {
        let cpu = cpu.for_work(self.rows * self.stored_per_row());
        cpu.map(&self.columns, |column| Tally::of(column, self.rows))
    }
}
