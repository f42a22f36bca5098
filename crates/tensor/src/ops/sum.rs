//! Sums, means, products and counts.

use tensorwood_base::{Result, ensure};

use crate::kernel::reduce::{Greatest, Least, Over, Product, Reduction, Sum, is_nan};
use crate::text::MaybeText;
use crate::{Bool, Buffer, DType, Dims, Element, Tensor, layout, op, with_float};

impl Tensor {
    /// The sum of all elements.
    ///
    /// # Errors
    ///
    /// If memory runs out, or the call is interrupted.
    pub fn sum(&self) -> Result<Tensor> {
        total(self, Over::ALL, None)
    }

    /// The mean of all elements.
    ///
    /// # Errors
    ///
    /// If they are not floating-point numbers.
    pub fn mean(&self) -> Result<Tensor> {
        self.mean_over(None, false, None)
    }

    /// Whether any element is nonzero.
    ///
    /// # Errors
    ///
    /// If memory runs out, or the call is interrupted.
    pub fn any(&self) -> Result<Tensor> {
        self.any_over(None, false)
    }

    /// Whether every element is nonzero.
    ///
    /// # Errors
    ///
    /// If memory runs out, or the call is interrupted.
    pub fn all(&self) -> Result<Tensor> {
        self.all_over(None, false)
    }

    /// Undoes broadcasting from `shape`, by summing.
    ///
    /// # Errors
    ///
    /// If `shape` does not broadcast to this tensor's.
    pub fn sum_to(&self, shape: &[usize]) -> Result<Tensor> {
        let own = self.shape();
        if own == shape {
            return Ok(self.clone());
        }
        let fits = |(&to, &from): (&usize, &usize)| to == from || to == 1;
        ensure!(
            shape.len() <= own.len() && shape.iter().rev().zip(own.iter().rev()).all(fits),
            "cannot sum shape {own:?} to {shape:?}, which does not broadcast to it"
        );
        let extra = own.len() - shape.len();
        let dims: Dims =
            (0..own.len()).filter(|&dim| dim < extra || shape[dim - extra] != own[dim]).collect();
        let keepdim = dims.len() > extra;
        let sums = total(self, Over::exactly(dims, keepdim), None)?;
        if sums.ndim() == shape.len() { Ok(sums) } else { sums.reshape_to(shape) }
    }
}

/// The sum over `dim`, or over everything. Integers and bools give int64, unless `dtype` is given.
#[op("sum")]
fn sum_over(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    total(input, Over::new(input, dim, keepdim)?, dtype)
}

/// Sums to the shape `size`, which must broadcast to the tensor's.
#[op("Tensor.sum_to_size", view)]
fn sum_to_size(input: &Tensor, #[spread] size: &[i64]) -> Result<Tensor> {
    input.refuse_text("sum_to_size")?;
    if size.is_empty() { input.sum() } else { input.sum_to(&layout::sizes(size)?) }
}

/// The sum of a matrix's diagonal.
#[op]
fn trace(input: &Tensor) -> Result<Tensor> {
    ensure!(input.ndim() == 2, "trace needs a matrix, not shape {:?}", input.shape());
    input.diagonal(0, 0, 1)?.sum()
}

/// The mean over `dim`, or over everything.
#[op("mean")]
fn mean_over(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let input = input.to(dtype.unwrap_or(input.dtype()))?;
    input.require_float("mean")?;
    average(&input, Over::new(&input, dim, keepdim)?)
}

pub(super) fn average(input: &Tensor, over: Over) -> Result<Tensor> {
    let count = over.count(input.shape()) as f64;
    let out = float_sum(input, &over, count)?;
    out.record("MeanBackward", [input], super::NOTHING, move |pass| {
        pass.give(0, |pass| {
            let shape = pass.input_shape(0);
            over.restore(&pass.grad().div(count)?, shape)?.expand_to(shape)
        })
    })?;
    Ok(out)
}

