//! Greatest and least elements, and where they are.

use tensorwood_base::{Result, ensure};

use crate::kernel::reduce::{Combine, First, Greatest, Least, Over, Reduction, is_nan};
use crate::{DType, Element, Tensor, autograd, op};

impl Tensor {
    /// The greatest element, or NaN if there is one.
    ///
    /// # Errors
    ///
    /// If the tensor is empty.
    pub fn max(&self) -> Result<Tensor> {
        self.max_of_all()
    }

    /// The least element, or NaN if there is one.
    ///
    /// # Errors
    ///
    /// If the tensor is empty.
    pub fn min(&self) -> Result<Tensor> {
        self.min_of_all()
    }
}

/// The greatest element, or NaN if there is one. Ties share the gradient equally.
#[op("max")]
fn max_of_all(input: &Tensor) -> Result<Tensor> {
    End::High.values("max", input, Over::ALL)
}

/// The greatest elements along `dim`, and their first positions.
#[op("max", returns(values, indices))]
fn max_along(input: &Tensor, dim: i64, #[or(false)] keepdim: bool) -> Result<(Tensor, Tensor)> {
    End::High.values_and_positions("max", input, dim, keepdim)
}

/// The same as `maximum`.
#[op("max")]
fn max_with(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.maximum(other)
}

/// The least element, or NaN if there is one. Ties share the gradient equally.
#[op("min")]
fn min_of_all(input: &Tensor) -> Result<Tensor> {
    End::Low.values("min", input, Over::ALL)
}

/// The least elements along `dim`, and their first positions.
#[op("min", returns(values, indices))]
fn min_along(input: &Tensor, dim: i64, #[or(false)] keepdim: bool) -> Result<(Tensor, Tensor)> {
    End::Low.values_and_positions("min", input, dim, keepdim)
}

/// The same as `minimum`.
#[op("min")]
fn min_with(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.minimum(other)
}

/// The greatest elements over `dim`, or over everything. Ties share the gradient equally.
#[op]
fn amax(input: &Tensor, dim: Option<&[i64]>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    End::High.values("amax", input, Over::new(input, dim, keepdim)?)
}

/// The least elements over `dim`, or over everything. Ties share the gradient equally.
#[op]
fn amin(input: &Tensor, dim: Option<&[i64]>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    End::Low.values("amin", input, Over::new(input, dim, keepdim)?)
}

/// The least and the greatest elements along `dim`, or over everything.
#[op(returns(min, max))]
fn aminmax(
    input: &Tensor,
    #[keyword] dim: Option<i64>,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    let over = Over::new(input, Some(dim.as_slice()), keepdim)?;
    let least = End::Low.values("aminmax", input, over.clone())?;
    Ok((least, End::High.values("aminmax", input, over)?))
}

/// The first position of the greatest element along `dim`, or in the flattened tensor. NaN counts
/// as greatest.
#[op]
fn argmax(input: &Tensor, dim: Option<i64>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    End::High.positions("argmax", input, dim, keepdim)
}

/// The first position of the least element along `dim`, or in the flattened tensor. NaN counts as
/// least.
#[op]
fn argmin(input: &Tensor, dim: Option<i64>, #[or(false)] keepdim: bool) -> Result<Tensor> {
    End::Low.positions("argmin", input, dim, keepdim)
}

#[derive(Clone, Copy)]
enum End {
    Low,
    High,
}

impl End {
    fn values(self, op: &str, input: &Tensor, over: Over) -> Result<Tensor> {
        let (out, _) = self.find(op, input, &over, false)?;
        let name = match self {
            Self::Low => "AminBackward",
            Self::High => "AmaxBackward",
        };
        out.record(name, [input], [input, &out], move |pass| {
            pass.give(0, |pass| {
                let input = pass.saved(0)?;
                let extremes = over.restore(&pass.saved(1)?, input.shape())?;
                let mut chosen = input.eq(&extremes)?;
                if extremes.isnan()?.has_any()? {
                    chosen = chosen.logical_or(&input.isnan()?)?;
                }
                let ties = chosen.sum_to(extremes.shape())?;
                chosen.choose(&over.restore(pass.grad(), input.shape())?.div(&ties)?, 0.0)
            })
        })?;
        Ok(out)
    }

