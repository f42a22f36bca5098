//! Rows that arrive a batch at a time.

use std::path::{Path, PathBuf};

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_collective::Group;
use tensorwood_table::{Chunks, Table};

use super::{Annotations, Dataset, DatasetBuilder, Field};

/// Where the rows of a dataset that does not fit in memory are kept.
#[derive(Clone, Debug)]
pub struct Cache {
    /// The folder on whose disk its files are. They have no names, and go when the dataset does.
    pub folder: PathBuf,
    /// See [`DatasetBuilder::page_bytes`].
    pub page_bytes: usize,
}

impl Cache {
    /// Two pages are in memory at a time.
    pub const PAGE_BYTES: usize = 32 << 20;

    /// The cache for XGBoost's `cache_prefix` and `min_cache_page_bytes`. The prefix is a folder, or
    /// the start of the name of a file in one. Without any, it is in the temporary folder.
    pub fn from_prefix(prefix: Option<&Path>, page_bytes: Option<usize>) -> Self {
        let folder = match prefix.filter(|prefix| !prefix.as_os_str().is_empty()) {
            None => std::env::temp_dir(),
            Some(path) if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                path.into()
            }
            Some(path) => Path::new(".").join(path).parent().unwrap_or(path).into(),
        };
        // Pages are made later too, by when the process may have moved.
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder, page_bytes: page_bytes.unwrap_or(Self::PAGE_BYTES) }
    }
}

/// Collects batches of rows, in memory or on disk. A dataset built of them is that of all the rows
/// at once.
///
/// ```
/// use tensorwood_boost::{Annotations, Batches, Field};
/// use tensorwood_table::Table;
///
/// let mut batches = Batches::default();
/// for value in [1.0, 2.0] {
///     let fields = vec![(Field::Label, vec![value])];
///     batches.push(&Table::from_rows(&[value; 3], 3)?, Annotations { fields, ..Default::default() })?;
/// }
/// let data = batches.finish(|builder| builder.build())?;
/// assert_eq!((data.rows(), data.labels()), (2, Some(&[1.0, 2.0][..])));
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Batches {
    /// Those that are to be joined into one table.
    tables: Vec<Table<'static>>,
    /// Or else all the rows, and the size of their pages.
    chunks: Option<(Chunks, usize)>,
    /// Each batch's rows, and what came with them.
    annotations: Vec<(usize, Annotations)>,
    missing: Option<f32>,
    threads: usize,
}

impl Batches {
    /// No batches yet. `missing` marks their missing values. They are copied by `threads`, where 0
    /// leaves it to the `threads` knob, into the `cache` or else into memory.
    ///
    /// # Errors
    ///
    /// If no file can be made in the cache's folder.
    pub fn new(missing: f32, threads: usize, cache: Option<&Cache>) -> Result<Self> {
        let page_bytes = cache.map_or(Cache::PAGE_BYTES, |cache| cache.page_bytes);
        let chunks = (cache.is_some() || Group::current().has_joined())
            .then(|| Chunks::new(cache.map(|cache| &*cache.folder), missing));
        let chunks = chunks.transpose()?.map(|chunks| (chunks, page_bytes));
        Ok(Self { chunks, missing: Some(missing), threads, ..Self::default() })
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.annotations.len()
    }

    /// Their rows in all.
    pub fn rows(&self) -> usize {
        self.annotations.iter().map(|(rows, _)| rows).sum()
    }

    /// Adds a copy of a batch.
    ///
    /// # Errors
    ///
    /// If its names or types do not suit it, the disk is full, or the call is interrupted.
    pub fn push(&mut self, table: &Table, annotations: Annotations) -> Result<()> {
        let (table, cpu, index) =
            (annotations.describe(table.clone())?, Cpu::new(self.threads)?, self.count());
        let rows = table.rows();
        match &mut self.chunks {
            Some((chunks, _)) => {
                chunks
                    .push(cpu, &table)
                    .map_err(|error| error.context(format_args!("batch {index}")))?;
            }
            None => self.tables.push(table.into_owned(cpu)?),
        }
        self.annotations.push((rows, annotations));
        Ok(())
    }

    /// Lets `build` make a dataset of all the rows, with what came with them.
    ///
    /// # Errors
    ///
    /// If there is no batch, they differ in their columns, only some have a field, or `build` fails.
    pub fn finish(
        mut self,
        build: impl FnOnce(DatasetBuilder) -> Result<Dataset>,
    ) -> Result<Dataset> {
        let table;
        let builder = match &self.chunks {
            Some((chunks, page_bytes)) => {
                ensure!(
                    self.count() > 0 || !Group::current().is_alone(),
                    "there must be at least 1 batch of rows, but there is none"
                );
                Dataset::builder_of_chunks(chunks).page_bytes(*page_bytes)
            }
            None => {
                table = Table::concat(std::mem::take(&mut self.tables))?;
                Dataset::builder(&table).missing(self.missing.unwrap_or(f32::NAN))
            }
        };
        let annotations = join_all(&std::mem::take(&mut self.annotations))?;
        build(builder.threads(self.threads).annotated(annotations))
    }
}

fn join_all(batches: &[(usize, Annotations)]) -> Result<Annotations> {
    let filled: Vec<_> =
        batches.iter().filter(|b| b.0 > 0).map(|(rows, batch)| (*rows, batch)).collect();
    let last = filled.last().map(|b| b.1).or(batches.last().map(|b| &b.1));
    let mut all =
        Annotations { types: last.and_then(|last| last.types.clone()), ..Annotations::default() };
    for field in Field::ALL {
        let values = if field == Field::FeatureWeights {
            batches.iter().rev().find_map(|(_, batch)| batch.field(field)).map(Vec::from)
        } else {
            let parts = parts(&filled, field.name(), |batch| batch.field(field))?;
            parts.map(|parts| join(field, &parts)).transpose()?
        };
        all.set_field(field, values);
    }
    all.groups = parts(&filled, "group", |batch| batch.groups.as_deref())?.map(flatten);
    all.qid = parts(&filled, "qid", |batch| batch.qid.as_deref())?.map(flatten);
    Ok(all)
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
