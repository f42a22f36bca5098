//! A table that is never in one piece.

use std::path::Path;
use std::sync::Arc;

use tensorwood_base::warning::{capture, warn};
use tensorwood_base::{Cpu, Result, blocks, ensure};

use crate::column::Dictionary;
use crate::pack::{Packer, Unpacker};
use crate::scratch::{Extent, ScratchFile, read_ahead};
use crate::table::Storage;
use crate::{Column, Csr, Matrix, Outline, Schema, Table};

/// A chunk on disk has about this many values.
const CHUNK_VALUES: usize = 1 << 21;

/// A table as runs of rows, which are in memory or in a scratch file. Clones share them.
#[derive(Clone, Debug)]
pub struct Chunks {
    missing: f32,
    outline: Outline,
    /// No rows, under the names and the flags of the widest part.
    meaning: Option<Table<'static>>,
    chunks: Vec<Chunk>,
    file: Option<Arc<ScratchFile>>,
    has_warned: bool,
}

#[derive(Clone, Debug)]
struct Chunk {
    rows: usize,
    entries: usize,
    place: Arc<Place>,
    /// Those of the rows in its place that it consists of, unless it has them all.
    chosen: Option<Arc<[u32]>>,
}

#[derive(Debug)]
enum Place {
    Memory(Table<'static>),
    /// With its shape as it lies, and whether that is column by column.
    Dense(Extent<f32>, [usize; 2], bool),
    Sparse(Extent<u64>, Extent<u32>, Extent<f32>),
    Frame(usize, Vec<(Values, Names)>),
}

#[derive(Debug)]
enum Values {
    Floats(Extent<f32>),
    /// Integers that `f32` would round may yet be matched with categories. They have a mask.
    Integers(Extent<i64>, Extent<u8>),
}

#[derive(Debug)]
enum Names {
    /// None, or those that the outline holds in any case.
    Held(Option<Dictionary>),
    Saved {
        names: Extent<u8>,
        interned: bool,
    },
}

impl Chunks {
    /// No rows yet. They will be kept on the disk of `folder`, or without one in memory. `missing`
    /// marks their missing values.
    ///
    /// # Errors
    ///
    /// If no file can be made in the folder.
    pub fn new(folder: Option<&Path>, missing: f32) -> Result<Self> {
        let file = folder.map(ScratchFile::new).transpose()?.map(Arc::new);
        let (outline, chunks) = Default::default();
        Ok(Self { missing, outline, meaning: None, chunks, file, has_warned: false })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.sizes().map(|(rows, _)| rows).sum()
    }

    /// The number that marks a missing value.
    pub fn missing(&self) -> f32 {
        self.missing
    }

    /// What its rows tell of its columns.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// The schema of all the rows.
    pub fn schema(&self) -> Schema {
        self.outline.schema(self.missing)
    }

    /// Where the rows are, unless they are in memory.
    pub fn folder(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.folder())
    }

