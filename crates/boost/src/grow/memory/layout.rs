//! Bins rearranged for building histograms: columns in blocks, and each block row by row.

use std::ops::Range;

use tensorwood_base::{Cpu, Result};

use super::buffer::Buffer;
use super::rows::{shard_len, shard_ranges};
use crate::bin::{Bin, Bins, Column, Cuts, Packed, Shape, with_packed};

/// Lanes in a dense block. Its histogram then fits the L2 cache, and a row half a cache line.
const MOST_LANES: usize = 32;
/// With no more rows than this, a histogram is more often cleared and searched than added to. A
/// block is then one word of lanes, so that all of that happens in the L1 cache.
const FEW_ROWS: usize = 4096;
/// Dense rows end with this many spare bins, so that any row can be read in whole words.
pub(crate) const WORD: usize = 8;
/// Numeric members are searched this many at a time, so each such run is padded to one height.
pub(crate) const QUAD: usize = 4;
/// A column is listed sparsely if at most this share of its rows lie outside its commonest bin.
const MOST_SPARSE_SHARE: f64 = 0.6;
/// Fewer sparse columns than this save less than a list for each row costs.
const FEWEST_SPARSE: usize = 24;
/// A sparse block is closed once it has this many cells, and its rows this many entries.
const FULL_SPARSE_BLOCK: (usize, f64) = (12_000, 12.0);

/// A column's place in a block's histogram.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub feature: u32,
    /// Its first cell.
    pub offset: u32,
    /// Its cells, padding aside.
    pub height: u32,
    pub has_missing: bool,
    /// In a sparse block, the bin that is not stored.
    pub skipped: u32,
}

impl Member {
    pub fn cells(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.height as usize
    }
}

/// A place in a dense row. Columns with few bins share one: it holds the combination of their
/// bins, with the first member's changing fastest, and has cells of its own for the combinations.
#[derive(Clone, Debug)]
pub(crate) struct Lane {
    pub members: Vec<Member>,
    pub cells: Range<usize>,
}

/// A block's bins.
#[derive(Debug)]
pub(crate) enum Rows {
    Dense(DenseRows),
    /// One page for each shard.
    Sparse(Vec<SparsePage>),
}

/// A bin for each lane, row after row. Each is below the number of its lane's cells.
#[derive(Debug)]
pub(crate) struct DenseRows {
    pub lanes: Vec<Lane>,
    /// The bytes in a bin, and the bins from one row to the next.
    pub width: usize,
    pub stride: usize,
    pub bytes: Buffer<u8>,
}

/// Row `r` adds to the histogram's `cells[starts[r]..starts[r + 1]]`.
#[derive(Debug)]
pub(crate) struct SparsePage {
    pub starts: Vec<u32>,
    pub cells: Packed,
}

/// Columns whose histogram is built, subtracted and searched as one piece, while it is in cache.
#[derive(Debug)]
pub(crate) struct Block {
    /// Numeric columns from the tallest down, then categorical ones.
    pub members: Vec<Member>,
    pub numeric: usize,
    /// The cells of the members.
    pub cells: usize,
    /// Those and the cells of shared lanes. Kernels rely on `rows` naming no cell beyond these.
    pub cells_to_build: usize,
    /// How many cells the average row adds to.
    pub cells_per_row: f64,
    pub rows: Rows,
}

/// The blocks of a table. A column with all rows in one bin cannot be split, and is in none.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) blocks: Vec<Block>,
}

/// A column, with its commonest bin and the share of rows in other bins.
#[derive(Clone, Copy)]
struct Profile<'a> {
    feature: usize,
    column: &'a Column,
    is_categorical: bool,
    commonest: u32,
    others: f64,
}

impl Layout {
    /// The cells of a node's histogram.
    pub fn cells(&self) -> usize {
        self.blocks.iter().map(|block| block.cells).sum()
    }

    /// How many cells the average row adds to.
    pub fn cells_per_row(&self) -> f64 {
        self.blocks.iter().map(|block| block.cells_per_row).sum()
    }

