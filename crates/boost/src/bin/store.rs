//! Where a table's bins are: in memory, or in pages on disk.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result};
use tensorwood_table::scratch::{Extent, ScratchFile, read_ahead};

use super::{Bins, Column, Cuts, Packed, Shape, Tally, with_packed};

/// Binned columns. Those in memory count as one page.
#[derive(Clone, Debug)]
pub(crate) enum Store {
    Memory(Arc<Bins>),
    Disk(Arc<Pages>),
}

/// Finds those columns of a page that were asked for, by their features.
pub(crate) type Columns<'a> = &'a dyn Fn(u32) -> &'a Column;

impl From<Bins> for Store {
    fn from(bins: Bins) -> Self {
        Self::Memory(bins.into())
    }
}

impl Store {
    pub fn rows(&self) -> usize {
        match self {
            Self::Memory(bins) => bins.rows,
            Self::Disk(pages) => pages.rows(),
        }
    }

    pub fn cuts(&self) -> &Arc<[Cuts]> {
        match self {
            Self::Memory(bins) => &bins.cuts,
            Self::Disk(pages) => &pages.cuts,
        }
    }

    pub fn shapes(&self) -> Vec<Shape> {
        match self {
            Self::Memory(bins) => bins.columns.iter().map(|column| column.shape).collect(),
            Self::Disk(pages) => pages.shapes.clone(),
        }
    }

    /// Where the pages are, if they are on disk.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Memory(_) => None,
            Self::Disk(pages) => Some(pages.file.folder()),
        }
    }

    /// The rows of each page.
    pub fn pages(&self) -> Vec<Range<usize>> {
        match self {
            Self::Memory(bins) => std::iter::once(0..bins.rows).collect(),
            Self::Disk(pages) => pages.pages.iter().map(|page| page.rows.clone()).collect(),
        }
    }

    pub fn tallies(&self, cpu: Cpu) -> Result<Vec<Tally>> {
        match self {
            Self::Memory(bins) => bins.tallies(cpu),
            Self::Disk(pages) => Ok(pages.tallies.clone()),
        }
    }

    /// Visits each page, with the number of its first row.
    pub fn for_each_page(&self, mut visit: impl FnMut(usize, &Bins) -> Result<()>) -> Result<()> {
        let all = match self {
            Self::Memory(bins) => return visit(0, bins),
            Self::Disk(pages) => pages,
        };
        let load = |index: usize| {
            let page = &all.pages[index];
            let places = all.file.read(page.places)?.into_iter().zip(&all.shapes);
            let columns = places.map(|(place, &shape)| all.read(place, shape));
            let (rows, cuts) = (page.rows.len(), all.cuts.clone());
            Ok(Bins { rows, cuts, columns: columns.collect::<Result<_>>()? })
        };
        read_ahead(all.pages.len(), load, |index, bins| visit(all.pages[index].rows.start, &bins))
    }

    /// Visits the columns of `features` in each page, with its number.
    pub fn for_each_columns(
        &self,
        features: impl Iterator<Item = u32>,
        mut visit: impl FnMut(usize, Columns) -> Result<()>,
    ) -> Result<()> {
        let all = match self {
            Self::Memory(bins) => return visit(0, &|feature| &bins.columns[feature as usize]),
            Self::Disk(pages) => pages,
        };
        let mut features = Vec::from_iter(features);
        features.sort_unstable();
        features.dedup();
        let load = |index: usize| -> Result<Vec<_>> {
            let read = |&feature: &u32| {
                let skipped = u64::from(feature) * size_of::<Place>() as u64;
                let place =
                    all.file.read(Extent::new(all.pages[index].places.start + skipped, 1))?;
                all.read(place[0], all.shapes[feature as usize])
            };
            features.iter().map(read).collect()
        };
        read_ahead(all.pages.len(), load, |index, columns| {
            visit(index, &|feature| &columns[features.partition_point(|&other| other < feature)])
        })
    }
}

/// Runs of rows in a scratch file, each column by column. A column has one shape in all of them.
#[derive(Debug)]
pub(crate) struct Pages {
    cuts: Arc<[Cuts]>,
    shapes: Vec<Shape>,
    tallies: Vec<Tally>,
    file: ScratchFile,
    pages: Vec<Page>,
}

#[derive(Debug)]
struct Page {
    rows: Range<usize>,
    /// One for each column. They are on disk too, as a sparse table may have millions.
    places: Extent<Place>,
}

/// Where a column's bins start, how many there are, and for a sparse one where its rows start.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Place {
    bins: u64,
    len: u64,
    present: u64,
}

const DENSE: u64 = u64::MAX;

impl Pages {
    pub(super) fn new(folder: &Path, cuts: Arc<[Cuts]>, shapes: Vec<Shape>) -> Result<Self> {
        let (file, tallies) = (ScratchFile::new(folder)?, vec![Tally::default(); shapes.len()]);
        Ok(Self { cuts, shapes, tallies, file, pages: Vec::new() })
    }

    fn rows(&self) -> usize {
        self.pages.last().map_or(0, |page| page.rows.end)
    }

    pub(super) fn push(&mut self, cpu: Cpu, bins: &Bins) -> Result<()> {
        for (all, own) in self.tallies.iter_mut().zip(bins.tallies(cpu)?) {
            *all = all.merge(own);
        }
        let write = |Column { bins, present, .. }: &Column| {
            let (bins, len) =
                with_packed!(bins, bins => (self.file.append(bins)?.start, bins.len() as u64));
            let present = present.as_ref().map(|rows| self.file.append(rows)).transpose()?;
            Ok(Place { bins, len, present: present.map_or(DENSE, |rows| rows.start) })
        };
        let places =
            self.file.append(&bins.columns.iter().map(write).collect::<Result<Vec<_>>>()?)?;
        self.pages.push(Page { rows: self.rows()..self.rows() + bins.rows, places });
        Ok(())
    }

    fn read(&self, Place { bins, len, present }: Place, shape: Shape) -> Result<Column> {
        let present =
            (present != DENSE).then(|| self.file.read(Extent::new(present, len as usize)));
        let bins = Packed::read(&self.file, shape.height, bins, len as usize)?;
        Ok(Column { bins, present: present.transpose()?, shape })
    }
}

impl Packed {
    /// Reads `len` bins below `height`, from byte `start`.
    pub fn read(file: &ScratchFile, height: u32, start: u64, len: usize) -> Result<Self> {
        Ok(match Self::width(height) {
            1 => Self::U8(file.read(Extent::new(start, len))?),
            2 => Self::U16(file.read(Extent::new(start, len))?),
            _ => Self::U32(file.read(Extent::new(start, len))?),
        })
    }
}
