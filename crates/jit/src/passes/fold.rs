//! What is known of a node's outputs before it runs: their values, or narrower types.

use tensorwood_tensor::Value;
use tensorwood_tensor::registry::Op;

use crate::builtins::{Builtin, Effect};
use crate::fusion::stand_in;
use crate::ir::{BlockId, Builder, Graph, Operator, ValueId, is_literal};
use crate::types::{MAX_DEPTH, TensorType};
use crate::{Datum, Type};

/// Longer strings and tuples are left to be made when they are needed, if they ever are.
const LONGEST_FOLDED: usize = 256;

/// Values that stand for the outputs of a node, which then need not be added.
pub(super) fn outputs(
    builder: &mut Builder,
    operator: &Operator,
    inputs: &[ValueId],
    types: &[Type],
) -> Option<Vec<ValueId>> {
    let constants =
        inputs.iter().map(|&input| builder.constant(input).cloned()).collect::<Option<Vec<_>>>();
    let constants =
        constants.filter(|constants| constants.iter().map(size).sum::<usize>() <= LONGEST_FOLDED);
    let items = inputs.first().and_then(|&tuple| match &builder[builder[tuple].node?] {
        node if matches!(node.operator, Operator::TupleConstruct) => Some(node.inputs.clone()),
        _ => None,
    });
    let has_type = |ty: &Type| builder[inputs[0]].ty.is_subtype_of(ty) && !ty.mentions(&can_change);
    let known = match (operator, constants.as_deref()) {
        (Operator::Cast, _) if has_type(&types[0]) => return Some(inputs.to_vec()),
        (Operator::Guard(_), Some([Datum::Bool(true)])) => return Some(vec![]),
        (Operator::Unpack, _) if items.is_some() => return items,
        (Operator::GetField(at), _) if let Some(items) = items => return Some(vec![items[*at]]),
        (Operator::Unpack, Some([Datum::Tuple(tuple)])) => tuple.to_vec(),
        (Operator::GetField(at), Some([Datum::Tuple(tuple)])) => vec![tuple.get(*at)?.clone()],
        (Operator::TupleConstruct, Some(items)) => vec![Datum::tuple(items.to_vec())],
        (Operator::IsInstance(ty), Some([constant])) => vec![constant.is_instance(ty).into()],
        (Operator::IsInstance(ty), _) if has_type(ty) => vec![true.into()],
        (Operator::Builtin(builtin), Some(arguments)) => {
            vec![evaluate(builtin, arguments, &types[0])?]
        }
        (Operator::Builtin(builtin), _) => vec![from_types(builder, builtin, inputs)?],
        _ => return None,
    };
    let suits = known
        .iter()
        .zip(types)
        .all(|(datum, ty)| is_literal(datum, MAX_DEPTH) && datum.is_instance(ty));
    suits.then(|| known.into_iter().map(|datum| builder.literal(datum).ok()).collect())?
}

fn can_change(ty: &Type) -> bool {
    ty.cast::<TensorType>().is_some_and(|tensor| tensor.requires_grad().is_some())
}

fn size(constant: &Datum) -> usize {
    match constant {
        Datum::Str(text) => 1 + text.len(),
        Datum::Tuple(tuple) => 1 + tuple.iter().map(size).sum::<usize>(),
        _ => 1,
    }
}

/// An operation that fails is left to do so when it runs.
fn evaluate(builtin: &Builtin, arguments: &[Datum], ty: &Type) -> Option<Datum> {
    let may_be_huge = *ty == Type::Str && builtin.name == "mul";
    let is_pure = matches!(builtin.effect, Effect::Total | Effect::Partial);
    (is_pure && !may_be_huge && !ty.is_tensor()).then(|| (builtin.evaluate)(arguments, ty).ok())?
}

/// The result of a question that the types of its `inputs` answer.
fn from_types(graph: &Graph, builtin: &Builtin, inputs: &[ValueId]) -> Option<Datum> {
    match (builtin.name, &graph.types(inputs)[..]) {
        ("is" | "is_not", [Type::None, other] | [other, Type::None])
            if !Type::None.is_subtype_of(other) =>
        {
            Some((builtin.name == "is_not").into())
        }
        ("len", [Type::Tuple(tuple)]) => Some(tuple.items().len().into()),
        ("dim", [Type::Tensor(tensor)]) => Some(tensor.sizes()?.len().into()),
        ("dtype", [Type::Tensor(tensor)]) => Some(tensor.dtype()?.into()),
        ("size", [Type::Tensor(tensor), _]) => {
            let (sizes, dim) = (tensor.sizes()?, graph.constant(inputs[1])?.get::<i64>().ok()?);
            let at = usize::try_from(if dim < 0 { dim + sizes.len() as i64 } else { dim }).ok()?;
            Some((*sizes.get(at)?)?.into())
        }
        _ => None,
    }
}

/// The types that the first outputs of a node have, given those of what it reads.
pub(super) fn types(
    graph: &Graph,
    operator: &Operator,
    inputs: &[ValueId],
    blocks: &[BlockId],
) -> Vec<Option<Type>> {
    let yielded = |at: usize| graph.types(&graph[blocks[at]].results).into_iter();
    match operator {
        Operator::Builtin(builtin) => vec![(builtin.typing)(&graph.types(inputs))],
        Operator::Tensor(op) => vec![element_wise(graph, op, inputs)],
        Operator::If => yielded(0).zip(yielded(1)).map(|(a, b)| a.unify(&b)).collect(),
        Operator::GradMode(_) => yielded(0).map(Some).collect(),
        _ => vec![],
    }
}

/// The dtype and the sizes of an element-wise operation on tensors whose dtypes and ranks are known.
fn element_wise(graph: &Graph, op: &Op, inputs: &[ValueId]) -> Option<Type> {
    let (lower, mut values, mut sizes) = (op.lower?, Vec::new(), Vec::new());
    for (param, &input) in op.params.iter().zip(inputs) {
        values.push(match &graph[input].ty {
            Type::Tensor(tensor) => {
                let own = tensor.sizes()?;
                sizes.resize(sizes.len().max(own.len()), Some(1));
                for (size, &own) in sizes.iter_mut().zip(own.iter().rev()) {
                    *size = if *size == Some(1) || own.is_some_and(|own| own != 1) {
                        own
                    } else {
                        *size
                    };
                }
                Value::Tensor(stand_in(tensor.dtype()?, &vec![1; own.len()])?)
            }
            _ => graph.constant(input)?.to_value(param.kind).ok()?,
        });
    }
    let step = lower(&values).ok()?;
    // Otherwise it may be the default float, which can change before the program runs.
    let mut tensors = step.operands().iter().filter_map(|operand| operand.tensor());
    let is_settled = !step.dtype().is_float() || tensors.any(|tensor| tensor.dtype().is_float());
    sizes.reverse();
    let dtype = is_settled.then(|| step.dtype());
    (!step.is_in_place()).then(|| TensorType::new(dtype, Some(sizes), None).into())
}
