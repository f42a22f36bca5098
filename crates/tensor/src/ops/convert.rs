//! Copying, casting and overwriting.

use tensorwood_base::{Result, bail, ensure};

use super::NOTHING;
use super::view::pass_through;
use crate::autograd::Pass;
use crate::{DType, Dims, Operand, Tensor, kernel, layout, op};

/// Whether a `memory_format` asks for row-major order, rather than for the input's.
pub(crate) fn wants_contiguous(memory_format: Option<&str>) -> Result<bool> {
    match memory_format {
        None | Some("preserve_format") => Ok(false),
        Some("contiguous_format") => Ok(true),
        Some(other) => bail!("memory_format `{other}` is not supported; use `contiguous_format`"),
    }
}

impl Tensor {
    /// Strides without gaps that order the dimensions as this tensor's do.
    pub(crate) fn dense_strides(&self) -> Dims {
        if self.is_contiguous() {
            layout::contiguous_strides(self.shape())
        } else {
            layout::dense_strides_like(self.shape(), &[self.strides()])
        }
    }

    fn copied(&self, name: &'static str, dtype: DType, strides: &[usize]) -> Result<Self> {
        let copy = kernel::copied(self, dtype, strides)?;
        copy.record(name, [self], NOTHING, pass_through)?;
        Ok(copy)
    }
}

/// A copy in memory of its own, through which gradients flow.
#[op("clone", text)]
fn duplicate(input: &Tensor) -> Result<Tensor> {
    input.copied("CloneBackward", input.dtype(), &input.dense_strides())
}

/// A copy in the given memory format.
#[op("clone", text)]
fn duplicate_as(input: &Tensor, #[keyword] memory_format: Option<&str>) -> Result<Tensor> {
    if !wants_contiguous(memory_format)? {
        return input.duplicate();
    }
    input.copied("CloneBackward", input.dtype(), &layout::contiguous_strides(input.shape()))
}

/// Itself if it is in row-major order without gaps, and otherwise such a copy.
#[op("Tensor.contiguous", view)]
fn contiguous(input: &Tensor) -> Result<Tensor> {
    if input.is_contiguous() {
        Ok(input.clone())
    } else {
        input.duplicate_as(Some("contiguous_format"))
    }
}

/// As without a memory format, which must be `contiguous_format`.
#[op("Tensor.contiguous", view)]
fn contiguous_as(input: &Tensor, #[keyword] memory_format: &str) -> Result<Tensor> {
    ensure!(wants_contiguous(Some(memory_format))?, "contiguous() only makes `contiguous_format`");
    input.contiguous()
}

/// Itself if it has that type, and otherwise a cast copy.
#[op("Tensor.to", view)]
fn to(input: &Tensor, dtype: DType) -> Result<Tensor> {
    if input.dtype() == dtype {
        return Ok(input.clone());
    }
    input.copied("ToCopyBackward", dtype, &input.dense_strides())
}

/// [`to`](Self::to) the type of `other`.
#[op("Tensor.type_as", view)]
fn type_as(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.to(other.dtype())
}

macro_rules! casts {
    ($($function:ident $name:literal $dtype:ident,)*) => {$(
        /// Casts to the type of this name, unless it has it.
        #[op($name, view)]
        fn $function(input: &Tensor) -> Result<Tensor> {
            input.to(DType::$dtype)
        }
    )*};
}

casts! {
    bool "Tensor.bool" Bool,
    byte "Tensor.byte" U8,
    char "Tensor.char" I8,
    short "Tensor.short" I16,
    int "Tensor.int" I32,
    long "Tensor.long" I64,
    half "Tensor.half" F16,
    bfloat16 "Tensor.bfloat16" BF16,
    float "Tensor.float" F32,
    double "Tensor.double" F64,
}

/// The rule of a write that leaves nothing of `target`, which is input 0, and takes input 1.
fn overwrite_rule(target: &Tensor) -> impl Fn(&mut Pass<'_>) -> Result<()> + use<> {
    // A view's base is given its zeros along with the rest of its gradient.
    let is_view = target.base().is_some();
    move |pass| {
        let grad = pass.take_grad();
        if !is_view {
            pass.give(0, |_| Tensor::filled(grad.shape(), 0, grad.dtype()))?;
        }
        pass.give(1, |_| Ok(grad))
    }
}

/// Overwrites the elements with those of `src`, broadcast and cast.
#[op("Tensor.copy_", text)]
fn copy_(input: &Tensor, src: &Tensor) -> Result<()> {
    let (shape, given) = (input.shape(), src.shape());
    ensure!(
        shape == given || layout::broadcast(shape, given).is_ok_and(|both| &both[..] == shape),
        "cannot copy shape {given:?} into shape {shape:?}, as it does not broadcast to it"
    );
    let rule = overwrite_rule(input);
    input.change("CopyBackwards", [input, src], NOTHING, rule, || kernel::copy(input, src))
}

/// As for a tensor, or [`fill_`](Self::fill_) for a number. Every copy has ended when this returns,
/// so `non_blocking` makes no difference.
#[op("Tensor.copy_", text)]
fn copy_from_(input: &Tensor, src: Operand<'_>, #[or(false)] non_blocking: bool) -> Result<()> {
    let _ = non_blocking;
    src.tensor().map_or_else(|| input.fill_(src), |tensor| input.copy_(tensor))
}

/// Sets every element to a number, or to a tensor without dimensions.
#[op(text)]
fn fill_(input: &Tensor, value: Operand<'_>) -> Result<()> {
    match value {
        Operand::Tensor(value) => {
            ensure!(value.ndim() == 0, "fill_ takes one number, not {value:?}; use `copy_`");
            input.copy_(value)
        }
        Operand::Scalar(value) => {
            value.check_fits(input.dtype())?;
            let rule = overwrite_rule(input);
            input.change("FillBackward", [input], NOTHING, rule, || kernel::fill(input, value))
        }
    }
}

/// Sets every element to zero.
#[op]
fn zero_(input: &Tensor) -> Result<()> {
    input.fill_(0)
}