    pub fn new(cpu: Cpu, bins: &Bins) -> Result<Self> {
        let cpu = cpu.for_work(bins.rows * bins.stored_per_row());
        let mut profiles = cpu.map(bins.columns.iter().enumerate(), |(feature, column)| {
            let (commonest, others) = column.commonest(bins.rows);
            let is_categorical = matches!(bins.cuts[feature], Cuts::Categories { .. });
            Profile {
                feature,
                column,
                is_categorical,
                commonest,
                others: others as f64 / bins.rows as f64,
            }
        })?;
        profiles.retain(|profile| profile.others > 0.0);
        // Sharing a lane is cheaper than a list for a short column, unless that is nearly empty.
        let is_sparse = |profile: &Profile| {
            let lane_share = f64::from(profile.column.shape.height.min(256)).log2() / 8.0;
            profile.others <= MOST_SPARSE_SHARE * lane_share
                || (profile.column.present.is_some() && profile.others <= 0.1)
        };
        let uses_sparse =
            profiles.iter().filter(|profile| is_sparse(profile)).count() >= FEWEST_SPARSE;
        let (sparse, dense) =
            profiles.into_iter().partition(|profile| uses_sparse && is_sparse(profile));
        let dense = group_dense(dense, if bins.rows <= FEW_ROWS { WORD } else { MOST_LANES })
            .into_iter()
            .map(|lanes| Block::dense(cpu, bins, &lanes));
        let sparse =
            group_sparse(sparse).into_iter().map(|profiles| Block::sparse(cpu, bins, profiles));
        Ok(Self { blocks: dense.chain(sparse).collect::<Result<_>>()? })
    }
}

/// Divides columns into blocks of lanes.
fn group_dense(mut profiles: Vec<Profile>, most_lanes: usize) -> Vec<Vec<Vec<Profile>>> {
    profiles.sort_by_key(|profile| profile.column.shape.height);
    let mut left = &profiles[..];
    let mut lanes = Vec::new();
    // The tallest column takes in as many of the shortest as fit a byte.
    while let Some(&tallest) = left.split_off_last() {
        let (mut lane, mut height) = (vec![tallest], u64::from(tallest.column.shape.height));
        while let Some(&shortest) =
            left.first().filter(|next| height * u64::from(next.column.shape.height) <= 256)
        {
            height *= u64::from(shortest.column.shape.height);
            lane.push(shortest);
            left = &left[1..];
        }
        lanes.push(lane);
    }
    let width = |lane: &[Profile]| Packed::width(lane[0].column.shape.height);
    let mut blocks = Vec::new();
    for alike in lanes.chunk_by(|a, b| width(a) == width(b)) {
        blocks.extend(alike.chunks(most_lanes).map(<[_]>::to_vec));
    }
    blocks
}

/// Divides columns into blocks, with the busiest together so that their cells stay in cache.
fn group_sparse(mut profiles: Vec<Profile>) -> Vec<Vec<Profile>> {
    profiles.sort_by(|a, b| b.others.total_cmp(&a.others));
    let mut entries_left: f64 = profiles.iter().map(|profile| profile.others).sum();
    let (mut blocks, mut cells, mut entries) = (Vec::<Vec<_>>::new(), 0, 0.0);
    for profile in profiles {
        let is_full =
            cells >= FULL_SPARSE_BLOCK.0 && f64::min(entries, entries_left) >= FULL_SPARSE_BLOCK.1;
        // Offsets must fit 32 bits, even if every row of a shard has every entry.
        let is_at_limit = cells >= 1 << 30
            || entries >= 1024.0
            || blocks.last().is_some_and(|b| b.len() >= 60_000);
        if blocks.is_empty() || is_full || is_at_limit {
            blocks.push(Vec::new());
            (cells, entries) = (0, 0.0);
        }
        blocks.last_mut().expect("a block is open").push(profile);
        cells += profile.column.shape.height as usize;
        entries += profile.others;
        entries_left -= profile.others;
    }
    blocks
}

impl Block {
    /// A block with these members and no rows yet.
    fn place(mut profiles: Vec<Profile>) -> Self {
        profiles.sort_by_key(|profile| (profile.is_categorical, !profile.column.shape.height));
        let numeric = profiles.iter().filter(|profile| !profile.is_categorical).count();
        let mut cells = 0;
        let place = |(k, profile): (usize, &Profile)| {
            let Shape { height, has_missing, .. } = profile.column.shape;
            let offset = u32::try_from(cells).expect("a histogram has under 2³² cells");
            let padded =
                if k < numeric { profiles[k - k % QUAD].column.shape.height } else { height };
            cells += padded as usize + stagger(padded as usize);
            Member {
                feature: profile.feature as u32,
                offset,
                height,
                has_missing,
                skipped: profile.commonest,
            }
        };
        let members = profiles.iter().enumerate().map(place).collect();
        let cells_per_row = profiles.iter().map(|profile| profile.others).sum();
        Self {
            members,
            numeric,
            cells,
            cells_to_build: cells,
            cells_per_row,
            rows: Rows::Sparse(Vec::new()),
        }
    }

