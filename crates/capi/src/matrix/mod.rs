//! `DMatrix`: a dataset, or a proxy that describes the batch which is being lent.

mod create;
mod export;
mod info;
mod iterate;

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

pub use info::Words;
use tensorwood::boost::{Annotations, Dataset, Field};
use tensorwood::{Error, Result, ensure, error};

use crate::argument::place;
use crate::call::guard;
use crate::entries::Entries;
use crate::source::Source;

/// A matrix, or a proxy for one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DMatrixHandle(*mut c_void);

pub struct Matrix {
    content: RwLock<Content>,
    pub entries: Entries,
}

#[expect(clippy::large_enum_variant, reason = "a matrix has only one")]
enum Content {
    Data(Dataset),
    Proxy(Proxy),
}

#[derive(Clone, Default)]
pub struct Proxy {
    source: Option<Source>,
    /// Its labels are row after row, as they came.
    annotations: Annotations,
    margin_shape: [usize; 2],
}

impl Proxy {
    /// Its base margins, if they are flat or have a row for each of `rows`.
    pub fn base_margin(&self, rows: usize) -> Result<Option<Vec<f32>>> {
        let (values, shape) = (self.annotations.field(Field::BaseMargin), self.margin_shape);
        ensure!(
            values.is_none() || shape[0] == rows || shape.contains(&1),
            "the data has {rows} rows, but `base_margin` has the shape {shape:?}"
        );
        Ok(values.map(Vec::from))
    }
}

impl DMatrixHandle {
    #[inline]
    pub fn get(&self) -> Result<&Matrix> {
        self.optional().ok_or_else(|| error!("the DMatrix's handle is null; make the matrix first"))
    }

    #[inline]
    pub fn optional(&self) -> Option<&Matrix> {
        // SAFETY: a handle is null or live.
        unsafe { self.0.cast::<Matrix>().as_ref() }
    }

    /// A reference that does not keep the matrix from being freed.
    pub fn watch(&self) -> Result<Weak<Matrix>> {
        self.get()?;
        // SAFETY: a live handle came from `Arc::into_raw`, and its count is left as it is.
        Ok(Arc::downgrade(&ManuallyDrop::new(unsafe { Arc::from_raw(self.0.cast()) })))
    }

    fn new(content: Content) -> Self {
        let matrix = Matrix { content: RwLock::new(content), entries: Entries::default() };
        Self(Arc::into_raw(Arc::new(matrix)).cast_mut().cast())
    }
}

/// The body of a function that makes a matrix.
fn create(out: Option<&mut DMatrixHandle>, make: impl FnOnce() -> Result<Dataset>) -> c_int {
    guard(|| {
        let out = place(out, "out")?;
        *out = DMatrixHandle::new(Content::Data(make()?));
        Ok(())
    })
}

impl Matrix {
    fn content(&self) -> RwLockReadGuard<'_, Content> {
        self.content.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn content_mut(&self) -> RwLockWriteGuard<'_, Content> {
        self.content.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<R>(&self, work: impl FnOnce(&Dataset) -> Result<R>) -> Result<R> {
        match &*self.content() {
            Content::Data(data) => work(data),
            Content::Proxy(_) => Err(error!("a proxy only lends batches; make a DMatrix of them")),
        }
    }

    pub fn read_proxy<R>(&self, work: impl FnOnce(&Proxy) -> Result<R>) -> Result<R> {
        match &*self.content() {
            Content::Proxy(proxy) => work(proxy),
            Content::Data(_) => Err(not_a_proxy()),
        }
    }

    fn change_proxy(&self, work: impl FnOnce(&mut Proxy)) -> Result<()> {
        let Content::Proxy(proxy) = &mut *self.content_mut() else { return Err(not_a_proxy()) };
        work(proxy);
        Ok(())
    }
}

fn not_a_proxy() -> Error {
    error!("this DMatrix is not a proxy; pass one from `XGProxyDMatrixCreate`")
}

/// Frees a matrix or a proxy, and every result that it has returned.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixFree(handle: DMatrixHandle) -> c_int {
    guard(|| {
        handle.get()?;
        // SAFETY: a live handle came from `Arc::into_raw`, and this is its last use.
        drop(unsafe { Arc::from_raw(handle.0.cast::<Matrix>()) });
        Ok(())
    })
}
