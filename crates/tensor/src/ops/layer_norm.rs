//! Normalising over the last dimensions.

use std::borrow::Cow;

use tensorwood_base::{Result, ensure};

use crate::kernel::row_norm::RowNorm;
use crate::{DType, Float, Tensor, layout, op, with_float};

/// Gives each block of the last dimensions, `normalized_shape`, mean 0 and variance 1, then
/// multiplies by `weight` and adds `bias`.
#[op("layer_norm", "nn.functional.layer_norm")]
fn layer_norm(
    input: &Tensor,
    normalized_shape: &[i64],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    #[or(1e-5)] eps: f64,
) -> Result<Tensor> {
    let dims = normalized_shape.len();
    Rows { op: "layer_norm", dims, centred: true, eps }.apply(input, normalized_shape, weight, bias)
}

/// Divides each block of the last dimensions, `normalized_shape`, by its root mean square, then
/// multiplies by `weight`. `eps` defaults to the precision of the type that it computes in.
#[op("rms_norm", "nn.functional.rms_norm")]
fn rms_norm(
    input: &Tensor,
    normalized_shape: &[i64],
    weight: Option<&Tensor>,
    eps: Option<f64>,
) -> Result<Tensor> {
    let precision = if input.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (dims, eps) = (normalized_shape.len(), eps.unwrap_or(precision));
    Rows { op: "rms_norm", dims, centred: false, eps }.apply(input, normalized_shape, weight, None)
}

#[derive(Clone, Copy)]
struct Rows {
    op: &'static str,
    dims: usize,
    centred: bool,
    eps: f64,
}

impl Rows {
    fn apply(
        self,
        input: &Tensor,
        normalized_shape: &[i64],
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let (op, block) = (self.op, layout::sizes(normalized_shape)?);
        input.require_float(op)?;
        ensure!(
            !block.is_empty() && input.shape().ends_with(&block),
            "{op} needs an input whose shape ends with normalized_shape {block:?}, not {:?}",
            input.shape()
        );
        check_parameter(op, "weight", weight, &block, input)?;
        check_parameter(op, "bias", bias, &block, input)?;
        if input.numel() == 0 {
            return self.composed(input, weight, bias);
        }
        let width = block.iter().product();
        let (out, statistics) = with_float!(input.dtype(), T => {
            let (weight, bias) = (Parameter::<T>::read(weight)?, Parameter::<T>::read(bias)?);
            let (values, weight) = (input.values::<T>()?, weight.or(1.0, width));
            let norm = RowNorm { input: &values, weight: &weight, centred: self.centred };
            let (out, statistics) = norm.forward(&bias.or(0.0, width), self.eps)?;
            (out.into_tensor(input.shape()), statistics.into_tensor(&[input.numel() / width, 2]))
        });
        let out = out.to(input.dtype())?;
        let name = if self.centred { "LayerNormBackward" } else { "RmsNormBackward" };
        let saved = [Some(input), weight, bias, Some(&statistics)];
        out.record(name, [Some(input), weight, bias], saved, move |pass| {
            let (input, weight) = (pass.saved(0)?, pass.saved_if_any(1)?);
            if pass.builds_graph() {
                return pass.differentiate(&[Some(input), weight, pass.saved_if_any(2)?], |inputs| {
                    let input = inputs[0].as_ref().expect("the input is always there");
                    self.composed(input, inputs[1].as_ref(), inputs[2].as_ref())
                });
            }
            let (statistics, shape) = (pass.saved(3)?, input.shape());
            let grads = with_float!(input.dtype(), T => {
                let (values, weight) = (input.values::<T>()?, Parameter::<T>::read(weight.as_ref())?);
                let norm = RowNorm { input: &values, weight: &weight.or(1.0, width), centred: self.centred };
                let [input, weight, bias] = norm.backward(&pass.grad().values()?, &statistics.read())?;
                [input.into_tensor(shape), weight.into_tensor(&block), bias.into_tensor(&block)]
            });
            grads.into_iter().enumerate().try_for_each(|(i, grad)| pass.give(i, |_| Ok(grad)))
        })?;
        Ok(out)
    }

    fn composed(
        self,
        input: &Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let dims: Vec<_> = (-(self.dims as i64)..0).collect();
        let normal = standardized(input, &dims, self.centred, self.eps)?;
        affine(normal, weight, bias, input.shape()[input.ndim() - self.dims..].into())?
            .to(input.dtype())
    }
}

/// The normalisation over `dims`, from ops that have derivatives of every order.
pub(super) fn standardized(
    input: &Tensor,
    dims: &[i64],
    centred: bool,
    eps: f64,
) -> Result<Tensor> {
    let mean = |x: &Tensor| x.mean_over(Some(dims), true, None);
    let input = input.to(input.dtype().working())?;
    let input = if centred { input.sub(&mean(&input)?)? } else { input };
    input.mul(&mean(&input.square()?)?.add(eps)?.rsqrt()?)
}

/// `input * weight + bias`, with both parameters in the given `shape`.
pub(super) fn affine(
    mut input: Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    shape: crate::Dims,
) -> Result<Tensor> {
    if let Some(weight) = weight {
        input = input.mul(&weight.reshape_to(&shape)?)?;
    }
    if let Some(bias) = bias {
        input = input.add(&bias.reshape_to(&shape)?)?;
    }
    Ok(input)
}

pub(super) fn check_parameter(
    op: &str,
    name: &str,
    parameter: Option<&Tensor>,
    shape: &[usize],
    input: &Tensor,
) -> Result<()> {
    let Some(parameter) = parameter else { return Ok(()) };
    ensure!(
        parameter.shape() == shape,
        "{op} of shape {:?} needs a {name} of shape {shape:?}, not {:?}",
        input.shape(),
        parameter.shape()
    );
    let (dtype, own) = (input.dtype(), parameter.dtype());
    ensure!(
        own == dtype || own == dtype.working(),
        "{op} has an input of {dtype} but a {name} of {own}; convert one of them with .to()"
    );
    Ok(())
}

/// The values of a weight or a bias that may be absent.
pub(super) struct Parameter<'a, T>(Option<crate::Reading<'a, T>>);

impl<'a, T: Float> Parameter<'a, T> {
    pub fn read(tensor: Option<&'a Tensor>) -> Result<Self> {
        tensor.map(Tensor::values).transpose().map(Self)
    }

    /// The values, or else `len` copies of `neutral`.
    pub fn or(&self, neutral: f64, len: usize) -> Cow<'_, [T]> {
        self.0.as_deref().map_or_else(|| vec![T::of(neutral); len].into(), Cow::from)
    }
}
