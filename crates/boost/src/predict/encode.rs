//! Turning rows into lanes: a byte for each row, from which one comparison answers a split.
//!
//! A number becomes its rank among the thresholds of its column. A category becomes its answers to
//! eight splits, one in each bit.

use std::collections::BTreeMap;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u8x16};
use tensorwood_base::dispatch;
use tensorwood_base::simd::{Level, prefetch};
use tensorwood_table::View;

use crate::rank::{RUN, Ranker};
use crate::{Condition, Split};

/// Rows that are encoded together.
pub(super) const ROWS: usize = 128;
/// The thresholds between the 256 codes of one lane. A column with more takes several lanes.
const PER_LANE: usize = 255;
/// Columns that are read at once.
const READ_TOGETHER: usize = 48;
/// Adjacent columns are much quicker to read, so up to this many unused ones are read as well.
const WIDEST_GAP: usize = 4;
/// The most bytes that the answers for all categories may take.
const MOST_ANSWERS: usize = 64 << 20;

/// A byte for each row.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lane(pub [u8; ROWS]);

/// A row goes right if the `mask` bits of its byte in `lane` exceed `limit`, as signed bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Test {
    pub lane: u32,
    pub mask: u8,
    pub limit: u8,
}

/// A run of a column's ranks that has a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Window {
    /// The rank that is the least code.
    first_rank: i32,
    /// Whether a missing value is the least code, or else the greatest.
    default_left: bool,
}

/// How one column fills its lanes: first those for thresholds, then those for sets.
#[derive(Debug, Default)]
struct ColumnEncoder {
    ranker: Ranker,
    windows: Vec<Window>,
    /// For each code below `codes`, for any other, and for a missing value, a bit for each set.
    answers: Vec<[u8; 16]>,
    codes: usize,
    /// The lanes for sets, in sixteens.
    groups: usize,
}

/// What to do with a column. A wide model has many, mostly with few thresholds, so those are kept
/// free of pointers to follow.
#[derive(Debug)]
enum Task {
    Skip,
    /// One lane that counts these of `Encoder::thresholds`.
    Count {
        thresholds: Range<u32>,
        default_left: bool,
    },
    Encode(Box<ColumnEncoder>),
}

#[derive(Debug)]
pub(super) struct Encoder {
    /// The columns that are read, ascending.
    features: Vec<u32>,
    tasks: Vec<Task>,
    thresholds: Vec<f32>,
    lanes: usize,
    /// About how many cycles a row takes.
    pub cost: f32,
}

impl Encoder {
    /// An encoder for `splits`, and the test for each. None if there are too many categories.
    pub fn new(splits: &[&Split]) -> Option<(Self, Vec<Test>)> {
        let mut by_feature = BTreeMap::<u32, Vec<usize>>::new();
        splits
            .iter()
            .enumerate()
            .for_each(|(at, split)| by_feature.entry(split.feature).or_default().push(at));
        let mut tests = vec![Test::default(); splits.len()];
        let (mut features, mut tasks, mut counted) = (Vec::new(), Vec::new(), Vec::new());
        let (mut lanes, mut cost, mut room) = (0, 0.0, MOST_ANSWERS);
        for (&feature, ours) in &by_feature {
            let gap = features.last().map_or(0..0, |&last| last + 1..feature);
            if gap.len() <= WIDEST_GAP {
                tasks.extend(gap.clone().map(|_| Task::Skip));
                features.extend(gap);
            }
            features.push(feature);
            let (mut thresholds, mut sets) = (Vec::new(), Vec::new());
            for &at in ours {
                match &splits[at].condition {
                    Condition::Below(threshold) => {
                        thresholds.push((at, threshold + 0.0, splits[at].default_left))
                    }
                    Condition::Among(codes) => sets.push((at, &codes[..], splits[at].default_left)),
                }
            }
            let mut column = ColumnEncoder::default();
            column.plan_thresholds(&thresholds, lanes, &mut tests);
            column.plan_sets(&sets, lanes + column.windows.len(), &mut tests, &mut room)?;
            lanes += column.lanes();
            cost += column.ranker.cost() + 0.25 * column.lanes() as f32;
            tasks.push(match (column.ranker.few(), &column.windows[..], column.groups) {
                (Some(few), &[Window { default_left, .. }], 0) => {
                    let start = counted.len() as u32;
                    counted.extend(few);
                    Task::Count { thresholds: start..counted.len() as u32, default_left }
                }
                _ => Task::Encode(Box::new(column)),
            });
        }
        let cost = cost + 0.8 * features.len() as f32;
        Some((Self { features, tasks, thresholds: counted, lanes, cost }, tests))
    }

