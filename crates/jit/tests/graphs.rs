//! Graphs as text, the verifier, and running them.

mod support;

use std::cell::Cell;

use support::{method, numbers, wave};
use tensorwood_base::{ErrorKind, Result, error};
use tensorwood_jit::ir::{Builder, Graph, Operator, Parameter};
use tensorwood_jit::{Datum, Host, Program, Stop, Type};
use tensorwood_tensor::registry::{self, Kind};
use tensorwood_tensor::{DType, autograd};

const COLLATZ: &str = r#"graph(%start : int, *%most : int = 1000) -> Tuple[int, List[int]]:
  %2 : int = prim::Constant[1]()
  %3 : int = prim::Constant[2]()
  %seen.4 : List[int] = prim::ListConstruct()
  %5 : bool = py::ne(%start, %2)
  %n.6 : int = prim::Loop(%most, %5, %start)
    block0(%i.7 : int, %n.8 : int):
      %9 : None = py::append(%seen.4, %n.8)
      %10 : int = py::mod(%n.8, %3)
      %11 : bool = py::bool(%10)
      %12 : int = prim::If(%11)
        block0():
          %13 : int = py::mul(%n.8, %3)
          %14 : int = py::add(%13, %n.8)
          %15 : int = py::add(%14, %2)
          -> (%15)
        block1():
          %16 : int = py::floordiv(%n.8, %3) @ "a \"b\".py" 7 8 14 "    n = n // 2"
          -> (%16)
      %17 : bool = py::ne(%12, %2)
      -> (%17, %12)
  %18 : Tuple[int, List[int]] = prim::TupleConstruct(%n.6, %seen.4)
  return (%18)
"#;

fn failure(text: &str) -> String {
    text.parse::<Graph>().unwrap_err().to_string()
}

#[test]
fn loops_and_branches_run_from_many_threads() {
    let collatz = method(COLLATZ);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let whole = collatz.call(&[6.into()], &[]).unwrap();
                assert_eq!(whole.to_string(), "(1, [6, 3, 10, 5, 16, 8, 4, 2])");
                let cut = collatz.call(&[], &[("most", 2.into()), ("start", 6.into())]).unwrap();
                assert_eq!(cut.to_string(), "(10, [6, 3])");
            });
        }
    });
}

