//! The bins of each block, row by row: in memory, or in pages on disk.
#![expect(unsafe_code, reason = "pages are mapped, which saves copying them at every level")]

use std::ops::{Deref, Range};

use memmap2::{Mmap, MmapOptions};
use tensorwood_base::{Cpu, Result};
use tensorwood_table::scratch::{Extent, ScratchFile, read_ahead};

use super::buffer::Buffer;
use super::layout::{Block, Lane, Lanes, Layout, WORD};
use super::rows::{shard_len, shard_ranges};
use crate::bin::{Bin, Bins, Packed, Store, with_packed};

/// One page of one block.
#[derive(Debug)]
pub(crate) enum Rows {
    /// A bin for each lane, row after row. Each is below the number of its lane's cells.
    Dense(Bytes),
    /// One list for each shard.
    Sparse(Vec<SparseShard>),
}

#[derive(Debug)]
pub(crate) enum Bytes {
    Made(Buffer<u8>),
    Mapped(Mmap),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Made(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

/// Row `r` adds to the histogram's `cells[starts[r]..starts[r + 1]]`.
#[derive(Debug)]
pub(crate) struct SparseShard {
    pub starts: Vec<u32>,
    pub cells: Packed,
}

/// For each page, the rows of each of a layout's blocks.
#[derive(Debug)]
pub(crate) enum Arranged {
    Memory(Vec<Rows>),
    Disk(ScratchFile, Vec<Vec<Saved>>),
}

#[derive(Debug)]
pub(crate) enum Saved {
    Dense(Extent<u8>),
    /// Each shard's starts, and the first byte of its cells.
    Sparse(Vec<(Extent<u32>, u64)>),
}

impl Arranged {
    pub fn new(cpu: Cpu, blocks: &[Block], store: &Store) -> Result<Self> {
        let arrange = |bins: &Bins, block: &Block| {
            let cpu = cpu.for_work(bins.rows * block.members.len());
            match &block.lanes {
                Some(lanes) => dense(cpu, bins, lanes),
                None => cpu
                    .map(shard_ranges(bins.rows), |rows| sparse(bins, block, &rows))
                    .map(Rows::Sparse),
            }
        };
        let folder = match store {
            Store::Memory(bins) => {
                let rows = blocks.iter().map(|block| arrange(bins, block));
                return rows.collect::<Result<_>>().map(Self::Memory);
            }
            Store::Disk(_) => store.folder().expect("pages are on a disk"),
        };
        let (file, mut pages) = (ScratchFile::new(folder)?, Vec::new());
        store.for_each_page(|_, bins| {
            let saved = blocks.iter().map(|block| arrange(bins, block)?.save(&file));
            saved.collect::<Result<_>>().map(|saved| pages.push(saved))
        })?;
        Ok(Self::Disk(file, pages))
    }
}

impl Layout {
    /// The rows of each block, if they are in memory.
    pub(super) fn resident_rows(&self) -> Option<&[Rows]> {
        if let Arranged::Memory(rows) = &self.arranged { Some(rows) } else { None }
    }

    /// Visits each page, with its number. Blocks that are not `wanted` may come without rows.
    pub(super) fn for_each_page(
        &self,
        wanted: impl Fn(usize) -> bool + Sync,
        mut visit: impl FnMut(usize, &[Rows]) -> Result<()>,
    ) -> Result<()> {
        let (file, pages) = match &self.arranged {
            Arranged::Memory(rows) => return visit(0, rows),
            Arranged::Disk(file, pages) => (file, pages),
        };
        let load = |page: usize| -> Result<Vec<_>> {
            let load = |(index, saved): (usize, &Saved)| match wanted(index) {
                true => saved.load(file, &self.blocks[index]),
                false => Ok(Rows::Sparse(Vec::new())),
            };
            pages[page].iter().enumerate().map(load).collect()
        };
        read_ahead(pages.len(), load, |page, rows| visit(page, &rows))
    }
}

impl Rows {
    fn save(&self, file: &ScratchFile) -> Result<Saved> {
        let save = |SparseShard { starts, cells }: &SparseShard| {
            Ok((file.append(starts)?, with_packed!(cells, cells => file.append(cells)?.start)))
        };
        match self {
            Self::Dense(bytes) => file.append(bytes).map(Saved::Dense),
            Self::Sparse(shards) => {
                shards.iter().map(save).collect::<Result<_>>().map(Saved::Sparse)
            }
        }
    }
}

impl Saved {
    fn load(&self, file: &ScratchFile, block: &Block) -> Result<Rows> {
        let load = |&(starts, first_byte): &(Extent<u32>, u64)| {
            let starts = file.read(starts)?;
            let len = starts[starts.len() - 1] as usize;
            Ok(SparseShard {
                starts,
                cells: Packed::read(file, block.cells as u32, first_byte, len)?,
            })
        };
        match self {
            Self::Dense(bytes) => {
                let mapped = map(file, bytes).map_err(|cause| file.unreadable(&cause))?;
                Ok(Rows::Dense(Bytes::Mapped(mapped)))
            }
            Self::Sparse(shards) => {
                shards.iter().map(load).collect::<Result<_>>().map(Rows::Sparse)
            }
        }
    }
}

/// Maps an array, and reads it from the disk now: a failure then is an error, not a signal.
fn map(file: &ScratchFile, bytes: &Extent<u8>) -> std::io::Result<Mmap> {
    // SAFETY: the file has no name by which anything else could change it, and its arrays are
    // written only once.
    let mapped = unsafe { MmapOptions::new().offset(bytes.start).len(bytes.len).map(file.file()) }?;
    #[cfg(target_os = "linux")]
    match mapped.advise(memmap2::Advice::PopulateRead) {
        // Kernels before 5.14 lack it.
        Err(cause) if cause.kind() == std::io::ErrorKind::InvalidInput => {}
        outcome => return outcome.map(|()| mapped),
    }
    mapped.advise(memmap2::Advice::WillNeed).map(|()| mapped)
}

fn dense(cpu: Cpu, bins: &Bins, &Lanes { ref lanes, width, stride }: &Lanes) -> Result<Rows> {
    let mut bytes = Buffer::zeroed((bins.rows * stride + WORD) * width)?;
    let shards =
        shard_ranges(bins.rows).zip(bytes.chunks_mut(shard_len(bins.rows) * stride * width));
    cpu.for_each(shards, |(rows, bytes)| match width {
        1 => fill_dense::<u8>(bins, lanes, stride, rows, bytes),
        2 => fill_dense::<u16>(bins, lanes, stride, rows, bytes),
        _ => fill_dense::<u32>(bins, lanes, stride, rows, bytes),
    })?;
    Ok(Rows::Dense(Bytes::Made(bytes)))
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

fn sparse(bins: &Bins, block: &Block, rows: &Range<usize>) -> SparseShard {
    let columns =
        || block.members.iter().map(|member| (member, &bins.columns[member.feature as usize]));
    let mut starts = vec![0; rows.len() + 1];
    for (member, column) in columns() {
        column.for_each_stored(rows, |row, bin| {
            starts[row + 1] += u32::from(bin != member.skipped as usize)
        });
    }
    (0..rows.len()).for_each(|row| starts[row + 1] += starts[row]);
    let (mut ends, spare) = (starts.clone(), starts[rows.len()]);
    // A skipped bin is written to a spare place at the end, which costs less than a branch.
    let mut cells = Packed::zeros(block.cells as u32, spare as usize + 1);
    with_packed!(&mut cells, cells => for (member, column) in columns() {
        column.for_each_stored(rows, |row, bin| {
            let is_listed = bin != member.skipped as usize;
            let at = std::hint::select_unpredictable(is_listed, ends[row], spare);
            cells[at as usize] = Bin::narrow(member.offset + bin as u32);
            ends[row] += u32::from(is_listed);
        });
    });
    SparseShard { starts, cells }
}
