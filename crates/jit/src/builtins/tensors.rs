//! What a program can ask of a tensor, and tensors to and from plain data.

use tensorwood_base::{Result, bail, ensure, error, memory};
use tensorwood_tensor::{DType, Scalar, Tensor, autograd};

use super::numbers::to_int;
use super::{Builtin, is_index};
use crate::Datum;
use crate::Type::{self, Any, Bool, Float, Int, Number, Str};
use crate::types::MAX_DEPTH;

pub(super) static TABLE: &[Builtin] = builtins! {
    "dim" Total [Type::Tensor(_)] => Int, |tensor: &Tensor| tensor.ndim();
    "numel" Total [Type::Tensor(_)] => Int, |tensor: &Tensor| tensor.numel();
    "dtype" Total [Type::Tensor(_)] => Type::DType, |tensor: &Tensor| tensor.dtype();
    "len" Partial [Type::Tensor(_)] => Int, |tensor: &Tensor| along(tensor, tensor.shape(), 0)?;
    "shape" Total [Type::Tensor(_)] => Type::list(Int).ok()?, |tensor: &Tensor; ty| ints(tensor.shape(), ty)?;
    "size" Total [Type::Tensor(_)] => Type::list(Int).ok()?, |tensor: &Tensor; ty| ints(tensor.shape(), ty)?;
    "size" Partial [Type::Tensor(_), dim] if is_index(dim) => Int, |tensor: &Tensor, dim: i64| along(tensor, tensor.shape(), dim)?;
    "stride" Total [Type::Tensor(_)] => Type::list(Int).ok()?, |tensor: &Tensor; ty| ints(tensor.strides(), ty)?;
    "stride" Partial [Type::Tensor(_), dim] if is_index(dim) => Int, |tensor: &Tensor, dim: i64| along(tensor, tensor.strides(), dim)?;
    "reversed_dims" Total [Type::Tensor(_)] => Type::list(Int).ok()?,
        |tensor: &Tensor; ty| ints(&(0..tensor.ndim()).rev().collect::<Vec<_>>(), ty)?;
    "is_contiguous" Total [Type::Tensor(_)] => Bool, |tensor: &Tensor| tensor.is_contiguous();
    "is_floating_point" Total [Type::Tensor(_)] => Bool, |tensor: &Tensor| tensor.dtype().is_float();
    "is_floating_point" Total [Type::DType] => Bool, |dtype: DType| dtype.is_float();
    "requires_grad" Total [Type::Tensor(_)] => Bool, |tensor: &Tensor| tensor.requires_grad();
    "requires_grad_" Writes [Type::Tensor(_), Bool] => Type::TENSOR,
        |tensor: &Tensor, flag: bool| tensor.set_requires_grad(flag).map(|()| tensor.clone())?;
    "is_grad_enabled" Ambient [] => Bool, | | autograd::is_grad_enabled();
    "get_default_dtype" Ambient [] => Type::DType, | | DType::default_float();

    "item" Partial [Type::Tensor(_)] => Number, |tensor: &Tensor| tensor.item()?;
    "int" Partial [Type::Tensor(_)] => Int, |tensor: &Tensor| to_int(&tensor.item()?.into(), f64::trunc)?;
    "float" Partial [Type::Tensor(_)] => Float, |tensor: &Tensor| tensor.item()?.to_f64();
    "tolist" Partial [Type::Tensor(_)] => Any, |tensor: &Tensor| to_list(tensor)?;
    "tensor" Partial [data, dtype] if is_data(data) && is_dtype(dtype) => Type::TENSOR,
        |data: &Datum, dtype: Option<DType>| from_list(data, dtype)?;
};

fn is_data(ty: &Type) -> bool {
    match ty {
        Type::List(_) | Type::Tuple(_) | Type::Union(_) => ty.contained().iter().all(is_data),
        _ => matches!(ty, Bool | Int | Float | Number | Str),
    }
}

fn is_dtype(ty: &Type) -> bool {
    ty.members().iter().all(|ty| matches!(ty, Type::DType | Type::None))
}

