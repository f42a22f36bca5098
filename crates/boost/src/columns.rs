//! A table's values, column by column.

use tensorwood_base::{Cpu, Result, interrupt, memory};
use tensorwood_table::View;

/// A task reads this many columns, a cache line of a row-major table, and this many rows at once.
const TILE: (usize, usize) = (16, 1024);
/// Columns of a tile start this far apart, which keeps them in different cache sets.
const STRIDE: usize = TILE.1 + 16;

/// The values of one column. NaN is missing.
#[derive(Debug, Default)]
pub(crate) struct Values {
    pub values: Vec<f32>,
    /// For a sparse column, the ascending rows that they belong to.
    pub rows: Option<Vec<u32>>,
}

impl Values {
    /// The values that are not missing, with their rows.
    pub fn entries(&self) -> impl Iterator<Item = (u32, f32)> {
        let row = |at: usize| self.rows.as_ref().map_or(at as u32, |rows| rows[at]);
        let present = self.values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        present.map(move |(at, &value)| (row(at), value))
    }
}

/// A copy of every column.
pub(crate) fn read_all(cpu: Cpu, view: &View) -> Result<Vec<Values>> {
    crate::bin::check_rows(view.rows())?;
    if view.is_sparse() {
        let sparse = |(rows, values)| Values { values, rows: Some(rows) };
        return Ok(read_sparse(cpu, view)?.into_iter().map(sparse).collect());
    }
    check_room(view, view.rows().saturating_mul(view.columns()), size_of::<f32>())?;
    map_groups(cpu, view, |features| {
        let empty = |_| Values { values: Vec::with_capacity(view.rows()), rows: None };
        let mut columns: Vec<_> = features.iter().map(empty).collect();
        for_each_tile(cpu, view, features, |k, _, values| columns[k].values.extend(values))?;
        Ok(columns)
    })
}

/// Checks that the columns of `view` can be copied, with `count` values of `size` bytes.
fn check_room(view: &View, count: usize, size: usize) -> Result<()> {
    let (rows, columns) = (view.rows(), view.columns());
    let bytes = count.saturating_mul(size).saturating_add(columns * 2 * size_of::<Values>());
    memory::check(bytes, 1, format_args!("a copy of {rows} rows and {columns} columns"))
}

/// What `work` makes of each column of a dense table, given groups that are best read together.
pub(crate) fn map_groups<R: Send>(
    cpu: Cpu,
    view: &View,
    work: impl Fn(&[u32]) -> Result<Vec<R>> + Sync,
) -> Result<Vec<R>> {
    let features: Vec<u32> = (0..view.columns() as u32).collect();
    let groups = features.chunks(group_len(cpu, features.len()));
    let results = cpu.map(groups, work)?.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(results.into_iter().flatten().collect())
}

/// How many of this many dense columns a task should read.
pub(crate) fn group_len(cpu: Cpu, columns: usize) -> usize {
    let tasks = columns.div_ceil(TILE.0).next_multiple_of(cpu.threads());
    columns.div_ceil(tasks.max(1)).max(1)
}

/// Visits `features` a run of rows at a time, each with its position among them.
pub(crate) fn for_each_tile(
    cpu: Cpu,
    view: &View,
    features: &[u32],
    mut visit: impl FnMut(usize, std::ops::Range<usize>, &[f32]),
) -> Result<()> {
    let mut tile = vec![0.0; features.len() * STRIDE];
    for start in (0..view.rows()).step_by(TILE.1) {
        let rows = start..view.rows().min(start + TILE.1);
        view.read_columns(cpu.level(), features, rows.clone(), &mut tile, STRIDE);
        for (k, values) in tile.chunks(STRIDE).enumerate() {
            visit(k, rows.clone(), &values[..rows.len()]);
        }
        interrupt::poll()?;
    }
    Ok(())
}

/// The rows and values of each column's entries in a sparse table.
pub(crate) fn read_sparse(cpu: Cpu, view: &View) -> Result<Vec<(Vec<u32>, Vec<f32>)>> {
    check_room(view, view.entries(), size_of::<(u32, f32)>())?;
    let mut counts = vec![0_usize; view.columns()];
    (0..view.rows()).for_each(|row| view.for_each_entry(row, |f, _| counts[f as usize] += 1));
    let mut columns: Vec<_> =
        counts.iter().map(|&n| (Vec::with_capacity(n), Vec::with_capacity(n))).collect();
    // Each thread reads everything and fills its own columns, since the writes are the cost.
    let share = counts.iter().sum::<usize>() / cpu.threads() + 1;
    let (mut rest, mut first, mut shares) = (&mut columns[..], 0, Vec::new());
    while !rest.is_empty() {
        let mut taken = 0;
        let mut len = 0;
        while len < rest.len() && taken < share {
            taken += counts[first + len];
            len += 1;
        }
        shares.push((first, rest.split_off_mut(..len).unwrap_or_default()));
        first += len;
    }
    cpu.for_each(shares, |(first, columns)| {
        for row in 0..view.rows() {
            view.for_each_entry(row, |feature, value| {
                let ours = columns.get_mut((feature as usize).wrapping_sub(first));
                if let Some((rows, values)) = ours {
                    rows.push(row as u32);
                    values.push(value);
                }
            });
        }
    })?;
    Ok(columns)
}
