//! What the passes remove, what they must keep, and that fusion changes no result.

mod support;

use std::slice;

use support::{kinds, method, numbers, wave};
use tensorwood_base::Result;
use tensorwood_jit::{Datum, Program};
use tensorwood_tensor::autograd::{self, Options};
use tensorwood_tensor::{DType, Tensor};

#[test]
fn calls_are_inlined_and_constants_folded() {
    let helper = "graph(%x : Tensor, %scale : Optional[int]) -> Tensor:
      %none : None = prim::Constant[None]()
      %absent : bool = py::is(%scale, %none)
      %y : Tensor = prim::If(%absent)
        block0(): -> (%x)
        block1():
          %n : int = prim::Cast(%scale)
          %square : int = py::mul(%n, %n)
          %scaled : Tensor = aten::mul(input=%x, other=%square)
          -> (%scaled)
      return (%y)";
    let main = r#"graph(%x : Tensor) -> Tensor:
      %three : int = prim::Constant[3]()
      %y : Tensor = prim::CallMethod[name="helper"](%x, %three)
      %unused : Tensor = aten::exp(input=%y)
      return (%y)"#;
    let methods = [("forward", main), ("helper", helper)]
        .map(|(name, text)| (name.into(), text.parse().unwrap()));
    let forward = Program::new(methods.into(), vec![]).unwrap().method("forward").unwrap();
    assert_eq!(kinds(&forward), ["aten::mul"]);
    assert_eq!(
        numbers(&forward.call(&[Tensor::scalar(2, DType::F32).unwrap().into()], &[]).unwrap()),
        [18.0]
    );
}

#[test]
fn types_are_propagated() {
    let refined = method(
        "graph(%a : Tensor(float32, [?, 1]), %b : Tensor(float64, [3])) -> Tuple[Tensor, int]:
          %c : Tensor = aten::add(input=%a, other=%b)
          %rank : int = py::dim(%c)
          %both : Tuple[Tensor, int] = prim::TupleConstruct(%c, %rank)
          return (%both)",
    );
    assert_eq!(kinds(&refined), ["aten::add", "prim::TupleConstruct"]);
    assert!(
        refined
            .optimized_graph()
            .unwrap()
            .to_string()
            .contains("Tensor(float64, [?, 3]) = aten::add")
    );
}

#[test]
fn a_subexpression_is_shared_unless_that_could_be_noticed() {
    let count = |between: &str, operation: &str, result: &str| {
        let twice = method(&format!(
            "graph(%x : Tensor, %other : Tensor) -> Any:
              %a : Tensor = aten::{operation}(input=%x)
              {between}
              %b : Tensor = aten::{operation}(input=%x)
              %product : Tensor = aten::matmul(input=%a, other=%b)
              %both : Tuple[Tensor, Tensor] = prim::TupleConstruct(%a, %b)
              return (%{result})"
        ));
        kinds(&twice).iter().filter(|kind| kind.ends_with(operation)).count()
    };
    assert_eq!(count("", "exp", "product"), 1);
    assert_eq!(count("", "exp", "both"), 2);
    assert_eq!(count("", "rand_like", "product"), 2);
    assert_eq!(count("%0 : Tensor = aten::neg_(input=%other)", "exp", "product"), 2);
    assert_eq!(
        count(
            "%v : Tensor = aten::t(input=%a) %0 : Tensor = aten::neg_(input=%v)",
            "exp",
            "product"
        ),
        2
    );
    let relu =
        "%on : bool = prim::Constant[True]() %0 : Tensor = aten::relu(input=%x, inplace=%on)";
    assert_eq!(count(relu, "exp", "product"), 2);
    let lookup = "%0 : Tensor = aten::embedding(input=%other, weight=%x";
    assert_eq!(count(&format!("{lookup})"), "exp", "product"), 1);
    let rescale = format!("%most : float = prim::Constant[1.0]() {lookup}, max_norm=%most)");
    assert_eq!(count(&rescale, "exp", "product"), 2);
}