/// The input of a sum or product in the type that was asked for, and the type of the result.
pub(super) fn accumulated(input: &Tensor, dtype: Option<DType>) -> Result<(Tensor, DType)> {
    let own = input.dtype();
    let result = dtype.unwrap_or(if own.is_float() { own } else { DType::I64 });
    // Integers are added as int64 anyway.
    let widens = result == DType::I64 && !own.is_float();
    Ok((input.to(if widens { own } else { result })?, result))
}

fn total(input: &Tensor, over: Over, dtype: Option<DType>) -> Result<Tensor> {
    let (input, dtype) = accumulated(input, dtype)?;
    if !dtype.is_float() {
        return integer_sum(&input, &over)?.to(dtype);
    }
    let out = float_sum(&input, &over, 1.0)?;
    out.record("SumBackward", [&input], super::NOTHING, move |pass| {
        pass.give(0, |pass| {
            let shape = pass.input_shape(0);
            over.restore(pass.grad(), shape)?.expand_to(shape)
        })
    })?;
    Ok(out)
}

/// The values of a float tensor in a type that kernels compute in. They may or may not be tracked.
pub(super) fn working(input: &Tensor) -> Result<Tensor> {
    let dtype = input.dtype().working();
    if dtype == input.dtype() { Ok(input.clone()) } else { input.detach().to(dtype) }
}

fn float_sum(input: &Tensor, over: &Over, divisor: f64) -> Result<Tensor> {
    let values = working(input)?;
    let reduction = Reduction::new(&values, over)?;
    with_float!(values.dtype(), T => {
        let finish = |sum| T::from_f64(if divisor == 1.0 { sum } else { sum / divisor });
        reduction.tensor(reduction.fold::<Sum<T>, T, T>(|x| x, finish)?)?.to(input.dtype())
    })
}

fn integer_sum(input: &Tensor, over: &Over) -> Result<Tensor> {
    let reduction = Reduction::new(input, over)?;
    reduction.tensor(match input.dtype() {
        DType::Bool => reduction.fold::<Sum<u32>, u8, _>(|x| u32::from(x != 0), |sum| sum)?,
        DType::U8 => reduction.fold::<Sum<u32>, u8, _>(u32::from, |sum| sum)?,
        DType::I32 => reduction.fold::<Sum<i64>, i32, _>(i64::from, |sum| sum)?,
        DType::I64 => reduction.fold::<Sum<i64>, i64, _>(|x| x, |sum| sum)?,
        _ => return integer_sum(&input.to(DType::I64)?, over),
    })
}

/// The sum over `dim`, or over everything, with NaN counted as zero.
#[op]
fn nansum(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    if !input.dtype().is_float() {
        return input.sum_over(dim, keepdim, dtype);
    }
    let dtype = dtype.unwrap_or(input.dtype());
    if !dtype.is_float() {
        return input.masked_fill(&input.isnan()?, 0.0)?.sum_over(dim, keepdim, Some(dtype));
    }
    let (input, over) = (input.to(dtype)?, Over::new(input, dim, keepdim)?);
    let values = working(&input)?;
    let reduction = Reduction::new(&values, &over)?;
    let out = with_float!(dtype, T => {
        let term = |x| if is_nan(&x) { 0.0 } else { x };
        reduction.tensor(reduction.fold::<Sum<T>, T, T>(term, T::from_f64)?)?.to(dtype)?
    });
    drop(reduction);
    out.record("NansumBackward", [&input], [&input], move |pass| {
        pass.give(0, |pass| {
            let input = pass.saved(0)?;
            input.isnan()?.choose(0.0, &over.restore(pass.grad(), input.shape())?)
        })
    })?;
    Ok(out)
}

/// The mean over `dim`, or over everything, of the elements that are not NaN.
#[op]
fn nanmean(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.require_float("nanmean")?;
    let dtype = dtype.unwrap_or(input.dtype());
    ensure!(dtype.is_float(), "nanmean needs a floating-point dtype, not {dtype}");
    let count = input.eq(input)?.sum_over(dim, keepdim, None)?;
    input.nansum(dim, keepdim, Some(dtype.working()))?.div(&count)?.to(dtype)
}