    fn positions(
        self,
        op: &str,
        input: &Tensor,
        dim: Option<i64>,
        keepdim: bool,
    ) -> Result<Tensor> {
        let over = Over::new(input, Some(dim.as_slice()), keepdim)?;
        let _untracked = autograd::no_grad();
        // Positions count in the order of memory.
        let input = if dim.is_none() { &input.contiguous()? } else { input };
        Ok(self.find(op, input, &over, true)?.1.expect("positions were asked for"))
    }

    fn values_and_positions(
        self,
        op: &str,
        input: &Tensor,
        dim: i64,
        keepdim: bool,
    ) -> Result<(Tensor, Tensor)> {
        let over = Over::new(input, Some(&[dim]), keepdim)?;
        let (values, positions) = self.find(op, input, &over, true)?;
        let positions = positions.expect("positions were asked for");
        let name = match self {
            Self::Low => "MinBackward",
            Self::High => "MaxBackward",
        };
        values.record(name, [input], [&positions], move |pass| {
            pass.give(0, |pass| {
                let (shape, grad) = (pass.input_shape(0), pass.grad());
                let places = over.keeping().shape(shape);
                let positions = pass.saved(0)?.reshape_to(&places)?;
                let zeros = Tensor::filled(shape, 0.0, grad.dtype())?;
                zeros.scatter_add(dim, &positions, &grad.reshape_to(&places)?)
            })
        })?;
        Ok((values, positions))
    }

    /// The extremes, untracked, and their first positions if `locate`.
    fn find(self, op: &str, input: &Tensor, over: &Over, locate: bool) -> Result<Found> {
        let dtype = input.dtype();
        ensure!(
            over.count(input.shape()) > 0,
            Index: "{op} has no elements to choose from in shape {:?}; give a dim that is not empty",
            input.shape()
        );
        ensure!(dtype != DType::U64, "{op} does not support uint64; convert to int64 or float64");
        let through = |wider| {
            let (values, positions) = self.find(op, &input.detach().to(wider)?, over, locate)?;
            Ok((values.to(dtype)?, positions))
        };
        let find = match dtype {
            DType::F32 => Self::find_as::<f32>,
            DType::F64 => Self::find_as::<f64>,
            DType::U8 => Self::find_as::<u8>,
            DType::I32 => Self::find_as::<i32>,
            DType::I64 => Self::find_as::<i64>,
            DType::Bool => return through(DType::U8),
            DType::F16 | DType::BF16 => return through(DType::F32),
            DType::I8 | DType::I16 | DType::U16 => return through(DType::I32),
            DType::U32 | DType::U64 | DType::String => return through(DType::I64),
        };
        find(self, &Reduction::new(input, over)?, locate)
    }

    /// Two passes in vectors are several times faster than one that carries positions along.
    fn find_as<T: Element>(self, reduction: &Reduction, locate: bool) -> Result<Found>
    where
        Least<T>: Combine<Part = T>,
        Greatest<T>: Combine<Part = T>,
    {
        let extremes = match self {
            Self::Low => reduction.fold::<Least<T>, T, T>(|x| x, Element::cast)?,
            Self::High => reduction.fold::<Greatest<T>, T, T>(|x| x, Element::cast)?,
        };
        let positions = locate.then(|| {
            let term = |x: T, extreme, position| {
                if (x == extreme) | is_nan(&x) { position } else { First::IDENTITY }
            };
            // Foreign memory can change between the passes, and a position must stay in range.
            let last = reduction.count() as i64 - 1;
            let finish = |position: i64| position.min(last);
            reduction.tensor(reduction.fold_around::<First, T, T, _>(&extremes, term, finish)?)
        });
        Ok((reduction.tensor(extremes)?, positions.transpose()?))
    }
}

type Found = (Tensor, Option<Tensor>);
