//! Programs from text, and tensors to run them on.
#![allow(dead_code, reason = "each test uses some")]

use tensorwood_jit::ir::Graph;
use tensorwood_jit::{Datum, Method, Program};
use tensorwood_tensor::{DType, Tensor};

pub fn method(text: &str) -> Method {
    let graph: Graph = text.parse().unwrap();
    Program::new(vec![("forward".into(), graph)], vec![]).unwrap().method("forward").unwrap()
}

/// The kinds of the optimised graph's nodes, other than constants.
pub fn kinds(method: &Method) -> Vec<String> {
    let graph = method.optimized_graph().unwrap();
    graph.to_string().parse::<Graph>().unwrap_or_else(|error| panic!("{error}\n{graph}"));
    let kinds = graph.walk(Graph::BODY).map(|node| graph[node].operator.kind());
    kinds.filter(|kind| kind != "prim::Constant").collect()
}

/// Numbers between -2 and 2, which differ with `seed`.
pub fn wave(shape: &[usize], seed: usize, dtype: DType) -> Tensor {
    let values =
        (0..shape.iter().product()).map(|at: usize| 2.0 * ((at * 7 + seed * 13) as f64).sin());
    Tensor::from_slice(&values.collect::<Vec<_>>(), shape).unwrap().to(dtype).unwrap()
}

pub fn numbers(datum: &Datum) -> Vec<f64> {
    datum.get::<&Tensor>().unwrap().to_vec().unwrap()
}