/// The product over `dim`, or over everything. Integers and bools give int64, unless `dtype` is
/// given.
#[op]
fn prod(
    input: &Tensor,
    dim: Option<i64>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let over = Over::new(input, Some(dim.as_slice()), keepdim)?;
    let (input, dtype) = accumulated(input, dtype)?;
    let values = if dtype.is_float() { working(&input)? } else { input.to(DType::I64)? };
    let reduction = Reduction::new(&values, &over)?;
    if !dtype.is_float() {
        let products = reduction.fold::<Product<i64>, i64, _>(|x| x, |product| product)?;
        return reduction.tensor(products)?.to(dtype);
    }
    let out = with_float!(dtype, T => {
        reduction.tensor(reduction.fold::<Product<f64>, T, T>(T::to_f64, T::from_f64)?)?.to(dtype)?
    });
    drop(reduction);
    out.record("ProdBackward", [&input], [&input, &out], move |pass| {
        pass.give(0, |pass| {
            let (input, product) = (pass.saved(0)?, pass.saved(1)?);
            let shape = input.shape();
            let others = match dim {
                _ if product.all()?.item()?.to_i64() != 0 => {
                    over.restore(&product, shape)?.div(&input)?
                }
                Some(dim) if !shape.is_empty() => product_of_others(&input, dim)?,
                _ => product_of_others(&input.reshape(&[-1])?, 0)?.reshape_to(shape)?,
            };
            others.mul(&over.restore(pass.grad(), shape)?)
        })
    })?;
    Ok(out)
}

/// For each element, the product of the rest along `dim`, found without dividing by a zero.
fn product_of_others(input: &Tensor, dim: i64) -> Result<Tensor> {
    let before = |input: &Tensor| {
        let first = input.narrow(dim, 0, 1)?;
        let ones = Tensor::filled(first.shape(), 1.0, input.dtype())?;
        let len = input.shape()[input.dim(dim)?] as i64;
        Tensor::cat(&[ones, input.narrow(dim, 0, len - 1)?], dim)?.cumprod(dim, None)
    };
    before(input)?.mul(&before(&input.flip(&[dim])?)?.flip(&[dim])?)
}

/// The number of nonzero elements over `dim`, or over everything.
#[op]
fn count_nonzero(input: &Tensor, dim: Option<&[i64]>) -> Result<Tensor> {
    integer_sum(&input.to(DType::Bool)?, &Over::new(input, dim, false)?)
}

/// Whether any element is nonzero, over `dim` or over everything.
#[op("any")]
fn any_over(input: &Tensor, dim: Option<&[i64]>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    truth(input, dim, keepdim, |bytes| {
        bytes.fold::<Greatest<u8>, u8, _>(|x| x, |most| Bool(u8::from(most != 0)))
    })
}

/// Whether every element is nonzero, over `dim` or over everything.
#[op("all")]
fn all_over(input: &Tensor, dim: Option<&[i64]>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    truth(input, dim, keepdim, |bytes| {
        bytes.fold::<Least<u8>, u8, _>(|x| x, |least| Bool(u8::from(least != 0)))
    })
}

fn truth(
    input: &Tensor,
    dim: Option<&[i64]>,
    keepdim: bool,
    test: fn(&Reduction) -> Result<Buffer<Bool>>,
) -> Result<Tensor> {
    // Unlike other reductions, these take an empty list to mean no dimensions.
    let over = match dim {
        Some(dim) => Over::exactly(input.dims(dim)?, keepdim),
        None => Over::new(input, None, keepdim)?,
    };
    let dtype = if input.dtype() == DType::U8 { DType::U8 } else { DType::Bool };
    let bytes = input.to(dtype)?;
    let reduction = Reduction::new(&bytes, &over)?;
    reduction.tensor(test(&reduction)?)?.to(dtype)
}
