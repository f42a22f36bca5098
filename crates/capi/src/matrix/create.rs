//! Matrices made from arrays, files and other matrices.

use std::ffi::c_int;
use std::path::PathBuf;

use serde::Deserialize;
use tensorwood::boost::{Annotations, Cache, Dataset, DatasetBuilder};
use tensorwood::{Result, ensure, error};

use super::{DMatrixHandle, create};
use crate::argument::{Missing, Text, bst_ulong, slice};
use crate::array::Array;
use crate::global;
use crate::source::{Lent, Source};

/// The `config` of every constructor.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Options {
    pub missing: Missing,
    nthread: Option<i64>,
    data_split_mode: i64,
    pub max_bin: Option<u32>,
    uri: Option<PathBuf>,
    cache_prefix: Option<PathBuf>,
    min_cache_page_bytes: Option<i64>,
}

impl Options {
    pub fn read(config: Text) -> Result<Self> {
        let options: Self = config.json("config")?;
        ensure!(options.data_split_mode == 0, "`data_split_mode` must be 0, which splits by row");
        Ok(options)
    }

    pub fn plain(missing: f32, threads: c_int) -> Self {
        Self { missing: Missing(missing), nthread: Some(threads.into()), ..Self::default() }
    }

    pub fn threads(&self) -> usize {
        global::threads(self.nthread)
    }

    pub fn has_prefix(&self) -> bool {
        self.cache_prefix.as_ref().is_some_and(|prefix| !prefix.as_os_str().is_empty())
    }

    /// A negative size stands for the usual one.
    pub fn cache(&self) -> Cache {
        let page_bytes = self.min_cache_page_bytes.and_then(|bytes| bytes.try_into().ok());
        Cache::from_prefix(self.cache_prefix.as_deref(), page_bytes)
    }

    pub fn apply<'t>(&self, builder: DatasetBuilder<'t>) -> DatasetBuilder<'t> {
        builder.missing(self.missing.0).threads(self.threads())
    }

    /// A dataset that keeps a copy of the values.
    pub fn build(&self, rows: Lent, annotations: Annotations) -> Result<Dataset> {
        rows.build(annotations, |builder| self.apply(builder).build())
    }
}

fn create_from(
    source: impl FnOnce() -> Result<Source>,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create(out, || Options::read(config)?.build(source()?.lend()?, Annotations::default()))
}

/// Copies an array. `config` may have `missing` and `nthread`.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromDense(
    data: Text,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::dense(data), config, out)
}

/// Copies compressed rows. An absent entry is missing.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromCSR(
    indptr: Text,
    indices: Text,
    data: Text,
    ncol: bst_ulong,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::sparse([indptr, indices, data], true, ncol), config, out)
}

/// Copies compressed columns. An absent entry is missing.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromCSC(
    indptr: Text,
    indices: Text,
    data: Text,
    nrow: bst_ulong,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::sparse([indptr, indices, data], false, nrow), config, out)
}

/// Copies a frame: a JSON list of columns, each an array or a pair of names and codes.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromColumnar(
    data: Text,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::frame(data, false), config, out)
}

/// Copies an array that is on a GPU, within that GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromCudaArrayInterface(
    data: Text,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::on_device(data), config, out)
}

/// Copies a frame that is on a GPU to the host.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromCudaColumnar(
    data: Text,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create_from(|| Source::frame(data, true), config, out)
}

/// Copies `nrow` rows of `ncol` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixCreateFromMat(
    data: *const f32,
    nrow: bst_ulong,
    ncol: bst_ulong,
    missing: f32,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    // SAFETY: the two have one contract.
    unsafe { XGDMatrixCreateFromMat_omp(data, nrow, ncol, missing, out, 0) }
}

/// As `XGDMatrixCreateFromMat`, on `nthread` threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixCreateFromMat_omp(
    data: *const f32,
    nrow: bst_ulong,
    ncol: bst_ulong,
    missing: f32,
    out: Option<&mut DMatrixHandle>,
    nthread: c_int,
) -> c_int {
    create(out, || {
        // SAFETY: the caller vouches for that many values.
        let source = Source::Dense(unsafe { Array::packed(data, "=f4", &[nrow, ncol]) });
        Options::plain(missing, nthread).build(source.lend()?, Annotations::default())
    })
}

/// Reads the file that `uri` in `config` names: LIBSVM, CSV, Parquet or a saved matrix.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromURI(config: Text, out: Option<&mut DMatrixHandle>) -> c_int {
    create(out, || {
        let options = Options::read(config)?;
        let uri = options.uri.as_ref().ok_or_else(|| error!("`config` has no `uri`"))?;
        if Dataset::is_saved(uri) { Dataset::load_literal(uri) } else { read_table(uri, &options) }
    })
}

#[cfg(feature = "files")]
fn read_table(uri: &std::path::Path, options: &Options) -> Result<Dataset> {
    use tensorwood::boost::Field;
    use tensorwood::table::files::{self, Request};

    let data = files::read_uri(uri, &Request::default(), tensorwood::Cpu::new(options.threads())?)?;
    let is_numeric = data.label.as_ref().is_none_or(|label| label.categories().is_none());
    ensure!(is_numeric, "the labels in {} are text; number them from 0", uri.display());
    let mut annotations = Annotations { qid: data.queries, ..Annotations::default() };
    annotations.set_field(Field::Label, data.label.map(|label| label.to_f32()));
    annotations.set_field(Field::Weight, data.weights);
    options.build(Lent::Host(data.table.literal()), annotations)
}

#[cfg(not(feature = "files"))]
fn read_table(uri: &std::path::Path, _: &Options) -> Result<Dataset> {
    Err(error!("cannot read {}: this library was built without the feature `files`", uri.display()))
}

/// Copies the rows that `idxset` lists. A matrix with query groups is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSliceDMatrix(
    handle: DMatrixHandle,
    idxset: *const c_int,
    len: bst_ulong,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    // SAFETY: the two have one contract.
    unsafe { XGDMatrixSliceDMatrixEx(handle, idxset, len, out, 0) }
}

/// As `XGDMatrixSliceDMatrix`, but query groups may be cut if `allow_groups` is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSliceDMatrixEx(
    handle: DMatrixHandle,
    idxset: *const c_int,
    len: bst_ulong,
    out: Option<&mut DMatrixHandle>,
    allow_groups: c_int,
) -> c_int {
    create(out, || {
        // SAFETY: the caller vouches for `len` rows.
        let rows = unsafe { slice(idxset, len, "idxset") }?.iter();
        let rows = rows.map(|&row| row.try_into().map_err(|_| error!("there is no row {row}")));
        let rows: Vec<usize> = rows.collect::<Result<_>>()?;
        handle.get()?.read(|data| data.slice(&rows, allow_groups != 0))
    })
}
