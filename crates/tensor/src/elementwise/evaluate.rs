//! Running a program over tensors: taking their locks, and finding memory for its results.

#![expect(unsafe_code, reason = "a result may replace an input, which references cannot express")]

use std::iter::zip;
use std::ops::Range;
use std::{ptr, slice};

use smallvec::SmallVec;
use tensorwood_base::{Result, ensure};
use tensorwood_expr::{Kernel, Lane, Program, Source};

use super::rows::Rows;
use super::sweep::{Array, Arrays, Sweep};
use crate::{
    Buffer, DType, Dims, Element, Operand, Tensor, kernel, layout, with_bits, with_element,
};

/// Below this many elements, summing a gradient as it is made saves less than it costs.
const WORTH_FOLDING: usize = 1 << 14;

/// An evaluation that moves more than this has pushed its first results out of a usual last-level
/// cache by its end.
const CACHED_BYTES: usize = 64 << 20;

/// The most operands, or results, that a run without tiles has room for.
const FEW: usize = 6;

/// A program, and operands that broadcast to `shape`.
pub(super) struct Evaluation<'a> {
    pub kernel: &'a Kernel,
    /// What the kernel computes in.
    pub working: DType,
    pub operands: &'a [Operand<'a>],
    pub shape: &'a [usize],
}