    /// Fills `lanes` for at most [`ROWS`] `rows`. `values` is scratch space.
    pub fn encode(
        &self,
        level: Level,
        view: &View,
        rows: Range<usize>,
        values: &mut Vec<f32>,
        lanes: &mut Vec<Lane>,
    ) {
        values.resize(READ_TOGETHER.min(self.features.len()) * ROWS, 0.0);
        lanes.resize(self.lanes, Lane([0; ROWS]));
        let (source, width) =
            view.as_rows().map_or((&[][..], 0), |source| (source, view.columns()));
        let (mut lanes, runs) = (&mut lanes[..], rows.len().div_ceil(RUN));
        for (features, tasks) in
            self.features.chunks(READ_TOGETHER).zip(self.tasks.chunks(READ_TOGETHER))
        {
            view.read_columns(level, features, rows.clone(), values, ROWS);
            // No processor foresees this pattern, so the next columns are asked for a few rows at a
            // time while these are encoded.
            let next = features[features.len() - 1] as usize + 1;
            let mut upcoming = rows.clone().filter(|_| next < width).map(|row| row * width + next);
            dispatch!(level, simd => for (task, values) in tasks.iter().zip(values.chunks(ROWS)) {
                for start in upcoming.by_ref().take(ROWS.div_ceil(READ_TOGETHER)) {
                    (0..=READ_TOGETHER / 16).for_each(|line| prefetch(source, start + 16 * line));
                }
                let in_runs = &values.as_chunks().0[..runs];
                match task {
                    Task::Skip => {}
                    Task::Count { thresholds: at, default_left } => {
                        let thresholds = &self.thresholds[at.start as usize..at.end as usize];
                        let lane = lanes.split_off_first_mut().expect("each task has its lanes");
                        if *default_left {
                            count::<_, true>(simd, thresholds, in_runs, lane);
                        } else {
                            count::<_, false>(simd, thresholds, in_runs, lane);
                        }
                    }
                    Task::Encode(column) => {
                        let ours = lanes.split_off_mut(..column.lanes()).unwrap_or_default();
                        let (for_ranks, for_sets) = ours.split_at_mut(column.windows.len());
                        column.encode_ranks(simd, in_runs, for_ranks);
                        if !for_sets.is_empty() {
                            column.encode_answers(simd, in_runs.as_flattened(), for_sets);
                        }
                    }
                }
            });
        }
    }
}

impl ColumnEncoder {
    fn lanes(&self) -> usize {
        self.windows.len() + 16 * self.groups
    }

    fn plan_thresholds(
        &mut self,
        splits: &[(usize, f32, bool)],
        first_lane: usize,
        tests: &mut [Test],
    ) {
        let mut thresholds: Vec<f32> = splits.iter().map(|split| split.1).collect();
        thresholds.sort_unstable_by(f32::total_cmp);
        thresholds.dedup();
        self.ranker = Ranker::new(&thresholds);
        let place = |&(_, threshold, default_left): &(usize, f32, bool)| {
            let rank = thresholds.partition_point(|&other| other < threshold);
            (
                Window { first_rank: (rank - rank % PER_LANE) as i32, default_left },
                (rank % PER_LANE) as u8,
            )
        };
        let places: Vec<_> = splits.iter().map(place).collect();
        self.windows = places.iter().map(|place| place.0).collect();
        self.windows.sort_unstable();
        self.windows.dedup();
        for (split, (window, code)) in splits.iter().zip(places) {
            let lane = first_lane + self.windows.partition_point(|&other| other < window);
            tests[split.0] = Test { lane: lane as u32, mask: 0xFF, limit: code ^ 0x80 };
        }
    }

