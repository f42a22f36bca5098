//! How columns are grouped in blocks for building histograms.

use std::ops::Range;

use tensorwood_base::{Cpu, Result};
use tensorwood_collective::Group;

use super::arranged::Arranged;
use crate::bin::{Cuts, Packed, Shape, Store, Tally};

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

/// The form of a dense block's rows.
#[derive(Debug)]
pub(crate) struct Lanes {
    pub lanes: Vec<Lane>,
    /// The bytes in a bin, and the bins from one row to the next.
    pub width: usize,
    pub stride: usize,
}

/// Columns whose histogram is built, subtracted and searched as one piece, while it is in cache.
#[derive(Debug)]
pub(crate) struct Block {
    /// Numeric columns from the tallest down, then categorical ones.
    pub members: Vec<Member>,
    pub numeric: usize,
    /// The cells of the members.
    pub cells: usize,
    /// Those and the cells of shared lanes. Kernels rely on its rows naming no cell beyond these.
    pub cells_to_build: usize,
    /// How many cells the average row adds to.
    pub cells_per_row: f64,
    /// None for a sparse block.
    pub lanes: Option<Lanes>,
}

/// The blocks of a table. A column with all rows in one bin cannot be split, and is in none.
#[derive(Debug)]
pub(crate) struct Layout {
    /// The same on every worker.
    pub(crate) blocks: Vec<Block>,
    pub(super) arranged: Arranged,
}

/// A column, with its commonest bin and the share of rows in other bins.
#[derive(Clone, Copy)]
struct Profile {
    feature: usize,
    shape: Shape,
    is_stored_sparsely: bool,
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

    /// `store` has the same cuts and shapes on every worker of `group`.
    pub fn new(cpu: Cpu, group: &Group, store: &Store) -> Result<Self> {
        let rows = group.sum(store.rows())?;
        let merge = |a: Vec<Tally>, b| std::iter::zip(a, b).map(|(a, b)| a.merge(b)).collect();
        let tallies = group.gather(&store.tallies(cpu)?)?.into_iter().reduce(merge);
        let profile = |(feature, (tally, shape)): (usize, (Tally, Shape))| Profile {
            feature,
            shape,
            is_stored_sparsely: tally.is_sparse != 0,
            is_categorical: matches!(store.cuts()[feature], Cuts::Categories { .. }),
            commonest: tally.bin,
            others: (rows as u64 - tally.rows) as f64 / rows as f64,
        };
        let profiles = tallies.into_iter().flatten().zip(store.shapes()).enumerate().map(profile);
        let profiles: Vec<_> = profiles.filter(|profile| profile.others > 0.0).collect();
        // Sharing a lane is cheaper than a list for a short column, unless that is nearly empty.
        let is_sparse = |profile: &Profile| {
            let lane_share = f64::from(profile.shape.height.min(256)).log2() / 8.0;
            profile.others <= MOST_SPARSE_SHARE * lane_share
                || (profile.is_stored_sparsely && profile.others <= 0.1)
        };
        let uses_sparse =
            profiles.iter().filter(|profile| is_sparse(profile)).count() >= FEWEST_SPARSE;
        let (sparse, dense) =
            profiles.into_iter().partition(|profile| uses_sparse && is_sparse(profile));
        let dense = group_dense(dense, if rows <= FEW_ROWS { WORD } else { MOST_LANES });
        let dense = dense.into_iter().map(|lanes| Block::dense(&lanes));
        let blocks: Vec<_> =
            dense.chain(group_sparse(sparse).into_iter().map(Block::place)).collect();
        Ok(Self { arranged: Arranged::new(cpu, &blocks, store)?, blocks })
    }
}

/// Divides columns into blocks of lanes.
fn group_dense(mut profiles: Vec<Profile>, most_lanes: usize) -> Vec<Vec<Vec<Profile>>> {
    // Columns whose bins are wider than a byte share no lane. Their kinds get blocks of their own.
    let class = |profile: &Profile| {
        let width = Packed::width(profile.shape.height);
        (width, width > 1 && profile.is_categorical)
    };
    profiles.sort_by_key(|profile| (class(profile), profile.shape.height));
    let mut left = &profiles[..];
    let mut lanes = Vec::new();
    // The tallest column takes in as many of the shortest as fit a byte.
    while let Some(&tallest) = left.split_off_last() {
        let (mut lane, mut height) = (vec![tallest], u64::from(tallest.shape.height));
        while let Some(&shortest) =
            left.first().filter(|next| height * u64::from(next.shape.height) <= 256)
        {
            height *= u64::from(shortest.shape.height);
            lane.push(shortest);
            left = &left[1..];
        }
        lanes.push(lane);
    }
    let mut blocks = Vec::new();
    for alike in lanes.chunk_by(|a, b| class(&a[0]) == class(&b[0])) {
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
        cells += profile.shape.height as usize;
        entries += profile.others;
        entries_left -= profile.others;
    }
    blocks
}

impl Block {
    /// A sparse block with these members.
    fn place(mut profiles: Vec<Profile>) -> Self {
        profiles.sort_by_key(|profile| (profile.is_categorical, !profile.shape.height));
        let numeric = profiles.iter().filter(|profile| !profile.is_categorical).count();
        let mut cells = 0;
        let place = |(k, profile): (usize, &Profile)| {
            let Shape { height, has_missing, .. } = profile.shape;
            let offset = u32::try_from(cells).expect("a histogram has under 2³² cells");
            let padded = if k < numeric { profiles[k - k % QUAD].shape.height } else { height };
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
        Self { members, numeric, cells, cells_to_build: cells, cells_per_row, lanes: None }
    }

    fn dense(lanes: &[Vec<Profile>]) -> Self {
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
        Self {
            cells_per_row: lanes.len() as f64,
            lanes: Some(Lanes { lanes, width, stride }),
            ..block
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.lanes.is_none()
    }

    /// Whether each of its lanes is one column with more categories than a byte can number.
    pub fn has_many_categories(&self) -> bool {
        self.numeric == 0 && self.lanes.as_ref().is_some_and(|lanes| lanes.width > 1)
    }
}

/// Columns that start a page apart would have their common bins in one cache set.
fn stagger(height: usize) -> usize {
    if height.is_multiple_of(256) { 4 } else { 0 }
}
