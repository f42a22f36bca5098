//! What a dataset holds of its table: values or bins, in memory, on disk or on a GPU.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use tensorwood_base::{Cpu, Result, lock};
use tensorwood_collective::Group;
use tensorwood_cuda::Gpu;
use tensorwood_table::{Chunks, Schema, Table};

use crate::DeviceTable;
use crate::bin::{Cuts, Shape, Store};
use crate::cuda::{DeviceBins, OnGpu};
use crate::grow::Layout;

/// A value that one thread makes while any others wait, and that nobody changes afterwards.
#[derive(Debug)]
pub(super) struct Once<T>(OnceLock<T>, Mutex<()>);

impl<T> Once<T> {
    fn new(value: Option<T>) -> Self {
        Self(value.map_or_else(OnceLock::new, OnceLock::from), Mutex::new(()))
    }

    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.0.get() {
            return Ok(value);
        }
        let _maker = lock(&self.1);
        match self.0.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.0.get_or_init(|| value)),
        }
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a dataset has only one")]
pub(super) enum Content {
    Values(Values),
    Bins(Arc<Binned>),
}

#[derive(Debug)]
pub(super) struct Values {
    /// Set if they came from a GPU.
    pub device: Option<DeviceTable<'static>>,
    /// Set if they are on disk. Only what cannot take them in chunks has them read into memory.
    pub chunks: Option<Chunks>,
    host: Once<Table<'static>>,
    /// What the last model trained on, and how it read the table. A search over other parameters
    /// then bins once.
    pub last_binned: Mutex<Option<(Schema, Arc<Binned>)>>,
}

impl Values {
    pub fn on_host(table: Table<'static>) -> Self {
        Self { host: Once::new(Some(table)), ..Self::nowhere() }
    }

    pub fn on_device(table: DeviceTable<'static>) -> Self {
        Self { device: Some(table), ..Self::nowhere() }
    }

    pub fn on_disk(chunks: Chunks) -> Self {
        Self { chunks: Some(chunks), ..Self::nowhere() }
    }

    fn nowhere() -> Self {
        Self { device: None, chunks: None, host: Once::new(None), last_binned: Mutex::default() }
    }

    pub fn host(&self) -> Result<&Table<'static>> {
        self.host.get(|| match &self.device {
            Some(table) => table.to_host(),
            None => self.chunks.as_ref().expect("values are somewhere").to_table(),
        })
    }

    /// The same values under other names, or with other columns marked as codes.
    pub fn described(
        &self,
        names: Option<&[String]>,
        categorical: Option<Vec<bool>>,
    ) -> Result<Self> {
        let names = names.map(<[_]>::to_vec);
        if let Some(mut table) = self.device.clone() {
            table.describe(names, categorical.unwrap_or_else(|| table.categorical().to_vec()))?;
            return Ok(Self::on_device(table));
        }
        if let (Some(chunks), None) = (&self.chunks, &categorical) {
            return Ok(Self::on_disk(chunks.clone().with_names(names)));
        }
        let mut table = self.host()?.clone();
        table.set_names(names)?;
        categorical.into_iter().try_fold(table, Table::with_categorical).map(Self::on_host)
    }

    pub fn schema(&self, missing: f32) -> Result<Schema> {
        match &self.device {
            Some(table) => table.schema(missing),
            None => Schema::of(self.host()?, missing),
        }
    }
}

/// Bins, in each form that has been needed so far.
#[derive(Debug)]
pub(crate) struct Binned {
    pub cuts: Arc<[Cuts]>,
    pub shapes: Vec<Shape>,
    pub max_bin: u32,
    /// Set if they were made on a GPU.
    made_on_device: Option<Arc<DeviceBins>>,
    host: Once<Store>,
    uploaded: OnGpu<DeviceBins>,
    layout: Once<Arc<Layout>>,
}

impl Binned {
    pub(super) fn on_host(store: impl Into<Store>, max_bin: u32) -> Arc<Self> {
        let store = store.into();
        let (cuts, shapes) = (store.cuts().clone(), store.shapes());
        let (host, uploaded, layout) = (Once::new(Some(store)), OnGpu::default(), Once::new(None));
        Arc::new(Self { cuts, shapes, max_bin, made_on_device: None, host, uploaded, layout })
    }

    pub(super) fn on_device(bins: DeviceBins, max_bin: u32) -> Arc<Self> {
        let (cuts, shapes) = (bins.cuts.clone(), bins.shapes.clone());
        let (host, uploaded, layout) = (Once::new(None), OnGpu::default(), Once::new(None));
        Arc::new(Self {
            cuts,
            shapes,
            max_bin,
            made_on_device: Some(Arc::new(bins)),
            host,
            uploaded,
            layout,
        })
    }

    pub fn host(&self) -> Result<&Store> {
        self.host.get(|| {
            self.made_on_device.as_ref().expect("bins are somewhere").download().map(Store::from)
        })
    }

    /// Where its pages are, if they are on disk.
    pub fn folder(&self) -> Option<&Path> {
        self.host.0.get()?.folder()
    }

    /// That for several workers depends on all their rows, and is not kept.
    pub fn layout(&self, cpu: Cpu, group: &Group) -> Result<Arc<Layout>> {
        let make = || Layout::new(cpu, group, self.host()?).map(Arc::new);
        if group.is_alone() { self.layout.get(make).cloned() } else { make() }
    }

    /// The bins must not be in pages.
    pub fn device(&self, gpu: &Gpu) -> Result<Arc<DeviceBins>> {
        match self.made_on_device.as_ref().filter(|bins| bins.gpu().ordinal() == gpu.ordinal()) {
            Some(bins) => Ok(bins.clone()),
            None => self.uploaded.get(gpu, || match self.host()? {
                Store::Memory(bins) => DeviceBins::upload(gpu, bins),
                Store::Disk(_) => unreachable!("pages train on the CPU"),
            }),
        }
    }
}
