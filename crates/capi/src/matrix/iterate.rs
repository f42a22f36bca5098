//! Matrices made from the batches of a caller's iterator.

use std::ffi::{c_int, c_void};

use tensorwood::boost::{Annotations, Batches, Cache, Dataset, DatasetBuilder, Field};
use tensorwood::table::Table;
use tensorwood::{Error, Result, ensure, error};

use super::create::Options;
use super::info::transposed;
use super::{Content, DMatrixHandle, Matrix, Proxy, create};
use crate::argument::{Text, bst_ulong, null, place, slice};
use crate::call::guard;
use crate::global;
use crate::source::{Lent, Source};

/// The caller's own iterator.
pub type DataIterHandle = *mut c_void;

/// Where `XGBCallbackSetData` puts a batch.
pub type DataHolderHandle = *mut c_void;

/// A batch of compressed rows. `label` and `weight` may be null.
#[repr(C)]
pub struct XGBoostBatchCSR {
    /// The number of rows.
    size: usize,
    columns: usize,
    offset: *mut i64,
    label: *mut f32,
    weight: *mut f32,
    index: *mut c_int,
    value: *mut f32,
}

type Reset = Option<extern "C" fn(DataIterHandle)>;
type Next = Option<extern "C" fn(DataIterHandle) -> c_int>;

/// An iterator whose `next` describes a batch to `proxy`. No lock is held while it runs.
struct Lender<'a> {
    iter: DataIterHandle,
    proxy: &'a Matrix,
    reset: extern "C" fn(DataIterHandle),
    next: extern "C" fn(DataIterHandle) -> c_int,
}

impl<'a> Lender<'a> {
    fn new(
        iter: DataIterHandle,
        proxy: &'a DMatrixHandle,
        reset: Reset,
        next: Next,
    ) -> Result<Self> {
        let (reset, next) =
            (reset.ok_or_else(|| null("reset"))?, next.ok_or_else(|| null("next"))?);
        Ok(Self { iter, proxy: proxy.get()?, reset, next })
    }

    fn advance(&self) -> Result<bool> {
        // The last batch's memory may be gone once `next` is called.
        self.proxy.change_proxy(|proxy| proxy.source = None)?;
        Ok((self.next)(self.iter) != 0)
    }

    fn read<R>(&self, work: impl FnOnce(Lent, Annotations) -> Result<R>) -> Result<R> {
        let Proxy { source, mut annotations, .. } =
            self.proxy.read_proxy(|proxy| Ok(proxy.clone()))?;
        let source =
            source.ok_or_else(|| error!("the iterator's `next` gave its proxy no data"))?;
        let rows = source.lend()?;
        let labels =
            annotations.field(Field::Label).map(|all| transposed(all.to_vec(), rows.rows()));
        annotations.set_field(Field::Label, labels);
        work(rows, annotations)
    }

    /// Lets `build` make a dataset in memory, in a second pass. A lone batch is read where it lies.
    fn build(
        &self,
        options: &Options,
        build: impl FnOnce(DatasetBuilder) -> Result<Dataset>,
    ) -> Result<Dataset> {
        (self.reset)(self.iter);
        let mut count = 0;
        while self.advance()? {
            count += 1;
        }
        (self.reset)(self.iter);
        if count == 1 && self.advance()? {
            let built =
                self.read(|rows, about| rows.build(about, |builder| build(options.apply(builder))));
            (self.reset)(self.iter);
            return built;
        }
        let batches = self.copy(options, None)?;
        ensure!(
            batches.count() == count,
            "the iterator gave {count} batches, and then {}; its `reset` must go back to the first",
            batches.count()
        );
        batches.finish(build)
    }

