//! What a dataset holds of its table: values or bins, on the host, on a GPU or on both.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::Gpu;
use tensorwood_table::{Schema, Table};

use crate::DeviceTable;
use crate::bin::{Bins, Cuts, Shape};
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
        let _maker = self.1.lock().unwrap_or_else(PoisonError::into_inner);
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
    host: Once<Table<'static>>,
    /// What the last model trained on, and how it read the table. A search over other parameters
    /// then bins once.
    pub last_binned: Mutex<Option<(Schema, Arc<Binned>)>>,
}

impl Values {
    pub fn on_host(table: Table<'static>) -> Self {
        Self { device: None, host: Once::new(Some(table)), last_binned: Mutex::default() }
    }

    pub fn on_device(table: DeviceTable<'static>) -> Self {
        Self { device: Some(table), host: Once::new(None), last_binned: Mutex::default() }
    }

    pub fn host(&self) -> Result<&Table<'static>> {
        self.host.get(|| self.device.as_ref().expect("values are somewhere").to_host())
    }

    /// The same values under other names, or with other columns marked as codes.
    pub fn described(
        &self,
        names: Option<Vec<String>>,
        categorical: Option<Vec<bool>>,
    ) -> Result<Self> {
        if let Some(mut table) = self.device.clone() {
            table.describe(names, categorical.unwrap_or_else(|| table.categorical().to_vec()))?;
            return Ok(Self::on_device(table));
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
    host: Once<Arc<Bins>>,
    uploaded: OnGpu<DeviceBins>,
    layout: Once<Arc<Layout>>,
}

impl Binned {
    pub(super) fn on_host(bins: Bins, max_bin: u32) -> Arc<Self> {
        let (cuts, shapes) =
            (bins.cuts.clone(), bins.columns.iter().map(|column| column.shape).collect());
        let (host, uploaded, layout) =
            (Once::new(Some(Arc::new(bins))), OnGpu::default(), Once::new(None));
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

    pub fn host(&self) -> Result<&Arc<Bins>> {
        self.host.get(|| {
            self.made_on_device.as_ref().expect("bins are somewhere").download().map(Arc::new)
        })
    }

    pub fn layout(&self, cpu: Cpu) -> Result<&Arc<Layout>> {
        self.layout.get(|| Layout::new(cpu, self.host()?).map(Arc::new))
    }

    pub fn device(&self, gpu: &Gpu) -> Result<Arc<DeviceBins>> {
        match self.made_on_device.as_ref().filter(|bins| bins.gpu().ordinal() == gpu.ordinal()) {
            Some(bins) => Ok(bins.clone()),
            None => self.uploaded.get(gpu, || DeviceBins::upload(gpu, self.host()?)),
        }
    }
}
