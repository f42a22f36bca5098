//! Calling a method with nothing but tensors, as C and files of tensors must.

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_tensor::{DType, Scalar, Tensor, autograd};

use crate::types::MAX_DEPTH;
use crate::{Datum, Method, Type};

impl Method {
    /// Runs it without gradients, on tensors that come by position or else have a parameter's name.
    /// A tensor of one element may stand for a number or a str.
    ///
    /// The results are the tensors in what it returns, with numbers and strs as 0-dim tensors. They are named
    /// `output`, and `output.0` or `output.key` for what is within a tuple, a list or a dict.
    ///
    /// # Errors
    ///
    /// As [`call`](Self::call), or if it returns what is no tensor, number or container of those.
    pub fn serve<'a>(
        &self,
        inputs: impl IntoIterator<Item = (Option<&'a str>, Tensor)>,
    ) -> Result<Vec<(String, Tensor)>> {
        let (parameters, mut positional, mut keywords) =
            (self.graph().parameters(), Vec::new(), Vec::new());
        for (name, tensor) in inputs {
            let parameter = match name {
                Some(name) => parameters.iter().find(|parameter| parameter.name == name),
                None => parameters.get(positional.len()),
            };
            let takes_tensors = parameter.is_none_or(|parameter| {
                parameter.ty.members().iter().any(|ty| matches!(ty, Type::Tensor(_) | Type::Any))
            });
            let datum = if takes_tensors || tensor.numel() != 1 {
                tensor.into()
            } else {
                only_element(&tensor)?
            };
            match name {
                Some(name) => keywords.push((name, datum)),
                None => positional.push(datum),
            }
        }
        let (_untracked, mut outputs) = (autograd::no_grad(), Vec::new());
        flatten(self.call(&positional, &keywords)?, "output".into(), MAX_DEPTH, &mut outputs)?;
        Ok(outputs)
    }
}

fn only_element(tensor: &Tensor) -> Result<Datum> {
    if tensor.dtype() != DType::String {
        return Ok(tensor.item()?.into());
    }
    let bytes = tensor.strings()?.iter().flatten().copied().collect();
    String::from_utf8(bytes).map(Datum::from).map_err(|_| error!("a str must be UTF-8"))
}

fn flatten(
    datum: Datum,
    name: String,
    depth: usize,
    outputs: &mut Vec<(String, Tensor)>,
) -> Result<()> {
    let labelled = |labels: &[Box<str>], items: Vec<Datum>| {
        let label = |at: usize| labels.get(at).map_or_else(|| at.to_string(), Box::to_string);
        items.into_iter().enumerate().map(|(at, item)| (label(at), item)).collect()
    };
    let items: Vec<(String, Datum)> = match datum {
        Datum::None => Vec::new(),
        Datum::Tensor(tensor) => {
            outputs.push((name, tensor));
            return Ok(());
        }
        Datum::Bool(_) | Datum::Int(_) | Datum::Float(_) => {
            let number: Scalar = datum.get()?;
            let dtype = if let Scalar::Float(_) = number { DType::F64 } else { number.dtype() };
            outputs.push((name, Tensor::scalar(number, dtype)?));
            return Ok(());
        }
        Datum::Str(text) => {
            outputs.push((name, Tensor::from_strings([&*text], &[])?));
            return Ok(());
        }
        Datum::List(list) => labelled(&[], list.to_vec()),
        Datum::Tuple(tuple) => {
            labelled(tuple.named().map_or(&[], |ty| ty.field_names()), tuple.to_vec())
        }
        Datum::Instance(instance) => labelled(instance.class().field_names(), instance.to_vec()),
        Datum::Dict(dict) => {
            dict.to_vec().into_iter().map(|(key, value)| (key.to_string(), value)).collect()
        }
        _ => bail!(Type: "`{name}` is a {}, which cannot be given as a tensor", datum.ty()),
    };
    ensure!(depth > 0, "the result nests more than {MAX_DEPTH} deep");
    items
        .into_iter()
        .try_for_each(|(label, item)| flatten(item, format!("{name}.{label}"), depth - 1, outputs))
}