    /// Copies the batches, and rewinds.
    fn copy(&self, options: &Options, cache: Option<Cache>) -> Result<Batches> {
        let mut batches = Batches::new(options.missing.0, options.threads(), cache.as_ref())?;
        (self.reset)(self.iter);
        let mut push_all = || -> Result<()> {
            while self.advance()? {
                self.read(|rows, annotations| batches.push(&rows.into_host()?, annotations))?;
            }
            Ok(())
        };
        let pushed = push_all();
        (self.reset)(self.iter);
        pushed.map(|()| batches)
    }
}

/// Makes a proxy, to describe batches to or to give a prediction its `base_margin`.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixCreate(out: Option<&mut DMatrixHandle>) -> c_int {
    guard(|| {
        place(out, "out").map(|out| *out = DMatrixHandle::new(Content::Proxy(Proxy::default())))
    })
}

fn lend(handle: DMatrixHandle, source: impl FnOnce() -> Result<Source>) -> c_int {
    guard(|| {
        let source = source()?;
        handle.get()?.change_proxy(|proxy| proxy.source = Some(source))
    })
}

/// Lends a proxy an array, until the iterator is next called.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixSetDataDense(handle: DMatrixHandle, data: Text) -> c_int {
    lend(handle, || Source::dense(data))
}

/// Lends a proxy compressed rows.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixSetDataCSR(
    handle: DMatrixHandle,
    indptr: Text,
    indices: Text,
    data: Text,
    ncol: bst_ulong,
) -> c_int {
    lend(handle, || Source::sparse([indptr, indices, data], true, ncol))
}

/// Lends a proxy a frame.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixSetDataColumnar(handle: DMatrixHandle, data: Text) -> c_int {
    lend(handle, || Source::frame(data, false))
}

/// Lends a proxy an array that is on a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixSetDataCudaArrayInterface(
    handle: DMatrixHandle,
    data: Text,
) -> c_int {
    lend(handle, || Source::on_device(data))
}

/// Lends a proxy a frame that is on a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGProxyDMatrixSetDataCudaColumnar(handle: DMatrixHandle, data: Text) -> c_int {
    lend(handle, || Source::frame(data, true))
}

/// Copies an iterator's batches. `next` describes one to `proxy`, or returns 0 after the last. They
/// stay on disk if `config` has a `cache_prefix`, and otherwise in memory.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromCallback(
    iter: DataIterHandle,
    proxy: DMatrixHandle,
    reset: Option<extern "C" fn(DataIterHandle)>,
    next: Option<extern "C" fn(DataIterHandle) -> c_int>,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create(out, || {
        let options = Options::read(config)?;
        let lender = Lender::new(iter, &proxy, reset, next)?;
        lender
            .copy(&options, options.has_prefix().then(|| options.cache()))?
            .finish(|builder| builder.build())
    })
}

/// As `XGDMatrixCreateFromCallback`, keeping only bins, in memory: those of `reference` unless it is null, or
/// else at most `max_bin` in `config` for each column.
#[unsafe(no_mangle)]
pub extern "C" fn XGQuantileDMatrixCreateFromCallback(
    iter: DataIterHandle,
    proxy: DMatrixHandle,
    reference: DMatrixHandle,
    reset: Option<extern "C" fn(DataIterHandle)>,
    next: Option<extern "C" fn(DataIterHandle) -> c_int>,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create(out, || {
        let options = Options::read(config)?;
        let lender = Lender::new(iter, &proxy, reset, next)?;
        lender.build(&options, |builder| bin(builder, &options, reference))
    })
}

fn bin(builder: DatasetBuilder, options: &Options, reference: DMatrixHandle) -> Result<Dataset> {
    match reference.optional() {
        Some(like) => like.read(|like| builder.build_quantiles(options.max_bin, Some(like))),
        None => builder.build_quantiles(options.max_bin, None),
    }
}