impl<'a> Evaluation<'a> {
    #[inline(always)]
    pub fn new(
        program: &'a Program,
        working: DType,
        operands: &'a [Operand<'a>],
        shape: &'a [usize],
    ) -> Result<Self> {
        Ok(Self { kernel: program.kernel(lane(working))?, working, operands, shape })
    }

    /// The program's one result, as a new tensor.
    #[inline(always)]
    pub fn into_new(self, dtype: DType) -> Result<Tensor> {
        let model = self
            .tensors()
            .next()
            .filter(|first| first.is_contiguous() && first.shape().iter().eq(self.shape));
        let result = match model {
            Some(model) => self.allocate(dtype, model.strides()),
            None => self.allocate(dtype, &self.strides()),
        }?;
        // SAFETY: nobody else has seen the result.
        unsafe { self.read_into(slice::from_ref(&result))? };
        Ok(result)
    }

    /// The program's results, as new tensors of `dtypes`.
    #[inline]
    pub fn into_all(self, dtypes: &[DType]) -> Result<SmallVec<[Tensor; 2]>> {
        let (strides, mut results) = (self.strides(), SmallVec::<[_; 2]>::new());
        for &dtype in dtypes {
            results.push(self.allocate(dtype, &strides)?);
        }
        // SAFETY: nobody else has seen the results.
        unsafe { self.read_into(&results)? };
        Ok(results)
    }

    /// Writes the program's one result over `target`, which has this shape.
    pub fn into_existing(self, target: &Tensor) -> Result<()> {
        assert!(target.shape().iter().eq(self.shape), "the result has the target's shape");
        if self.tensors().any(|operand| is_in_the_way(operand, target)) {
            return self.into_existing_from_copies(target);
        }
        let others: SmallVec<[_; 4]> =
            self.tensors().filter(|operand| !operand.shares_memory(target)).collect();
        with_bits!(target.dtype(), T => {
            let _locks = target.write::<T>(&others)?;
            // SAFETY: those locks cover every operand, and none is in the target's way.
            unsafe { self.run(slice::from_ref(target)) }
        })
    }

    #[cold]
    fn into_existing_from_copies(self, target: &Tensor) -> Result<()> {
        let mut copies = Vec::new();
        for operand in self.operands {
            let obstacle = operand.tensor().filter(|operand| is_in_the_way(operand, target));
            // Elements that interleave may still be distinct. Solid blocks that overlap cannot be.
            ensure!(
                !obstacle.is_some_and(|operand| operand.is_dense() && target.is_dense()),
                "some elements of an operand and of the written-to tensor refer to a single memory \
                 location; `clone()` the operand first"
            );
            copies.push(obstacle.map(|operand| operand.apart_from(target)).transpose()?);
        }
        let operands = zip(&copies, self.operands)
            .map(|(copy, &operand)| copy.as_ref().map_or(operand, Operand::Tensor));
        Evaluation { operands: &operands.collect::<Vec<_>>(), ..self }.into_existing(target)
    }

    /// The program's results, as the gradients of tensors of `shapes`: each can be summed down to
    /// its shape, and may have been in part. `grad` is an operand, whose memory is taken over if
    /// nobody else holds it.
    pub fn into_gradients(
        self,
        grad: &Tensor,
        shapes: &[&[usize]],
    ) -> Result<SmallVec<[Tensor; 2]>> {
        let folds = |shape: &&[usize]| {
            let trailing = &shape[shape.iter().take_while(|&&size| size == 1).count()..];
            self.shape.ends_with(trailing) && shape.iter().product::<usize>() * 4 <= grad.numel()
        };
        if grad.numel() >= WORTH_FOLDING
            && shapes.iter().any(folds)
            && self.strides() == layout::contiguous_strides(self.shape)
        {
            let is_folded: Vec<_> = shapes.iter().map(folds).collect();
            return self.into_folded_gradients(grad, shapes, &is_folded);
        }
        let mut results = SmallVec::<[Tensor; 2]>::new();
        results.push(if grad.is_exclusive() {
            grad.clone()
        } else {
            self.allocate(grad.dtype(), &self.strides())?
        });
        while results.len() < shapes.len() {
            results.push(self.allocate(grad.dtype(), results[0].strides())?);
        }
        // SAFETY: nobody else sees the results. The first may be exactly `grad`, which no other
        // operand overlaps, since it is exclusive.
        unsafe { self.read_into(&results)? };
        Ok(results)
    }

    /// As [`into_gradients`](Self::into_gradients), summing some over leading dimensions while
    /// their tiles are in cache.
    fn into_folded_gradients(
        self,
        grad: &Tensor,
        shapes: &[&[usize]],
        is_folded: &[bool],
    ) -> Result<SmallVec<[Tensor; 2]>> {
        let strides = layout::contiguous_strides(self.shape);
        let (mut wholes, mut arrays) = (Vec::new(), SmallVec::new());
        for (at, shape) in shapes.iter().enumerate() {
            let whole = match is_folded[at] {
                true => None,
                false if at == 0 && grad.is_contiguous() && grad.is_exclusive() => {
                    Some(grad.clone())
                }
                false => Some(self.allocate(grad.dtype(), &strides)?),
            };
            arrays.push(whole.as_ref().map_or_else(
                || Array::folded(self.working, shape, self.shape),
                |whole| Array::of(whole, self.shape),
            ));
            wholes.push(whole);
        }
        let mut sweep = Sweep::new(&self, &mut arrays);
        let mut results = SmallVec::new();
        for (at, whole) in wholes.into_iter().enumerate() {
            results.push(whole.map_or_else(|| sweep.sums(at, shapes[at]), Ok)?);
        }
        let _locks: Vec<_> = self.tensors().map(Tensor::hold).collect();
        // SAFETY: as in `into_gradients`, and every folded result has its sums.
        unsafe { sweep.run()? };
        Ok(results)
    }

    #[inline]
    fn tensors(&self) -> impl Iterator<Item = &'a Tensor> + use<'a> {
        self.operands.iter().filter_map(|operand| operand.tensor())
    }

    /// Strides that put a result's elements in the order of the operands'.
    fn strides(&self) -> Dims {
        if self.tensors().all(Tensor::is_contiguous) {
            return layout::contiguous_strides(self.shape);
        }
        let strides: SmallVec<[Dims; 4]> =
            self.tensors().map(|operand| operand.strides_for(self.shape)).collect();
        layout::dense_strides_like(
            self.shape,
            &strides.iter().map(|strides| &strides[..]).collect::<SmallVec<[_; 4]>>(),
        )
    }

    #[inline(always)]
    fn allocate(&self, dtype: DType, strides: &[usize]) -> Result<Tensor> {
        let len = self.shape.iter().product();
        with_bits!(dtype, T => Ok(Buffer::<T>::new(len)?.into_strided(dtype, self.shape, strides)))
    }

    /// # Safety
    ///
    /// As [`run`](Self::run), but this locks the operands.
    #[inline(always)]
    unsafe fn read_into(&self, results: &[Tensor]) -> Result<()> {
        let mut locks = SmallVec::<[_; 4]>::new();
        for operand in self.tensors() {
            locks.push(operand.hold());
        }
        // SAFETY: the caller vouches for the rest.
        unsafe { self.run(results) }
    }

    /// # Safety
    ///
    /// Nobody else may be writing an operand, or using a result. The results have this shape, and
    /// overlap nothing, not even themselves, except that the first may be exactly some operands.
    unsafe fn run(&self, results: &[Tensor]) -> Result<()> {
        let len = results[0].numel();
        if len == 0 {
            return Ok(());
        }
        // Small operands that lie flat in the working dtype need no plan.
        let nanoseconds = self.nanoseconds(len);
        let cpu = kernel::cpu(nanoseconds)?;
        let mut is_plain = cpu.threads() == 1
            && nanoseconds <= Sweep::LONGEST_PIECE
            && self.operands.len().max(results.len()) <= FEW;
        let lies_flat = |tensor: &Tensor| {
            tensor.dtype() == self.working && tensor.is_contiguous() && tensor.numel() == len
        };
        let (mut sources, mut starts) = ([Source::All(0); FEW], [ptr::null_mut(); FEW]);
        for (source, operand) in zip(&mut sources, self.operands) {
            match *operand {
                Operand::Scalar(number) => *source = self.number(number),
                Operand::Tensor(tensor) if lies_flat(tensor) => {
                    *source = Source::Each(tensor.data_ptr())
                }
                Operand::Tensor(tensor) if tensor.span() == 1 => {
                    // SAFETY: it has an element, which nobody is writing.
                    *source = unsafe { self.element(tensor.data_ptr(), tensor.dtype()) };
                }
                Operand::Tensor(_) => is_plain = false,
            }
        }
        for (start, result) in zip(&mut starts, results) {
            (*start, is_plain) = (result.data_ptr(), is_plain && lies_flat(result));
        }
        if !is_plain {
            // SAFETY: the caller vouches for all that it needs.
            return unsafe { self.sweep(results) };
        }
        // SAFETY: each pointer leads to `len` elements of the lane, and overlaps are as allowed.
        unsafe {
            self.kernel.run(
                cpu.level(),
                &sources[..self.operands.len()],
                &starts[..results.len()],
                len,
            )
        };
        Ok(())
    }

    /// # Safety
    ///
    /// As [`run`](Self::run), and the shape has elements.
    #[inline(never)]
    unsafe fn sweep(&self, results: &[Tensor]) -> Result<()> {
        if let Some(rows) = Rows::new(self, results) {
            // SAFETY: the caller vouches for all that it needs.
            return unsafe { rows.run() };
        }
        let mut arrays = Arrays::new();
        results.iter().for_each(|result| arrays.push(Array::of(result, self.shape)));
        // SAFETY: the caller vouches for all that it needs.
        unsafe { Sweep::new(self, &mut arrays).run() }
    }

    /// The kernel for work that is too large for the caches. Each of `results` is where one starts,
    /// if the kernel writes it in place.
    #[inline]
    pub fn streaming(
        &self,
        results: impl Iterator<Item = Option<*mut u8>> + Clone,
    ) -> Option<Kernel> {
        let whole = self.shape.iter().product::<usize>() * self.working.size();
        let read = self.tensors().map(|operand| whole.min(operand.span() * operand.dtype().size()));
        let written = whole * results.clone().flatten().count();
        // What replaces an operand is in the cache already.
        let is_new = |start| self.tensors().all(|operand| operand.data_ptr() != start);
        (read.sum::<usize>() + written > CACHED_BYTES).then(|| {
            self.kernel.streaming(|at| results.clone().nth(at).flatten().is_some_and(is_new))
        })
    }

    /// Roughly what `len` elements take one core, with the memory that they pass through.
    #[inline]
    pub fn nanoseconds(&self, len: usize) -> usize {
        len.saturating_mul(self.kernel.cost() + 25 * self.working.size()) / 1000
    }

    #[inline]
    pub fn number(&self, number: crate::Scalar) -> Source {
        with_element!(self.working, T => Source::all(T::from_scalar(number)))
    }

    /// # Safety
    ///
    /// `address` must lead to an element of `dtype`.
    pub unsafe fn element(&self, address: *const u8, dtype: DType) -> Source {
        self.number(with_element!(dtype, T => {
            // SAFETY: the caller vouches for it.
            let value = unsafe { address.cast::<T>().read() };
            if self.working.is_float() { value.to_f64().into() } else { value.to_scalar() }
        }))
    }
}

#[inline]
pub(super) fn lane(working: DType) -> Lane {
    match working {
        DType::Bool | DType::U8 => Lane::U8,
        DType::I32 => Lane::I32,
        DType::I64 => Lane::I64,
        DType::U64 => Lane::U64,
        DType::F32 => Lane::F32,
        DType::F64 => Lane::F64,
        _ => unreachable!("nothing is computed in {working}"),
    }
}

/// Whether writing an element of `target` could change another element of `operand`.
#[inline]
fn is_in_the_way(operand: &Tensor, target: &Tensor) -> bool {
    let bytes = |tensor: &Tensor| -> Range<usize> {
        tensor.data_ptr().addr()..tensor.data_ptr().addr() + tensor.span() * tensor.dtype().size()
    };
    if operand.is(target) || !operand.shares_memory(target) {
        return false;
    }
    let (ours, theirs, shape) = (bytes(operand), bytes(target), target.shape());
    let is_exactly_it = ours == theirs
        && operand.dtype().size() == target.dtype().size()
        && operand.strides_for(shape) == target.strides_for(shape);
    ours.start < theirs.end && theirs.start < ours.end && !is_exactly_it
}
