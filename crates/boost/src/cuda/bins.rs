//! A binned table in a GPU's memory, and the layout of its histograms.
//!
//! Dense columns whose bins fit a byte are stored in slabs of a warp's width. The others, wide or
//! sparse, are listed row by row as the cells that they add to.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Result, ensure};
use tensorwood_cuda::{Buffer, Gpu, Grid, Module};

use super::{NONE, WARP, kernels};
use crate::bin::{Bins, Column, Cuts, Packed, Shape, with_packed};

/// A listed column with more bins than this has a slab to itself, as padding would be dear.
const TALLEST_SHARED: u32 = 4096;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Place {
    cell: u32,
    step: u32,
    height: u32,
    byte: u32,
}

impl Place {
    pub fn is_listed(&self) -> bool {
        self.byte == NONE
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawBins {
    rows: usize,
    bytes: u64,
    starts: u64,
    cells: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slab {
    first_cell: u32,
    lanes: u32,
    height: u32,
    first_member: u32,
    members: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Member {
    feature: u32,
    height: u32,
    has_missing: u32,
    exported: u32,
}

#[derive(Debug)]
pub(crate) struct DeviceBins {
    pub rows: usize,
    pub cuts: Arc<[Cuts]>,
    pub shapes: Vec<Shape>,
    pub(super) module: Module,
    pub(super) places: Vec<Place>,
    /// Those of bytes come first.
    pub(super) slabs: Buffer<Slab>,
    pub(super) byte_slabs: usize,
    pub(super) members: Buffer<Member>,
    /// The cells of a histogram.
    pub(super) cells: usize,
    /// The categorical columns, each with its start among the cells that the host searches.
    pub(super) exported: Vec<(u32, usize)>,
    pub(super) exported_cells: usize,
    bytes: Buffer<u8>,
    starts: Buffer<u64>,
    pub(super) listed: Buffer<u32>,
}

impl DeviceBins {
    /// Room for a table with every row in bin 0, and for `entries` listed cells.
    pub(super) fn zeros(
        gpu: &Gpu,
        rows: usize,
        cuts: Arc<[Cuts]>,
        shapes: Vec<Shape>,
        is_listed: impl Fn(usize) -> bool,
        entries: usize,
    ) -> Result<Self> {
        let kind = |feature: usize| (is_listed(feature), shapes[feature].height > TALLEST_SHARED);
        let mut order: Vec<usize> = (0..shapes.len()).collect();
        order.sort_by_key(|&feature| (kind(feature), !shapes[feature].height));
        let mut places = vec![Place::default(); shapes.len()];
        let (mut slabs, mut members, mut exported) = (Vec::new(), Vec::new(), Vec::new());
        let (mut cells, mut exported_cells, mut byte_slabs) = (0, 0, 0);
        for alike in order.chunk_by(|&a, &b| kind(a) == kind(b)) {
            let (is_listed, is_tall) = kind(alike[0]);
            for features in alike.chunks(if is_tall { 1 } else { WARP }) {
                let lanes =
                    if is_listed { features.len().next_power_of_two() } else { WARP } as u32;
                let (first_cell, height) = (cells as u32, shapes[features[0]].height);
                cells += lanes as usize * height as usize;
                ensure!(
                    cells < NONE as usize,
                    "the table has too many bins for a GPU; lower `max_bin`"
                );
                slabs.push(Slab {
                    first_cell,
                    lanes,
                    height,
                    first_member: members.len() as u32,
                    members: features.len() as u32,
                });
                for (&feature, lane) in features.iter().zip(0..) {
                    let Shape { height, has_missing, .. } = shapes[feature];
                    let byte = if is_listed { NONE } else { (byte_slabs * WARP) as u32 + lane };
                    places[feature] = Place { cell: first_cell + lane, step: lanes, height, byte };
                    let mut member = Member {
                        feature: feature as u32,
                        height,
                        has_missing: has_missing.into(),
                        exported: NONE,
                    };
                    if let Cuts::Categories { .. } = cuts[feature] {
                        member.exported = exported_cells as u32;
                        exported.push((member.feature, exported_cells));
                        exported_cells += height as usize;
                    }
                    members.push(member);
                }
                byte_slabs += usize::from(!is_listed);
            }
        }
        Ok(Self {
            module: kernels(gpu)?,
            bytes: gpu.zeros(byte_slabs * WARP * rows)?,
            starts: gpu.zeros(if byte_slabs < slabs.len() { rows + 1 } else { 0 })?,
            listed: gpu.allocate(entries)?,
            slabs: gpu.upload(&slabs)?,
            members: gpu.upload(&members)?,
            rows,
            cuts,
            shapes,
            places,
            byte_slabs,
            cells,
            exported,
            exported_cells,
        })
    }

    pub fn upload(gpu: &Gpu, bins: &Bins) -> Result<Self> {
        let (columns, rows) = (&bins.columns, 0..bins.rows);
        let bytes_of = |feature: usize| match &columns[feature] {
            Column { bins: Packed::U8(bytes), present: None, .. } => Some(bytes),
            _ => None,
        };
        let listed = || (0..columns.len()).filter(|&feature| bytes_of(feature).is_none());
        let mut ends = vec![0_u64; if listed().next().is_some() { bins.rows + 1 } else { 0 }];
        listed().for_each(|f| {
            columns[f].for_each_stored(&rows, |row, bin| ends[row + 1] += u64::from(bin > 0))
        });
        (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
        let mut cells = vec![0; ends.last().map_or(0, |&entries| entries as usize)];

        let shapes = columns.iter().map(|column| column.shape).collect();
        let mut copy = Self::zeros(
            gpu,
            bins.rows,
            bins.cuts.clone(),
            shapes,
            |f| bytes_of(f).is_none(),
            cells.len(),
        )?;
        copy.starts.write(0, &ends)?;
        for feature in listed() {
            let Place { cell, step, .. } = copy.places[feature];
            columns[feature].for_each_stored(&rows, |row, bin| {
                if bin > 0 {
                    cells[ends[row] as usize] = cell + bin as u32 * step;
                    ends[row] += 1;
                }
            });
        }
        copy.listed.write(0, &cells)?;
        let mut column = gpu.allocate(bins.rows)?;
        for (place, bytes) in
            (0..columns.len()).filter_map(|f| Some((copy.places[f], bytes_of(f)?)))
        {
            column.write(0, bytes)?;
            // SAFETY: the place is in a slab of bytes, and the column has one for each row.
            unsafe {
                copy.module.launch(
                    c"put_column",
                    Grid::covering(bins.rows),
                    &[&copy.raw(), &place, &column],
                )
            }?;
        }
        Ok(copy)
    }

    pub fn download(&self) -> Result<Bins> {
        let column = |(&shape, place): (&Shape, &Place)| {
            let width = Packed::width(shape.height);
            let (bytes, mut bins) = (
                self.gpu().allocate::<u8>(self.rows * width)?,
                Packed::zeros(shape.height, self.rows),
            );
            // SAFETY: the place is this table's, and there are `width` bytes for each row.
            unsafe {
                self.module.launch(
                    c"take_column",
                    Grid::covering(self.rows),
                    &[&self.raw(), place, &width, &bytes],
                )
            }?;
            with_packed!(&mut bins, bins => bytes.read(0, bytemuck::cast_slice_mut(bins)))?;
            Ok(Column { bins, present: None, shape })
        };
        let columns = self.shapes.iter().zip(&self.places).map(column).collect::<Result<_>>()?;
        Ok(Bins { rows: self.rows, cuts: self.cuts.clone(), columns })
    }

    pub fn gpu(&self) -> &Gpu {
        self.module.gpu()
    }

    pub(super) fn raw(&self) -> RawBins {
        RawBins {
            rows: self.rows,
            bytes: self.bytes.at(0),
            starts: self.starts.at(0),
            cells: self.listed.at(0),
        }
    }
}