    fn plan_sets(
        &mut self,
        splits: &[(usize, &[u32], bool)],
        first_lane: usize,
        tests: &mut [Test],
        room: &mut usize,
    ) -> Option<()> {
        self.codes = splits
            .iter()
            .filter_map(|split| split.1.last())
            .max()
            .map_or(0, |&last| last as usize + 1);
        self.groups = splits.len().div_ceil(8 * 16);
        *room = room.checked_sub((self.codes + 2) * self.groups * 16)?;
        self.answers = vec![[0; 16]; (self.codes + 2) * self.groups];
        let answers = self.answers.as_flattened_mut();
        for (k, &(at, codes, default_left)) in splits.iter().enumerate() {
            let mask = 1 << (k % 8);
            let missing = (!default_left).then_some(self.codes + 1);
            for code in codes.iter().map(|&code| code as usize).chain(missing) {
                answers[code * self.groups * 16 + k / 8] |= mask;
            }
            // The top bit makes a signed byte less, so that one is stored inverted.
            let limit = if mask == 0x80 { 0x80 } else { 0 };
            tests[at] = Test { lane: (first_lane + k / 8) as u32, mask, limit };
        }
        answers.iter_mut().for_each(|byte| *byte ^= 0x80);
        Some(())
    }

    #[inline(always)]
    fn encode_ranks<S: Simd>(&self, simd: S, runs: &[[f32; RUN]], lanes: &mut [Lane]) {
        for (run, values) in runs.iter().enumerate().take(ROWS / RUN) {
            let ranks: [[i32; 16]; 2] = bytemuck::cast(self.ranker.rank(simd, values));
            let (low, high) =
                (f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..]));
            for (window, lane) in self.windows.iter().zip(&mut *lanes) {
                let missing =
                    i32x16::splat(simd, if window.default_left { i32::MIN } else { i32::MAX });
                let zero = window.first_rank + 0x80;
                let low = low.is_nan().select(missing, i32x16::load_array(simd, ranks[0]) - zero);
                let high = high.is_nan().select(missing, i32x16::load_array(simd, ranks[1]) - zero);
                lane.0.as_chunks_mut::<RUN>().0[run] = narrow(low, high);
            }
        }
    }

    #[inline(always)]
    fn encode_answers<S: Simd>(&self, simd: S, values: &[f32], lanes: &mut [Lane]) {
        for (run, values) in values.as_chunks::<16>().0.iter().enumerate().take(ROWS / 16) {
            let mut answers = [&self.answers[..0]; 16];
            for (answers, &value) in answers.iter_mut().zip(values) {
                let code =
                    if value >= 0.0 { (value as u32 as usize).min(self.codes) } else { self.codes };
                *answers = &self.answers[(code + usize::from(value.is_nan())) * self.groups..]
                    [..self.groups];
            }
            for (group, lanes) in lanes.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let mut square = [u8x16::splat(simd, 0); 16];
                for (row, answers) in square.iter_mut().zip(answers) {
                    *row = u8x16::load_array_ref(simd, &answers[group]);
                }
                // Four perfect shuffles transpose it.
                let square = shuffle(shuffle(shuffle(shuffle(square))));
                for (lane, column) in lanes.iter_mut().zip(square) {
                    column.store_array(&mut lane.0.as_chunks_mut().0[run]);
                }
            }
        }
    }
}

#[inline(always)]
fn shuffle<S: Simd>(rows: [u8x16<S>; 16]) -> [u8x16<S>; 16] {
    let mut shuffled = rows;
    for k in 0..8 {
        (shuffled[2 * k], shuffled[2 * k + 1]) = rows[k].interleave(rows[k + 8]);
    }
    shuffled
}

/// Ranks among a few thresholds. NaN is below all of them if `DEFAULT_LEFT`, and otherwise above,
/// so missing values need no work of their own.
#[inline(always)]
fn count<S: Simd, const DEFAULT_LEFT: bool>(
    simd: S,
    thresholds: &[f32],
    runs: &[[f32; RUN]],
    lane: &mut Lane,
) {
    let start = if DEFAULT_LEFT { -0x80 } else { thresholds.len() as i32 - 0x80 };
    for (values, codes) in runs.iter().zip(lane.0.as_chunks_mut().0) {
        let (low, high) =
            (f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..]));
        let mut counts = [i32x16::splat(simd, start); 2];
        for &threshold in thresholds {
            for (count, values) in counts.iter_mut().zip([low, high]) {
                if DEFAULT_LEFT {
                    *count -= values.simd_ge(threshold).to_vector();
                } else {
                    *count += values.simd_lt(threshold).to_vector();
                }
            }
        }
        *codes = narrow(counts[0], counts[1]);
    }
}

/// Both vectors as signed bytes, saturated.
#[inline(always)]
fn narrow<S: Simd>(low: i32x16<S>, high: i32x16<S>) -> [u8; RUN] {
    let (low, high) = low.saturating_narrow(high).split();
    low.saturating_narrow(high).to_bytes().to_array()
}
