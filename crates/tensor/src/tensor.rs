//! The handle, and what can be asked of it.

use std::fmt::{self, Debug};
use std::iter::{repeat_n, zip};
use std::sync::Arc;

use tensorwood_base::{Result, ensure};

use crate::autograd::{History, View};
use crate::layout::{self, Layout};
use crate::memory::Storage;
use crate::{Buffer, DType, Dims, Element, Scalar, with_element};

/// An array of any number of dimensions, on the CPU.
///
/// Cloning gives another handle to the same tensor; [`duplicate`](Self::duplicate) copies it. Its
/// shape never changes. Any thread may read or write its elements: each operation locks them.
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    storage: Arc<Storage>,
    layout: Layout,
    numel: usize,
    span: usize,
    dtype: DType,
    is_contiguous: bool,
    history: History,
}

impl Tensor {
    #[inline]
    pub(crate) fn new(
        storage: Arc<Storage>,
        dtype: DType,
        mut layout: Layout,
        view: Option<View>,
    ) -> Self {
        let (numel, is_contiguous) = (layout.shape.iter().product(), layout.is_contiguous());
        let span = if is_contiguous { numel } else { layout.span() };
        if numel == 0 {
            layout.offset = 0;
        }
        assert!(
            (layout.offset + span) * dtype.size() <= storage.size,
            "a view stays in its storage"
        );
        let history = History::new(view);
        Self(Arc::new(Inner { storage, layout, numel, span, dtype, is_contiguous, history }))
    }

    /// A copy of `values`, in row-major order.
    ///
    /// # Errors
    ///
    /// If `shape` does not have that many elements.
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Self> {
        let len = values.len();
        ensure!(layout::count(shape)? == len, "{len} values do not fill the shape {shape:?}");
        let mut buffer = Buffer::new(len)?;
        buffer.copy_from_slice(values);
        Ok(buffer.into_tensor(shape))
    }

    /// The elements in row-major order, cast to `T`.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let (values, mut copy) = (self.values()?, Vec::new());
        tensorwood_base::memory::reserve(&mut copy, values.len(), "a copy of the tensor")?;
        copy.extend_from_slice(&values);
        Ok(copy)
    }

    /// The only element.
    ///
    /// # Errors
    ///
    /// If there is not exactly one.
    pub fn item(&self) -> Result<Scalar> {
        let count = self.numel();
        ensure!(self.dtype() != DType::String, Type: "a string is not a number; see `strings.to_number`");
        ensure!(
            count == 1,
            "a tensor with {count} elements cannot be converted to one number; reduce it first, as \
             with `sum()`, `any()` or `all()`"
        );
        Ok(with_element!(self.dtype(), T => self.read::<T>()[0].to_scalar()))
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.0.layout.shape
    }

    /// How many elements apart neighbours lie, in each dimension.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.0.layout.strides
    }

    /// Where the first element lies in the storage.
    #[inline]
    pub fn offset(&self) -> usize {
        self.0.layout.offset
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The number of dimensions.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.0.numel
    }

    /// Whether the elements lie in row-major order, without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.0.is_contiguous
    }

    /// Whether the elements lie in some order of the dimensions, without gaps.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || self.span() == self.numel() && self.layout().is_nested()
    }

    /// Whether the two are handles to one tensor.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A number that differs between tensors that are alive at the same time.
    #[inline]
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Whether the two lie in one storage, or in foreign memory that overlaps.
    #[inline]
    pub fn shares_memory(&self, other: &Self) -> bool {
        let (a, b) = (self.storage().addresses(), other.storage().addresses());
        Arc::ptr_eq(self.storage(), other.storage()) || a.start < b.end && b.start < a.end
    }

    /// How often it, or any tensor in its storage, has been written.
    #[inline]
    pub fn version(&self) -> u64 {
        self.storage().version()
    }

    /// False for foreign memory that is read-only.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.storage().is_writable
    }

    /// The position of a dimension, counted from the end if it is negative.
    ///
    /// # Errors
    ///
    /// If there is no such dimension. A tensor without any accepts 0 and -1.
    #[inline]
    pub fn dim(&self, dim: i64) -> Result<usize> {
        layout::wrap_dim(dim, self.ndim())
    }

    /// The positions of several dimensions.
    ///
    /// # Errors
    ///
    /// As [`dim`](Self::dim), or if one is repeated.
    pub fn dims(&self, dims: &[i64]) -> Result<Dims> {
        let mut found = Dims::new();
        for &dim in dims {
            let dim = self.dim(dim)?;
            ensure!(!found.contains(&dim), "dimension {dim} appears more than once in {dims:?}");
            found.push(dim);
        }
        Ok(found)
    }

    #[inline]
    pub(crate) fn require_float(&self, op: &str) -> Result<()> {
        let dtype = self.dtype();
        ensure!(dtype.is_float(), "{op} needs floats, not {dtype}; convert with `.float()`");
        Ok(())
    }

    /// Its strides when it is broadcast to `shape`, which it must broadcast to.
    #[inline]
    pub(crate) fn strides_for(&self, shape: &[usize]) -> Dims {
        let own = zip(self.shape(), self.strides());
        let own = own.map(|(&size, &stride)| if size == 1 { 0 } else { stride });
        let mut strides = layout::owned(shape);
        let all = repeat_n(0, shape.len() - self.ndim()).chain(own);
        zip(&mut strides, all).for_each(|(slot, stride)| *slot = stride);
        strides
    }

    /// The same memory under another layout, unknown to autograd. `skipped` counts from this
    /// tensor's first element.
    pub(crate) fn restride(&self, shape: &[usize], strides: &[usize], skipped: usize) -> Self {
        let offset = self.offset() + skipped;
        let layout = Layout { shape: shape.into(), strides: strides.into(), offset };
        Self::new(self.storage().clone(), self.dtype(), layout, None)
    }

    /// Whether it is dense, untracked and seen by nobody else, so that a result may overwrite it.
    #[inline]
    pub(crate) fn is_exclusive(&self) -> bool {
        // A view's base holds the storage too, but cannot be reached if only the view holds it.
        let base = self.history().base();
        self.is_only_handle()
            && base.is_none_or(Self::is_only_handle)
            && Arc::strong_count(self.storage()) == 1 + usize::from(base.is_some())
            && self.numel() * self.dtype().size() == self.storage().size
            && !self.storage().is_foreign()
            && !self.requires_grad()
            && self.is_dense()
    }

    #[inline]
    pub(crate) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    #[inline]
    pub(crate) fn span(&self) -> usize {
        self.0.span
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.0.storage
    }

    #[inline]
    pub(crate) fn history(&self) -> &History {
        &self.0.history
    }
}

impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}, {:?})", self.dtype(), self.shape())
    }
}