/// As `XGQuantileDMatrixCreateFromCallback`, with the bins in pages on disk: in the folder of the
/// `cache_prefix` in `config`, or else the temporary one. `min_cache_page_bytes` sets their size.
#[unsafe(no_mangle)]
pub extern "C" fn XGExtMemQuantileDMatrixCreateFromCallback(
    iter: DataIterHandle,
    proxy: DMatrixHandle,
    reference: DMatrixHandle,
    reset: Option<extern "C" fn(DataIterHandle)>,
    next: Option<extern "C" fn(DataIterHandle) -> c_int>,
    config: Text,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create(out, || {
        let options = Options::read(config)?;
        let batches =
            Lender::new(iter, &proxy, reset, next)?.copy(&options, Some(options.cache()))?;
        batches.finish(|builder| bin(builder, &options, reference))
    })
}

/// The batches so far, or why one could not be taken. The caller may not pass that on.
type Holder = Result<Batches, Error>;

unsafe extern "C" fn set_data(holder: DataHolderHandle, batch: XGBoostBatchCSR) -> c_int {
    guard(|| {
        // SAFETY: it is the holder that the callback was given, which nothing else uses meanwhile.
        let holder = unsafe { holder.cast::<Holder>().as_mut() }.ok_or_else(|| null("handle"))?;
        let batches = holder.as_mut().map_err(|error| error.clone())?;
        // SAFETY: the caller vouches for the batch.
        unsafe { batch.add_to(batches) }.inspect_err(|error| *holder = Err(error.clone()))
    })
}

impl XGBoostBatchCSR {
    /// # Safety
    ///
    /// Each pointer must be null, or have as many values as `size` and `offset` say.
    unsafe fn add_to(&self, batches: &mut Batches) -> Result<()> {
        let rows = self.size as u64;
        // SAFETY: as the caller promises.
        let offsets = unsafe { slice(self.offset, rows.saturating_add(1), "offset") }?;
        ensure!(
            offsets[0] >= 0 && offsets.is_sorted(),
            "a batch's offsets must rise from 0 or more"
        );
        let (start, end) = (offsets[0] as usize, offsets[self.size] as u64);
        // SAFETY: as the caller promises.
        let (indices, values) =
            unsafe { (slice(self.index, end, "index")?, slice(self.value, end, "value")?) };
        let offsets: Vec<i64> = offsets.iter().map(|offset| offset - offsets[0]).collect();
        let table = Table::from_csr(
            [self.size, self.columns],
            offsets,
            &indices[start..],
            &values[start..],
        )?;
        let mut annotations = Annotations::default();
        for (field, first) in [(Field::Label, self.label), (Field::Weight, self.weight)] {
            // SAFETY: as the caller promises.
            let values = (!first.is_null()).then(|| unsafe { slice(first, rows, field.name()) });
            annotations.set_field(field, values.transpose()?.map(Vec::from));
        }
        batches.push(&table.literal(), annotations)
    }
}

/// Copies batches of compressed rows. `callback` hands one to the function that it is given, or
/// returns 0 after the last. They stay in memory if `cache_info` is null or empty, and otherwise on
/// disk, as under that `cache_prefix`.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixCreateFromDataIter(
    data_handle: DataIterHandle,
    callback: Option<
        extern "C" fn(
            DataIterHandle,
            unsafe extern "C" fn(DataHolderHandle, XGBoostBatchCSR) -> c_int,
            DataHolderHandle,
        ) -> c_int,
    >,
    cache_info: Text,
    missing: f32,
    out: Option<&mut DMatrixHandle>,
) -> c_int {
    create(out, || {
        let callback = callback.ok_or_else(|| null("callback"))?;
        let prefix = cache_info.path("cache_info").ok().filter(|path| !path.as_os_str().is_empty());
        let cache = prefix.map(|prefix| Cache::from_prefix(Some(prefix), None));
        let mut holder: Holder = Batches::new(missing, global::threads(None), cache.as_ref());
        while holder.is_ok() && callback(data_handle, set_data, (&raw mut holder).cast()) != 0 {}
        holder?.finish(|builder| builder.build())
    })
}
