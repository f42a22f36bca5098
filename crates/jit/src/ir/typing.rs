//! The typing rule of each operator, which the builder and the verifier share.

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_tensor::registry::Kind;

use super::{BlockId, Graph, IndexItem, Operator, ValueId};
use crate::types::{ClassType, DictType, ListType, TupleType};
use crate::{Datum, Type};

impl Graph {
    pub(crate) fn types(&self, values: &[ValueId]) -> Vec<Type> {
        values.iter().map(|&value| self[value].ty.clone()).collect()
    }

    /// The types of a node's outputs, once its inputs and blocks are found to suit it. `declared`
    /// has those that it claims, which some operators need.
    pub(super) fn infer(
        &self,
        operator: &Operator,
        inputs: &[ValueId],
        blocks: &[BlockId],
        declared: &[Type],
    ) -> Result<Vec<Type>> {
        use Operator::*;

        let inputs = &self.types(inputs)[..];
        let block_count = match operator {
            If => 2,
            Loop | GradMode(_) => 1,
            Foreign(_) => blocks.len().min(1),
            _ => 0,
        };
        ensure!(blocks.len() == block_count, "it has {block_count} blocks, not {}", blocks.len());
        let only = || match declared {
            [only] => Ok(only),
            _ => Err(error!("it has one output, whose type must be declared")),
        };
        let as_declared = || Ok(vec![only()?.clone()]);
        match (operator, inputs) {
            (Constant(datum), []) if is_literal(datum, crate::types::MAX_DEPTH) => {
                Ok(vec![datum.ty()])
            }
            (Tensor(op), _) if inputs.len() == op.params.len() => {
                for (param, ty) in op.params.iter().zip(inputs) {
                    let (name, kind) = (param.name, param.kind.name());
                    ensure!(ty.suits_param(param), Type: "`{name}` takes {kind}, not {ty}");
                }
                Ok(vec![Type::result_of(op)])
            }
            (Builtin(builtin), _) if let Some(result) = (builtin.typing)(inputs) => {
                Ok(vec![result])
            }
            (If, [Type::Bool]) | (GradMode(_), []) | (Foreign(_), _) if block_count > 0 => {
                blocks.iter().try_for_each(|&block| self.check_block(block, &[], declared))?;
                Ok(declared.to_vec())
            }
            (Loop, [Type::Int, Type::Bool, carried @ ..]) => {
                fit(carried, declared)?;
                let after = |first: Type| [&[first], declared].concat();
                self.check_block(blocks[0], &after(Type::Int), &after(Type::Bool))?;
                Ok(declared.to_vec())
            }
            (GetAttr(_) | Uninitialized, []) | (Call(_) | Foreign(_), _) | (Cast, [_]) => {
                as_declared()
            }
            (SetAttr(_), [_]) | (Raise(_) | Print, [Type::Str]) | (Guard(_), [Type::Bool]) => {
                Ok(vec![])
            }
            (IsInstance(_), [_]) => Ok(vec![Type::Bool]),
            (ListConstruct, _) => {
                let element = only()?.expect::<ListType>()?.element();
                fit(inputs, &vec![element.clone(); inputs.len()]).and_then(|()| as_declared())
            }
            (TupleConstruct, _) if declared.is_empty() => Ok(vec![Type::tuple(inputs.to_vec())?]),
            (TupleConstruct, _) => {
                fit(inputs, only()?.expect::<TupleType>()?.items()).and_then(|()| as_declared())
            }
            (DictConstruct, _) => {
                only()?.expect::<DictType>()?;
                inputs.chunks(2).try_for_each(|entry| fit(entry, only()?.contained()))?;
                as_declared()
            }
            (InstanceConstruct, _) => {
                fit(inputs, only()?.expect::<ClassType>()?.fields()).and_then(|()| as_declared())
            }
            (Unpack, [Type::Tuple(tuple)]) => Ok(tuple.items().to_vec()),
            (Unpack, [Type::List(list)]) => Ok(vec![list.element().clone(); declared.len()]),
            (GetField(at), [owner @ (Type::Tuple(_) | Type::Class(_))])
                if let Some(field) = owner.contained().get(*at) =>
            {
                Ok(vec![field.clone()])
            }
            (SetField(at), [Type::Class(class), _]) if *at < class.fields().len() => {
                fit(&inputs[1..], &class.fields()[*at..=*at]).map(|()| vec![])
            }
            (Index(items), _) if suit_index(items, inputs) => Ok(vec![Type::Index]),
            (FusionGroup(group), _) => {
                let body = &group[Self::BODY];
                fit(inputs, &group.types(&body.params)).map(|()| group.types(&body.results))
            }
            _ => bail!(Type: "it does not take ({})", listed(inputs)),
        }
    }

    fn check_block(&self, block: BlockId, params: &[Type], results: &[Type]) -> Result<()> {
        fit(params, &self.types(&self[block].params))?;
        fit(&self.types(&self[block].results), results)
    }
}

/// Checks a node's `declared` outputs. Those of a tensor operation may be refined beyond its
/// signature, on which no memory's safety rests.
pub(super) fn admit(operator: &Operator, inferred: &[Type], declared: &[Type]) -> Result<()> {
    match operator {
        Operator::Tensor(_) => fit(inferred, &Vec::from_iter(declared.iter().map(Type::unrefined))),
        _ => fit(inferred, declared),
    }
}

/// Checks that values of the types `given` may stand where those of `wanted` are.
pub(crate) fn fit(given: &[Type], wanted: &[Type]) -> Result<()> {
    ensure!(
        given.len() == wanted.len() && given.iter().zip(wanted).all(|(a, b)| a.is_subtype_of(b)),
        Type: "expected ({}), but got ({})", listed(wanted), listed(given)
    );
    Ok(())
}

pub(crate) fn listed(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

/// Whether `datum` can be a constant, which every run shares and the text form spells out.
pub(crate) fn is_literal(datum: &Datum, depth: usize) -> bool {
    use Datum::*;
    match datum {
        None | Bool(_) | Int(_) | Float(_) | Complex(..) | DType(_) | Str(_) => true,
        Tuple(tuple) if depth > 0 && tuple.named().is_none() => {
            tuple.iter().all(|item| is_literal(item, depth - 1))
        }
        _ => false,
    }
}

fn suit_index(items: &[IndexItem], inputs: &[Type]) -> bool {
    let is_bound = |ty: &Type| *ty == Type::None || ty.suits(Kind::Int);
    let is_value = |ty: &Type| match ty {
        Type::List(_) | Type::Tuple(_) => {
            ty.suits(Kind::Ints) || ty.contained().iter().all(|item| *item == Type::Bool)
        }
        _ => is_bound(ty) || matches!(ty, Type::Bool | Type::Tensor(_)),
    };
    let mut inputs = inputs.iter();
    let mut next = |test: &dyn Fn(&Type) -> bool| {
        inputs.next().is_some_and(|ty| ty.members().iter().all(test))
    };
    let all_suit = items.iter().all(|item| match item {
        IndexItem::Value => next(&is_value),
        IndexItem::Slice => (0..3).all(|_| next(&is_bound)),
        IndexItem::Ellipsis => true,
    });
    all_suit && inputs.next().is_none()
}
