//! The columns to learn from, in memory or on disk.

use std::path::Path;

use tensorwood::boost::{Dataset, DatasetBuilder};
use tensorwood::table::files::{self, Data, Request};
use tensorwood::table::{Chunks, Schema, Table};
use tensorwood::warning::warn;
use tensorwood::{Cpu, Result};

/// How files are read.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub cpu: Cpu,
    /// The number that means missing.
    pub marker: Option<f32>,
    /// The folder for what stays on disk.
    pub cache: Option<&'a Path>,
}

pub trait Features: Sized {
    fn read(path: &Path, request: &Request, access: Access) -> Result<Data<Self>>;

    fn rows(&self) -> usize;

    fn names(&self) -> Option<&[String]>;

    fn schema(&self) -> Result<Schema>;

    fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Self>;

    /// Visits each part with the number of its first row.
    fn for_each(&self, visit: impl FnMut(usize, &Table<'static>) -> Result<()>) -> Result<()>;

    fn builder(&self) -> DatasetBuilder<'_>;
}

impl Features for Table<'static> {
    fn read(path: &Path, request: &Request, access: Access) -> Result<Data> {
        files::read(path, request, access.cpu)
    }

    fn rows(&self) -> usize {
        self.rows()
    }

    fn names(&self) -> Option<&[String]> {
        self.names()
    }

    fn schema(&self) -> Result<Schema> {
        Schema::of(self, f32::NAN)
    }

    fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Self> {
        self.take_rows(cpu, rows)
    }

    fn for_each(&self, mut visit: impl FnMut(usize, &Self) -> Result<()>) -> Result<()> {
        visit(0, self)
    }

    fn builder(&self) -> DatasetBuilder<'_> {
        Dataset::builder(self)
    }
}

impl Features for Chunks {
    fn read(path: &Path, request: &Request, access: Access) -> Result<Data<Self>> {
        let chunks = Self::new(access.cache, access.marker.unwrap_or(f32::NAN))?;
        files::read_chunks(path, request, access.cpu, chunks)
    }

    fn rows(&self) -> usize {
        self.rows()
    }

    fn names(&self) -> Option<&[String]> {
        self.outline().names()
    }

    fn schema(&self) -> Result<Schema> {
        Ok(self.schema())
    }

    fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Self> {
        if rows.is_sorted() {
            return self.select(rows);
        }
        warn(
            "the table is read into memory to group its rows; sort the files by query to avoid that",
        );
        let mut moved = Self::new(self.folder(), self.missing())?;
        moved.push(cpu, &self.to_table()?.take_rows(cpu, rows)?).map(|()| moved)
    }

    fn for_each(&self, visit: impl FnMut(usize, &Table<'static>) -> Result<()>) -> Result<()> {
        self.for_each(visit)
    }

    fn builder(&self) -> DatasetBuilder<'_> {
        Dataset::builder_of_chunks(self)
    }
}