const CELL: &str =
    "graph(%a : Tensor, %b : Tensor, %c : Tensor, %power : float) -> Tuple[Tensor, Tensor, Tensor]:
  %half : float = prim::Constant[0.3]()
  %0 : Tensor = aten::sigmoid(input=%a)
  %1 : Tensor = aten::mul(input=%b, other=%half)
  %2 : Tensor = aten::mul(input=%0, other=%1)
  %cell : Tensor = aten::add(input=%2, other=%c)
  %mask : Tensor = aten::gt(input=%cell, other=%half)
  %3 : Tensor = aten::tanh(input=%cell)
  %4 : Tensor = aten::pow(input=%0, exponent=%power)
  %out : Tensor = aten::where(condition=%mask, input=%3, other=%4)
  %all : Tuple[Tensor, Tensor, Tensor] = prim::TupleConstruct(%out, %cell, %mask)
  return (%all)";

fn cell([a, b, c]: &[Tensor; 3], power: f64) -> Result<Vec<Tensor>> {
    let gate = a.sigmoid()?;
    let cell = gate.mul(&b.mul(0.3)?)?.add(c)?;
    let mask = cell.gt(0.3)?;
    Ok(vec![mask.choose(&cell.tanh()?, &gate.pow(power)?)?, cell, mask])
}

fn fused_cell(inputs: &[Tensor; 3], power: f64, cell: &tensorwood_jit::Method) -> Vec<Tensor> {
    let arguments: Vec<Datum> =
        inputs.iter().cloned().map(Datum::from).chain([power.into()]).collect();
    let results = cell.call(&arguments, &[]).unwrap().items().unwrap();
    results.iter().map(|result| result.get::<&Tensor>().unwrap().clone()).collect()
}

fn assert_close(ours: &Tensor, theirs: &Tensor, tolerance: f64) {
    assert_eq!((ours.dtype(), ours.shape()), (theirs.dtype(), theirs.shape()));
    for (a, b) in ours.to_vec::<f64>().unwrap().into_iter().zip(theirs.to_vec::<f64>().unwrap()) {
        assert!((a - b).abs() <= tolerance * (1.0 + b.abs()), "{a} and {b}");
    }
}

#[test]
fn a_group_gives_eager_s_bits_dtypes_and_layouts() {
    use DType::{BF16, Bool, F16, F32, F64, I32, I64};

    assert_eq!(kinds(&method(CELL)), ["prim::FusionGroup", "prim::TupleConstruct"]);
    let shapes: [[&[usize]; 3]; 5] = [
        [&[4, 5]; 3],
        [&[5], &[4, 1], &[]],
        [&[], &[], &[4, 5]],
        [&[1, 5], &[5], &[3, 4, 5]],
        [&[0, 5], &[5], &[1]],
    ];
    for dtypes in
        [[F32; 3], [F64; 3], [F32, F64, F32], [I64, I32, Bool], [F16, F16, F32], [BF16; 3]]
    {
        let fused = method(CELL);
        for (shapes, is_turned) in
            shapes.into_iter().flat_map(|shapes| [(shapes, false), (shapes, true)])
        {
            let mut inputs = [0, 1, 2].map(|at| wave(shapes[at], at, dtypes[at]));
            if is_turned && inputs[1].ndim() == 2 {
                inputs[1] = inputs[1].t().unwrap().contiguous().unwrap().t().unwrap();
            }
            for power in [2.0, 1.7, 2.0] {
                for (ours, theirs) in
                    fused_cell(&inputs, power, &fused).iter().zip(cell(&inputs, power).unwrap())
                {
                    assert_close(ours, &theirs, 0.0);
                    assert_eq!(ours.strides(), theirs.strides());
                }
            }
        }
    }
}