    fn dense(cpu: Cpu, bins: &Bins, lanes: &[Vec<Profile>]) -> Result<Self> {
        let mut block = Self::place(lanes.concat());
        let lane = |profiles: &Vec<Profile>| {
            let member = |profile: &Profile| {
                block.members.iter().find(|m| m.feature as usize == profile.feature)
            };
            let members: Vec<Member> = profiles.iter().filter_map(member).copied().collect();
            if let [only] = members[..] {
                return Lane { cells: only.cells(), members };
            }
            let (start, height) =
                (block.cells_to_build, members.iter().map(|m| m.height as usize).product());
            block.cells_to_build += height + stagger(height);
            Lane { cells: start..start + height, members }
        };
        let lanes: Vec<Lane> = lanes.iter().map(lane).collect();
        let width = Packed::width(lanes[0].cells.len() as u32);
        // Padding that keeps rows from straddling cache lines pays unless there is much of it.
        let padded = lanes.len().next_power_of_two();
        let stride = if 4 * padded <= 5 * lanes.len() { padded } else { lanes.len() };
        let mut bytes = Buffer::zeroed((bins.rows * stride + WORD) * width)?;
        let shards =
            shard_ranges(bins.rows).zip(bytes.chunks_mut(shard_len(bins.rows) * stride * width));
        cpu.for_each(shards, |(rows, bytes)| match width {
            1 => fill_dense::<u8>(bins, &lanes, stride, rows, bytes),
            2 => fill_dense::<u16>(bins, &lanes, stride, rows, bytes),
            _ => fill_dense::<u32>(bins, &lanes, stride, rows, bytes),
        })?;
        let cells_per_row = lanes.len() as f64;
        Ok(Self {
            cells_per_row,
            rows: Rows::Dense(DenseRows { lanes, width, stride, bytes }),
            ..block
        })
    }

    fn sparse(cpu: Cpu, bins: &Bins, profiles: Vec<Profile>) -> Result<Self> {
        let block = Self::place(profiles);
        let pages = cpu.map(shard_ranges(bins.rows), |rows| block.sparse_page(bins, &rows))?;
        Ok(Self { rows: Rows::Sparse(pages), ..block })
    }

    fn sparse_page(&self, bins: &Bins, rows: &Range<usize>) -> SparsePage {
        let columns =
            || self.members.iter().map(|member| (member, &bins.columns[member.feature as usize]));
        let mut starts = vec![0; rows.len() + 1];
        for (member, column) in columns() {
            column.for_each_stored(rows, |row, bin| {
                starts[row + 1] += u32::from(bin != member.skipped as usize)
            });
        }
        (0..rows.len()).for_each(|row| starts[row + 1] += starts[row]);
        let (mut ends, spare) = (starts.clone(), starts[rows.len()]);
        // A skipped bin is written to a spare place at the end, which costs less than a branch.
        let mut cells = Packed::zeros(self.cells as u32, spare as usize + 1);
        with_packed!(&mut cells, cells => for (member, column) in columns() {
            column.for_each_stored(rows, |row, bin| {
                let is_listed = bin != member.skipped as usize;
                let at = std::hint::select_unpredictable(is_listed, ends[row], spare);
                cells[at as usize] = Bin::narrow(member.offset + bin as u32);
                ends[row] += u32::from(is_listed);
            });
        });
        SparsePage { starts, cells }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.rows, Rows::Sparse(_))
    }
}

/// Columns that start a page apart would have their common bins in one cache set.
fn stagger(height: usize) -> usize {
    if height.is_multiple_of(256) { 4 } else { 0 }
}

fn fill_dense<B: Bin>(
    bins: &Bins,
    lanes: &[Lane],
    stride: usize,
    rows: Range<usize>,
    bytes: &mut [u8],
) {
    /// Rows that are filled together, and stay in the L1 cache meanwhile.
    const STRIP: usize = 512;

    let strips = bytemuck::cast_slice_mut::<u8, B>(bytes).chunks_mut(STRIP * stride);
    for (strip, start) in strips.zip(rows.clone().step_by(STRIP)) {
        let rows = start..rows.end.min(start + STRIP);
        for (k, lane) in lanes.iter().enumerate() {
            let mut step = 1;
            for member in &lane.members {
                bins.columns[member.feature as usize].for_each_stored(&rows, |row, bin| {
                    let place = &mut strip[row * stride + k];
                    *place = B::narrow((place.index() + bin * step) as u32);
                });
                step *= member.height as usize;
            }
        }
    }
}
