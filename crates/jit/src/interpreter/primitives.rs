//! The `prim::` operators that build, take apart and check data.

use smallvec::SmallVec;
use tensorwood_base::{Error, Result, bail, ensure, error};
use tensorwood_tensor::{DType, Index, Tensor};

use super::Host;
use crate::datum::{Dict, Instance, List, Tuple};
use crate::ir::{IndexItem, Operator};
use crate::{Datum, Stop, Type};

/// Replaces the inputs in `data` with the `count` outputs, of which the first has the type `ty`.
pub(super) fn run(
    operator: &Operator,
    data: &mut SmallVec<[Datum; 8]>,
    ty: &Type,
    count: usize,
    host: &dyn Host,
) -> Result<()> {
    let result = match operator {
        Operator::ListConstruct => List::new(ty.expect()?, data.drain(..).collect()).into(),
        Operator::TupleConstruct => Datum::Tuple(Tuple::new(data.drain(..).collect(), ty.cast())),
        Operator::InstanceConstruct => {
            Datum::Instance(Instance::new(ty.expect()?, data.drain(..).collect()))
        }
        Operator::DictConstruct => Dict::new(
            ty.expect()?,
            data.chunks(2).map(|entry| (entry[0].clone(), entry[1].clone())),
        )
        .into(),
        Operator::Index(items) => index(items, data)?,
        Operator::IsInstance(ty) => data[0].is_instance(ty).into(),
        Operator::Cast if data[0].is_instance(ty) => return Ok(()),
        Operator::Cast => return Err(data[0].is_not(ty)),
        Operator::Unpack => {
            let items = data.remove(0).items()?;
            if items.len() != count {
                return Err(Stop::raise(
                    "ValueError",
                    format!("expected {count} values to unpack, but got {}", items.len()),
                ));
            }
            data.extend(items);
            return Ok(());
        }
        Operator::GetField(at) => match &data[0] {
            Datum::Instance(instance) => instance.lock().get(*at).cloned(),
            other => other.get::<&Tuple>()?.get(*at).cloned(),
        }
        .ok_or_else(|| no_field(*at))?,
        Operator::SetField(at) => {
            *data[0].get::<&Instance>()?.lock().get_mut(*at).ok_or_else(|| no_field(*at))? =
                data[1].clone();
            Datum::None
        }
        Operator::Foreign(foreign) => {
            let result = (foreign.call)(data.drain(..).collect())?;
            result.coerced(ty).ok_or_else(|| {
                result.is_not(ty).context(format_args!("the result of `{}`", foreign.name))
            })?
        }
        Operator::Print => host.print(data[0].get()?)?.into(),
        Operator::Raise(class) => return Err(Stop::raise(class, data[0].get::<&str>()?)),
        Operator::Guard(_) if data[0].get()? => Datum::None,
        Operator::Guard(claim) => {
            return Err(Error::from_callback(Stop { class: None, message: claim.to_string() }));
        }
        _ => bail!("{} cannot run", operator.kind()),
    };
    data.clear();
    data.push(result);
    Ok(())
}

fn no_field(at: usize) -> Error {
    error!(Index: "there is no field {at}")
}

/// The index that `items` make of a verified node's `inputs`.
pub(super) fn index(items: &[IndexItem], mut inputs: &[Datum]) -> Result<Datum> {
    let mut index = SmallVec::<[Index; 4]>::new();
    for item in items {
        let (entry, taken) = match item {
            IndexItem::Ellipsis => (Index::Ellipsis, 0),
            IndexItem::Value => (entry(&inputs[0])?, 1),
            IndexItem::Slice => {
                let step = inputs[2].get::<Option<i64>>()?.unwrap_or(1);
                (Index::Slice { start: inputs[0].get()?, end: inputs[1].get()?, step }, 3)
            }
        };
        index.push(entry);
        inputs = &inputs[taken..];
    }
    Ok(Datum::Index(index.into_iter().collect()))
}

fn entry(datum: &Datum) -> Result<Index> {
    Ok(match datum {
        Datum::None => Index::NewAxis,
        Datum::Bool(flag) => Index::Bool(*flag),
        Datum::Int(position) => Index::Int(*position),
        Datum::Tensor(tensor) => Index::Tensor(tensor.clone()),
        _ => {
            ensure!(datum.address().is_some(), Type: "a {} cannot index a tensor", datum.ty());
            let items = datum.items()?;
            let positions = items.iter().map(Datum::get).collect::<Result<Vec<i64>>>()?;
            let dtype =
                if let Some(Datum::Bool(_)) = items.first() { DType::Bool } else { DType::I64 };
            Index::Tensor(Tensor::from_slice(&positions, &[positions.len()])?.to(dtype)?)
        }
    })
}