#[test]
fn gradients_of_each_order_flow_through_a_group_and_its_earlier_results() {
    let inputs = [&[4, 5][..], &[5], &[4, 5]].map(|shape| wave(shape, shape.len(), DType::F64));
    inputs.iter().for_each(|input| input.set_requires_grad(true).unwrap());
    let derivatives = |results: Vec<Tensor>| -> Result<Vec<Tensor>> {
        let options = Options { create_graph: true, ..Options::default() };
        let wanted = [&inputs[..], &results[1..2]].concat();
        let first = autograd::grad(&[results[0].square()?.sum()?], &[None], &wanted, options)?;
        let second = autograd::grad(
            &[first[0].clone().unwrap().square()?.sum()?],
            &[None],
            &inputs,
            options,
        )?;
        Ok(first.into_iter().chain(second).map(Option::unwrap).collect())
    };
    let ours = derivatives(fused_cell(&inputs, 1.7, &method(CELL))).unwrap();
    for (ours, theirs) in ours.iter().zip(derivatives(cell(&inputs, 1.7).unwrap()).unwrap()) {
        assert_close(ours, &theirs, 1e-13);
    }
}

#[test]
fn a_group_may_end_with_a_sum_or_a_mean() -> Result<()> {
    for (name, dims, keepdim) in
        [("sum", None, false), ("mean", Some(-1), false), ("mean", Some(0), true)]
    {
        let reduce = method(&format!(
            "graph(%x : Tensor, %y : Tensor) -> Tensor:
              %dim : {} = prim::Constant[{}]() %keep : bool = prim::Constant[{}]()
              %0 : Tensor = aten::sub(input=%x, other=%y)
              %1 : Tensor = aten::tanh(input=%0)
              %2 : Tensor = aten::{name}(input=%1, dim=%dim, keepdim=%keep)
              return (%2)",
            if dims.is_some() { "int" } else { "None" },
            dims.map_or(Datum::None, Datum::Int),
            Datum::Bool(keepdim),
        ));
        assert_eq!(kinds(&reduce), ["prim::FusionGroup"]);
        for rows in [3, 530] {
            let (x, y) = (wave(&[rows, 500], 0, DType::F64), wave(&[500], 1, DType::F64));
            y.set_requires_grad(true)?;
            let (terms, dims) = (x.sub(&y)?.tanh()?, dims.as_ref().map(slice::from_ref));
            let theirs = if name == "sum" {
                terms.sum_over(dims, keepdim, None)
            } else {
                terms.mean_over(dims, keepdim, None)
            }?;
            let ours = reduce.call(&[x.into(), y.clone().into()], &[])?.get::<&Tensor>()?.clone();
            assert_close(&ours, &theirs, 1e-11);
            let [ours, theirs] = [ours, theirs].map(|total| {
                let seed = [Some(wave(total.shape(), 2, DType::F64))];
                autograd::grad(&[total], &seed, slice::from_ref(&y), Options::default())
                    .unwrap()
                    .remove(0)
                    .unwrap()
            });
            assert_close(&ours, &theirs, 1e-11);
        }
    }
    Ok(())
}

#[test]
fn a_write_splits_groups_and_spoils_no_backward_pass() -> Result<()> {
    let overwrite = method(
        "graph(%x : Tensor) -> Tensor:
          %h : Tensor = aten::clone(input=%x)
          %0 : Tensor = aten::neg(input=%h)
          %1 : Tensor = aten::sin(input=%0)
          %2 : Tensor = aten::zero_(input=%h)
          %3 : Tensor = aten::add(input=%1, other=%h)
          return (%3)",
    );
    assert_eq!(kinds(&overwrite), ["aten::clone", "prim::FusionGroup", "aten::zero_", "aten::add"]);
    let x = wave(&[6], 0, DType::F64);
    x.set_requires_grad(true)?;
    overwrite.call(&[x.clone().into()], &[])?.get::<&Tensor>()?.sum()?.backward()?;
    assert_close(&x.grad().unwrap(), &x.cos()?.neg()?, 1e-15);
    Ok(())
}

#[test]
fn a_failure_within_a_group_is_eager_s() {
    let inputs = [&[4, 5][..], &[3], &[5]].map(|shape| wave(shape, 0, DType::F32));
    let arguments: Vec<Datum> = inputs.iter().cloned().map(Datum::from).chain([2.into()]).collect();
    let error = method(CELL).call(&arguments, &[]).unwrap_err();
    assert_eq!(error.to_string(), cell(&inputs, 2.0).unwrap_err().to_string());
}
