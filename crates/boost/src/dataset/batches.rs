//! Rows that arrive a batch at a time.

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_table::Table;

use super::{Annotations, Field};

/// Collects batches of rows in memory. A dataset built of them is that of all the rows at once.
///
/// ```
/// use tensorwood_boost::{Annotations, Batches, Dataset, Field};
/// use tensorwood_table::Table;
///
/// let mut batches = Batches::default();
/// for value in [1.0, 2.0] {
///     let fields = vec![(Field::Label, vec![value])];
///     batches.push(&Table::from_rows(&[value; 3], 3)?, Annotations { fields, ..Default::default() })?;
/// }
/// let (table, annotations) = batches.finish()?;
/// let data = Dataset::builder(&table).annotated(annotations).build()?;
/// assert_eq!((data.rows(), data.labels()), (2, Some(&[1.0, 2.0][..])));
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Batches {
    tables: Vec<Table<'static>>,
    annotations: Vec<Annotations>,
    threads: usize,
}

impl Batches {
    /// No batches yet. They are copied by `threads`, where 0 leaves it to the `threads` knob.
    pub fn new(threads: usize) -> Self {
        Self { threads, ..Self::default() }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.tables.len()
    }
    /// Adds a copy of a batch.
    ///
    /// # Errors
    ///
    /// If its names or types do not suit it, or the call is interrupted.
    pub fn push(&mut self, table: &Table, annotations: Annotations) -> Result<()> {
        self.tables.push(annotations.describe(table.clone())?.into_owned(Cpu::new(self.threads)?)?);
        self.annotations.push(annotations);
        Ok(())
    }

    /// All the rows, named and marked, with what came with them.
    ///
    /// # Errors
    ///
    /// If there is no batch, they differ in their columns, or only some have a field.
    pub fn finish(self) -> Result<(Table<'static>, Annotations)> {
        let rows: Vec<_> = self.tables.iter().map(Table::rows).collect();
        let table = Table::concat(self.tables)?;
        let last = self.annotations.last().expect("there was a table to join");
        let mut all = Annotations { types: last.types.clone(), ..Annotations::default() };
        let filled: Vec<_> = rows.into_iter().zip(&self.annotations).filter(|b| b.0 > 0).collect();
        for field in Field::ALL {
            let values = if field == Field::FeatureWeights {
                self.annotations.iter().rev().find_map(|batch| batch.field(field)).map(Vec::from)
            } else {
                let parts = parts(&filled, field.name(), |batch| batch.field(field))?;
                parts.map(|parts| join(field, &parts)).transpose()?
            };
            all.set_field(field, values);
        }
        all.groups = parts(&filled, "group", |batch| batch.groups.as_deref())?.map(flatten);
        all.qid = parts(&filled, "qid", |batch| batch.qid.as_deref())?.map(flatten);
        Ok((table, all))
    }
}

/// A batch's number of rows, and its share of a field.
type Part<'a, T> = (usize, &'a [T]);

/// What `get` finds in every batch, or nothing if it finds none.
fn parts<'a, T>(
    batches: &[(usize, &'a Annotations)],
    name: &str,
    get: impl Fn(&'a Annotations) -> Option<&'a [T]>,
) -> Result<Option<Vec<Part<'a, T>>>> {
    let parts = batches.iter().filter_map(|&(rows, batch)| Some((rows, get(batch)?)));
    let parts: Vec<_> = parts.collect();
    ensure!(
        parts.is_empty() || parts.len() == batches.len(),
        "only {} of {} batches have `{name}`; give it with all or none",
        parts.len(),
        batches.len()
    );
    Ok((!parts.is_empty()).then_some(parts))
}

fn flatten<T: Copy>(parts: Vec<Part<T>>) -> Vec<T> {
    parts.into_iter().flat_map(|(_, values)| values).copied().collect()
}

fn join(field: Field, parts: &[Part<f32>]) -> Result<Vec<f32>> {
    let width = (parts[0].1.len() / parts[0].0).max(1);
    // Weights may be for groups, which the dataset checks.
    let are_for_groups = field == Field::Weight && parts.iter().all(|p| p.1.len() <= p.0);
    for (index, (rows, values)) in parts.iter().enumerate() {
        ensure!(
            are_for_groups || values.len() == rows * width,
            "batch {index} has {rows} rows, but {} values of `{}`",
            values.len(),
            field.name()
        );
    }
    if field != Field::Label {
        return Ok(flatten(parts.to_vec()));
    }
    let run = |target| parts.iter().flat_map(move |(rows, all)| &all[target * rows..][..*rows]);
    Ok((0..width).flat_map(run).copied().collect())
}