#[test]
fn text_parses_back_and_code_reads_like_python() {
    let collatz = method(COLLATZ);
    let text = format!("{:#}", collatz.graph());
    assert_eq!(format!("{:#}", text.parse::<Graph>().unwrap()), text);
    assert!(text.contains(r#"@ "a \"b\".py" 7 8 14"#));
    let code = collatz.code();
    assert!(
        code.starts_with(
            "def forward(start: int, *, most: int = 1000) -> Tuple[int, List[int]]:\n"
        )
    );
    assert!(code.contains(" // 2\n") && code.contains("in range(most):"), "{code}");
}

#[test]
fn every_tensor_operation_is_read_back_as_itself() {
    for op in registry::functions().iter().flat_map(|function| &function.overloads) {
        let mut builder = Builder::default();
        let inputs = op.params.iter().map(|param| {
            let ty = match param.kind {
                Kind::Operand => Type::TENSOR,
                Kind::Scalar => Type::Float,
                result => Type::result_of(&registry::Op { result, fields: &[], ..**op }),
            };
            builder.parameter(Parameter {
                name: param.name.into(),
                ty,
                default: None,
                is_keyword: false,
            })
        });
        let inputs: Vec<_> = inputs.collect();
        let result = builder.value(Operator::Tensor(op), &inputs).unwrap();
        let graph = builder.finish(result, Type::Any);
        let operator = |text: String| {
            let read: Graph = text.parse().unwrap();
            read[read.walk(Graph::BODY).last().unwrap()].operator.clone()
        };
        assert_eq!(operator(graph.to_string()).kind(), Operator::Tensor(op).kind());
        let found = operator(format!("{graph:#}"));
        assert!(matches!(found, Operator::Tensor(found) if std::ptr::eq(found, *op)), "{graph}");
    }
}

#[test]
fn ill_formed_graphs_are_refused() {
    for (old, new, complaint) in [
        ("-> (%16)", "-> (%15)", "is read where it is not defined"),
        ("-> (%16)", "-> (%11)", "expected (int), but got (bool)"),
        ("prim::If(%11)", "prim::If(%10)", "it does not take (int)"),
        ("%13 : int", "%10 : int", "%10 is defined twice"),
        ("py::mod(%n.8, %3)", "py::mod(%n.8, %seen.4)", "there is no py::mod(int, List[int])"),
        ("= 1000", "= None", "the default of `most`"),
        ("return (%18)", "return (%5)", "the result"),
    ] {
        let message = failure(&COLLATZ.replace(old, new));
        assert!(message.contains(complaint), "{message}");
    }
    let deep = "= prim::GradMode[True]() block0():".repeat(100_000);
    assert!(failure(&format!("graph() -> None: {deep}")).contains("nest more than"));
    assert!(failure(&format!("graph(%x : {}", "List[".repeat(100_000))).contains("nest more than"));

    let endless = "graph() -> int: %0 : int = prim::CallMethod[name=\"f\"]() return (%0)";
    let error = Program::new(vec![("f".into(), endless.parse().unwrap())], vec![]).unwrap_err();
    assert!(error.to_string().contains("cannot call itself"));
}

#[test]
fn arguments_are_checked_against_the_schema() {
    let collatz = method(COLLATZ);
    let complaint = |positional: &[Datum], keywords: &[(&str, Datum)]| {
        let error = collatz.call(positional, keywords).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Type);
        error.to_string()
    };
    assert!(complaint(&[1.5.into()], &[]).ends_with("`start` takes int, but got float"));
    assert!(complaint(&[], &[]).ends_with("it needs a value for `start`"));
    assert!(complaint(&[1.into(), 2.into()], &[]).contains("at most 1 positional"));
    assert!(complaint(&[1.into()], &[("start", 1.into())]).contains("two values"));
    assert!(complaint(&[1.into()], &[("mots", 1.into())]).contains("did you mean `most`"));
}

#[test]
fn an_error_shows_its_line_and_restores_the_grad_mode() {
    let divide = method(
        r#"graph(%n : int) -> int:
          %q : int = prim::GradMode[False]()
            block0():
              %1 : int = py::floordiv(%n, %n) @ "model.py" 3 11 17 "    return n // n"
              -> (%1)
          return (%q)"#,
    );
    let error = divide.call(&[0.into()], &[]).unwrap_err();
    assert_eq!(Stop::of(&error).unwrap().class.as_deref(), Some("ZeroDivisionError"));
    assert!(
        error
            .to_string()
            .ends_with("  File \"model.py\", line 3\n    return n // n\n           ^^^^^^")
    );
    assert!(autograd::is_grad_enabled());
}

#[test]
fn the_host_can_stop_an_endless_loop() {
    struct Impatient(Cell<u32>);
    impl Host for Impatient {
        fn poll(&self) -> Result<()> {
            if self.0.replace(self.0.get() + 1) < 3 {
                Ok(())
            } else {
                Err(error!(Interrupted: "enough"))
            }
        }
    }

    let endless = method(
        "graph(%most : int, %yes : bool) -> bool:
          = prim::Loop(%most, %yes) block0(%i : int): -> (%yes)
          return (%yes)",
    );
    let error = endless.call_in(&Impatient(Cell::new(0)), &[i64::MAX.into(), true.into()], &[]);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Interrupted);
}

#[test]
fn values_that_nest_without_limit_are_shown_and_freed() {
    let nest = method(
        "graph(%most : int, %yes : bool, %x : Any) -> Any:
          %y : Any = prim::Loop(%most, %yes, %x)
            block0(%i : int, %inner : Any):
              %outer : List[Any] = prim::ListConstruct(%inner)
              -> (%yes, %outer)
          return (%y)",
    );
    let [a, b] = [(); 2].map(|()| nest.call(&[50_000.into(), true.into(), 1.into()], &[]).unwrap());
    assert!(a.to_string().contains("[...]") && a.equals(&b).is_err());
}

#[test]
fn a_loop_swaps_what_it_carries() {
    let swap = method(
        "graph(%trips : int, %yes : bool, %a : Tensor, %b : Tensor) -> Tensor:
          %c : Tensor, %d : Tensor = prim::Loop(%trips, %yes, %a, %b)
            block0(%i : int, %x : Tensor, %y : Tensor):
              %sum : Tensor = aten::add(input=%x, other=%a)
              -> (%yes, %y, %sum)
          return (%d)",
    );
    let (a, b) = (wave(&[3], 1, DType::F64), wave(&[3], 2, DType::F64));
    let result =
        swap.call(&[4.into(), true.into(), a.clone().into(), b.clone().into()], &[]).unwrap();
    assert_eq!(numbers(&result), b.add(&a).unwrap().add(&a).unwrap().to_vec::<f64>().unwrap());
}