fn along(tensor: &Tensor, numbers: &[usize], dim: i64) -> Result<usize> {
    ensure!(tensor.ndim() > 0, Index: "a 0-dim tensor has no dimension {dim}");
    Ok(numbers[tensor.dim(dim)?])
}

fn ints(numbers: &[usize], ty: &Type) -> Result<crate::datum::List> {
    Ok(crate::datum::List::new(ty.expect()?, numbers.iter().map(|&number| number.into()).collect()))
}

/// Lists, nested as deeply as the tensor's rank.
fn to_list(tensor: &Tensor) -> Result<Datum> {
    fn data<T: Into<Datum>>(items: Vec<T>) -> Vec<Datum> {
        items.into_iter().map(Into::into).collect()
    }

    // An empty tensor may still have many rows, each of which becomes a list.
    let outer = tensor.shape().split_last().map_or(&[][..], |(_, outer)| outer);
    let lists: usize = outer.iter().take_while(|&&size| size > 0).product();
    memory::check(tensor.numel() + 3 * lists, 2 * size_of::<Datum>(), "the tensor's lists")?;
    let (mut element, mut items) = match tensor.dtype() {
        DType::Bool => {
            (Bool, data(tensor.to_vec::<u8>()?.into_iter().map(|byte| byte != 0).collect()))
        }
        DType::String => {
            let text = |bytes| {
                str::from_utf8(bytes).map(Datum::from).map_err(|_| error!("a string is not UTF-8"))
            };
            (Str, tensor.strings()?.iter().map(text).collect::<Result<_>>()?)
        }
        dtype if dtype.is_float() => (Float, data(tensor.to_vec::<f64>()?)),
        _ => (Int, data(tensor.to_vec::<i64>()?)),
    };
    for (dim, &size) in tensor.shape().iter().enumerate().rev() {
        let (mut inner, count) =
            (items.into_iter(), tensor.shape()[..dim].iter().product::<usize>());
        items = super::repeated(&[Datum::None], count as i64)?;
        for item in &mut items {
            *item = Datum::list(element.clone(), inner.by_ref().take(size))?;
        }
        element = Type::list(element)?;
    }
    Ok(items.remove(0))
}

fn from_list(data: &Datum, dtype: Option<DType>) -> Result<Tensor> {
    let (mut shape, mut level) = (Vec::new(), vec![data.clone()]);
    while let Some(Datum::List(_) | Datum::Tuple(_)) = level.first() {
        // The rows may all be one list, which is far smaller than their copies.
        let size = 2 * size_of::<Datum>() * level[0].items()?.len();
        memory::check(level.len(), size, "the tensor's elements")?;
        let rows = level.iter().map(Datum::items).collect::<Result<Vec<_>>>()?;
        if shape.len() == MAX_DEPTH || rows.iter().any(|row| row.len() != rows[0].len()) {
            bail!("the lists along dimension {} of a tensor differ in length", shape.len());
        }
        shape.push(rows[0].len());
        level = rows.concat();
    }
    if dtype == Some(DType::String)
        || dtype.is_none() && matches!(level.first(), Some(Datum::Str(_)))
    {
        return Tensor::from_strings(
            level.iter().map(Datum::get).collect::<Result<Vec<&str>>>()?,
            &shape,
        );
    }
    let numbers = level.iter().map(Datum::get).collect::<Result<Vec<Scalar>>>()?;
    let has = |test: fn(&Scalar) -> bool| numbers.iter().any(test);
    if numbers.is_empty() || has(|number| matches!(number, Scalar::Float(_))) {
        let floats: Vec<_> = numbers.iter().map(|number| number.to_f64()).collect();
        return Tensor::from_slice(&floats, &shape)?.to(dtype.unwrap_or_else(DType::default_float));
    }
    let own = if has(|number| matches!(number, Scalar::Int(_))) { DType::I64 } else { DType::Bool };
    let dtype = dtype.unwrap_or(own);
    numbers.iter().try_for_each(|number| number.check_fits(dtype))?;
    let ints: Vec<_> = numbers.iter().map(|number| number.to_i64()).collect();
    Tensor::from_slice(&ints, &shape)?.to(dtype)
}