    /// Each chunk's rows, of which it has at least one, and about how many values it stores.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.chunks.iter().map(|chunk| (chunk.rows, chunk.entries))
    }

    /// The same rows on disk under other names, of which there must be one for each column.
    #[must_use]
    pub fn with_names(mut self, names: Option<Vec<String>>) -> Self {
        let names = names.map(Arc::from);
        self.meaning.iter_mut().for_each(|meaning| meaning.names.clone_from(&names));
        self.outline.names = names;
        self
    }

    /// Adds a copy of some rows. If any are sparse, all become so, as in [`Table::concat`].
    ///
    /// # Errors
    ///
    /// If they do not have the columns of those before, the disk is full, or the call is interrupted.
    pub fn push(&mut self, cpu: Cpu, table: &Table) -> Result<()> {
        if table.is_sparse() != self.outline.is_sparse() && self.outline.columns() > 0 {
            if !table.is_sparse() {
                return self.push(cpu, &to_sparse(table)?);
            }
            let mut sparse = Self::new(self.folder(), self.missing)?;
            self.for_each(|_, part| sparse.push(cpu, &to_sparse(part)?))?;
            *self = sparse;
        }
        self.note(table)?;
        // No schema remembers a literal table's marker.
        let blanked = if table.is_literal() { self.missing } else { f32::NAN };
        let Some(file) = self.file.clone() else {
            return table.to_blanked(cpu, blanked).map(|copy| self.hold(copy));
        };
        let chunks = table.entries().div_ceil(CHUNK_VALUES).max(1);
        for rows in blocks(0..table.rows(), table.rows().div_ceil(chunks).max(1)) {
            let mut part = table.take_rows(cpu, &Vec::from_iter(rows))?;
            if part.is_frame() || !blanked.is_nan() {
                part = part.to_blanked(cpu, blanked)?;
            }
            let place = self.save(&file, &part)?.into();
            self.chunks.push(Chunk {
                rows: part.rows(),
                entries: part.entries(),
                place,
                chosen: None,
            });
        }
        Ok(())
    }

    fn note(&mut self, table: &Table) -> Result<()> {
        self.outline.merge(Outline::of(table, self.missing)?)?;
        if table.columns() == self.outline.columns() {
            self.meaning =
                Some(table.lend_meaning(Storage::Frame { rows: 0, columns: Vec::new() }));
        }
        if !self.has_warned {
            let ((), warnings) = capture(|| table.warn_of_merged_values());
            self.has_warned = !warnings.is_empty();
            warnings.into_iter().for_each(warn);
        }
        Ok(())
    }

    fn hold(&mut self, table: Table<'static>) {
        let (rows, entries, place) = (table.rows(), table.entries(), Place::Memory(table).into());
        self.chunks.extend((rows > 0).then_some(Chunk { rows, entries, place, chosen: None }));
    }

    /// `part` is a copy, so a dense one holds adjacent `f32`s.
    fn save(&self, file: &ScratchFile, part: &Table) -> Result<Place> {
        Ok(match &part.storage {
            Storage::Dense(matrix) => {
                let by_column = matrix.as_slice::<f32>().is_none();
                let lying = if by_column { matrix.clone().transposed() } else { matrix.clone() };
                let values = file.append(lying.as_slice().expect("a copy has no gaps"))?;
                Place::Dense(values, [lying.rows(), lying.columns()], by_column)
            }
            Storage::Sparse(_) => {
                let mut csr = Csr::default();
                csr.extend(&part.stored()?, |_| true)?;
                let (offsets, indices) = (file.append(&csr.offsets)?, file.append(&csr.indices)?);
                Place::Sparse(offsets, indices, file.append(&csr.values)?)
            }
            Storage::Frame { rows, columns } => {
                let save = |(at, column)| {
                    Ok((save_values(file, column)?, self.save_names(file, at, column)?))
                };
                Place::Frame(*rows, columns.iter().enumerate().map(save).collect::<Result<_>>()?)
            }
        })
    }

    fn save_names(&self, file: &ScratchFile, position: usize, column: &Column) -> Result<Names> {
        let Some(&Dictionary { ref categories, interned }) = column.dictionary() else {
            return Ok(Names::Held(None));
        };
        if let Some(all) =
            self.outline.dictionary(position).filter(|all| all.categories == *categories)
        {
            return Ok(Names::Held(Some(all)));
        }
        Ok(Names::Saved {
            names: file.append(&Packer::default().categories(categories).0)?,
            interned,
        })
    }

    /// A table of only these `rows`, which must ascend. It copies none of them, and keeps the
    /// outline.
    ///
    /// # Errors
    ///
    /// If they do not ascend, or one does not exist.
    pub fn select(&self, mut rows: &[usize]) -> Result<Self> {
        ensure!(
            rows.is_sorted_by(|a, b| a < b) && rows.last().is_none_or(|&last| last < self.rows()),
            "rows that are not in memory can be chosen, but not reordered"
        );
        let mut end = 0;
        let select = |chunk: &Chunk| {
            let start = end;
            end += chunk.rows;
            let own = rows.split_off(..rows.partition_point(|&row| row < end))?;
            let place = |row: &usize| {
                chunk.chosen.as_ref().map_or((row - start) as u32, |all| all[row - start])
            };
            let (chosen, entries) =
                (own.iter().map(place).collect(), chunk.entries * own.len() / chunk.rows);
            let place = chunk.place.clone();
            (!own.is_empty()).then_some(Chunk {
                rows: own.len(),
                entries,
                place,
                chosen: Some(chosen),
            })
        };
        Ok(Self { chunks: self.chunks.iter().filter_map(select).collect(), ..self.clone() })
    }

    /// Visits each chunk with the number of its first row, reading the next meanwhile. Their
    /// categories may differ, so read them through a [`Schema`].
    ///
    /// # Errors
    ///
    /// Those of `visit`, or if the disk fails or the call is interrupted.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(usize, &Table<'static>) -> Result<()>,
    ) -> Result<()> {
        let mut end = 0;
        let visit = |_, table: Table<'static>| {
            end += table.rows();
            visit(end - table.rows(), &table)
        };
        read_ahead(self.chunks.len(), |index| self.load(&self.chunks[index]), visit)
    }

    /// All the rows, in memory.
    ///
    /// # Errors
    ///
    /// If the disk fails, or the call is interrupted.
    pub fn to_table(&self) -> Result<Table<'static>> {
        let (mut parts, kinds) = (Vec::new(), self.schema().kinds);
        self.for_each(|_, part| {
            parts.push(if kinds.is_empty() { part.clone() } else { part.recoded(&kinds)? });
            Ok(())
        })?;
        if parts.is_empty() {
            let empty = Matrix::from(Vec::<f32>::new()).folded([0, self.outline.columns()]);
            parts.push(self.with_meaning(Table::from_matrix(empty)));
        }
        let mut whole = Table::concat(parts)?;
        if let Storage::Frame { columns, .. } = &mut whole.storage {
            // Recoding forgets which categories came as text.
            for (position, column) in columns.iter_mut().enumerate() {
                *column = column.clone().with_dictionary(self.outline.dictionary(position));
            }
        }
        Ok(whole)
    }

    fn load(&self, chunk: &Chunk) -> Result<Table<'static>> {
        let file = || self.file.as_deref().expect("a chunk was saved there");
        let table = match &*chunk.place {
            Place::Memory(table) => table.clone(),
            &Place::Dense(values, shape, by_column) => {
                let lying = Matrix::from(file().read(values)?).folded(shape);
                self.with_meaning(Table::from_matrix(if by_column {
                    lying.transposed()
                } else {
                    lying
                }))
            }
            &Place::Sparse(offsets, indices, values) => {
                let (offsets, indices) = (file().read(offsets)?, file().read(indices)?);
                let csr = Csr { offsets, indices, values: file().read(values)? };
                self.with_meaning(csr.into_table(self.outline.columns())?)
            }
            Place::Frame(rows, columns) => {
                let columns =
                    columns.iter().map(|(values, names)| load_column(file(), values, names));
                self.with_meaning(Table::frame(*rows, columns.collect::<Result<_>>()?))
            }
        };
        let Some(chosen) = &chunk.chosen else { return Ok(table) };
        table.take_rows(Cpu::new(1)?, &Vec::from_iter(chosen.iter().map(|&row| row as usize)))
    }

    fn with_meaning(&self, table: Table<'static>) -> Table<'static> {
        match &self.meaning {
            Some(meaning) => meaning.lend_meaning(table.storage),
            None => table,
        }
    }
}

fn to_sparse(table: &Table) -> Result<Table<'static>> {
    let mut csr = Csr::default();
    csr.extend(&table.stored()?, |value| !value.is_nan())?;
    Ok(table.lend_meaning(csr.into_table(table.columns())?.storage))
}

fn save_values(file: &ScratchFile, column: &Column) -> Result<Values> {
    let narrow = |value: &Option<i128>| i64::try_from(value.unwrap_or(0)).ok();
    if let Some(given) = column.to_integers()
        && let Some(integers) = given.iter().map(narrow).collect::<Option<Vec<_>>>()
    {
        let mask = Vec::from_iter(given.iter().map(|value| u8::from(value.is_none())));
        return Ok(Values::Integers(file.append(&integers)?, file.append(&mask)?));
    }
    file.append(&column.to_f32()).map(Values::Floats)
}

fn load_column(file: &ScratchFile, values: &Values, names: &Names) -> Result<Column<'static>> {
    let column = match *values {
        Values::Floats(values) => Column::new(file.read(values)?),
        Values::Integers(values, mask) => Column::masked(file.read(values)?, file.read(mask)?)?,
    };
    Ok(column.with_dictionary(match *names {
        Names::Held(ref dictionary) => dictionary.clone(),
        Names::Saved { names, interned } => Some(Dictionary {
            categories: Unpacker(&file.read(names)?).categories()?.into(),
            interned,
        }),
    }))
}
