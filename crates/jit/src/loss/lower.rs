//! Turning a program into formulas of one row.
//!
//! The program runs on a few rows, and beside each tensor goes a shadow that has a formula for each
//! element. It is one of a single row if all rows end with the same formula of their own inputs.

use std::collections::HashMap;
use std::iter::zip;
use std::sync::{Arc, Mutex};

use tensorwood_base::{Cpu, Result, bail, ensure, error, lock};
use tensorwood_boost::LossInputs;
use tensorwood_expr::{Expr, Input};
use tensorwood_tensor::{DType, Tensor, Value, autograd};

use super::{TRIALS, examples, widths};
use crate::ir::{Foreign, Graph, Operator};
use crate::{Datum, Program, Type};

/// The most formulas that a run may make, which is far more than any that is kept needs.
const MOST_FORMULAS: usize = 1 << 20;

/// The operations of the language that take a tensor, and do not look at its values.
const BLIND: [&str; 10] = [
    "dim",
    "dtype",
    "is",
    "is_contiguous",
    "is_floating_point",
    "is_not",
    "len",
    "numel",
    "shape",
    "size",
];

/// The formulas of the tensors that depend on the arguments.
#[derive(Default)]
pub(super) struct Shadows {
    pub rows: usize,
    formulas: Vec<Expr>,
    /// By a tensor's id: the tensor, to keep that id its own, and its elements' places among the
    /// formulas. An operation that only moves elements is run on those places too.
    places: HashMap<usize, (Tensor, Tensor)>,
    totals: HashMap<usize, (Tensor, Total)>,
    /// By the id and the version of a result of `cosh`: what that was taken of.
    pub angles: HashMap<(usize, u64), Vec<Expr>>,
}

/// A sum or a mean over all rows.
#[derive(Clone)]
pub(super) struct Total {
    pub terms: Vec<Expr>,
    pub is_mean: bool,
}

impl Shadows {
    pub fn varies(&self, tensor: &Tensor) -> bool {
        self.places.contains_key(&tensor.id()) || self.totals.contains_key(&tensor.id())
    }

    /// The places of some new formulas, in this shape.
    pub fn keep(&mut self, formulas: Vec<Expr>, shape: &[usize]) -> Result<Tensor> {
        let first = self.formulas.len();
        ensure!(first + formulas.len() <= MOST_FORMULAS, "it is too long");
        self.formulas.extend(formulas);
        Tensor::from_slice(&Vec::from_iter(first as i64..self.formulas.len() as i64), shape)
    }

    pub fn places_of(&mut self, tensor: &Tensor) -> Result<Tensor> {
        if let Some((_, places)) = self.places.get(&tensor.id()) {
            return Ok(places.clone());
        }
        ensure!(!self.varies(tensor), "it uses a total over the rows");
        ensure!(tensor.numel() <= MOST_FORMULAS, "it uses a large tensor");
        self.keep(tensor.to_vec::<f64>()?.into_iter().map(Expr::from).collect(), tensor.shape())
    }

    pub fn formulas_at(&self, places: &Tensor) -> Result<Vec<Expr>> {
        let formula = |place: i64| self.formulas.get(place as usize).cloned();
        let formulas = places.to_vec()?.into_iter().map(formula).collect::<Option<_>>();
        formulas.ok_or_else(|| error!("it uses the positions that `max`, `min` or `sort` gives"))
    }

    /// The formula of each element of `tensor`, broadcast to `shape`.
    pub fn spread(&mut self, tensor: &Tensor, shape: &[usize]) -> Result<Vec<Expr>> {
        let places = self.places_of(tensor)?.expand_to(shape)?;
        self.formulas_at(&places)
    }

    pub fn set_places(&mut self, tensor: &Tensor, places: Tensor) -> Result<()> {
        ensure!(tensor.shape() == places.shape(), "it does more than move elements");
        self.places.insert(tensor.id(), (tensor.clone(), places));
        Ok(())
    }

    /// Gives a result its formulas, which have no slopes where autograd would record none.
    pub fn set(&mut self, tensor: &Tensor, mut formulas: Vec<Expr>) -> Result<()> {
        if !tensor.dtype().is_float() || !autograd::is_grad_enabled() {
            formulas.iter_mut().for_each(|formula| *formula = formula.detach());
        }
        let places = self.keep(formulas, tensor.shape())?;
        self.set_places(tensor, places)
    }

    /// Marks a result that varies in a way that no formula gives, so that any use of it fails.
    pub fn set_unknown(&mut self, tensor: &Tensor) -> Result<()> {
        self.set_places(tensor, Tensor::filled(tensor.shape(), -1, DType::I64)?)
    }

    pub fn total_of(&self, tensor: &Tensor) -> Option<&Total> {
        self.totals.get(&tensor.id()).map(|(_, total)| total)
    }

    /// Makes `result` the sum or the mean of `elements`, which go row by row.
    pub fn set_total(&mut self, result: &Tensor, elements: &[Expr], is_mean: bool) -> Result<()> {
        let width = elements.len() / self.rows;
        ensure!(width > 0 && autograd::is_grad_enabled(), "it joins the rows");
        let term = |row: &[Expr]| if is_mean { sum(row) / width as f64 } else { sum(row) };
        let total = Total { terms: elements.chunks(width).map(term).collect(), is_mean };
        ensure!(total.terms.len() == self.rows, "it joins the rows");
        self.totals.insert(result.id(), (result.clone(), total));
        Ok(())
    }
}

pub(super) fn sum(terms: &[Expr]) -> Expr {
    terms.iter().cloned().reduce(|sum, term| sum + term).unwrap_or_else(|| 0.0.into())
}

/// The loss of a row.
pub(super) fn loss(program: &Program, inputs: &LossInputs) -> Result<Expr> {
    let widths: Vec<_> = widths(inputs).collect();
    let formulas = of_one_row(program, inputs, &widths, true)?;
    Ok(sum(&formulas))
}

/// The predictions of a row.
pub(super) fn output(program: &Program, margins: usize) -> Result<Vec<Expr>> {
    of_one_row(program, &LossInputs { margins, ..LossInputs::default() }, &[margins], false)
}

/// The formulas that every row has, for as many arguments as there are `widths`.
fn of_one_row(
    program: &Program,
    inputs: &LossInputs,
    widths: &[usize],
    is_loss: bool,
) -> Result<Vec<Expr>> {
    let (count, mut found) = (widths.iter().sum::<usize>(), None);
    for rows in TRIALS {
        let arguments = &examples(inputs, rows)?[..widths.len()];
        for (row, formulas) in run(program, arguments, widths, is_loss)?.into_iter().enumerate() {
            let mut is_own = true;
            let formulas = Expr::substitute(&formulas, |index| {
                is_own &= index / count == row;
                Expr::input(index % count)
            });
            let text = Expr::print_all(&formulas)?;
            let (first, _) = found.get_or_insert((text.clone(), formulas));
            ensure!(is_own && *first == text, "it joins the rows, or tells them apart");
        }
    }
    Ok(found.map(|(_, formulas)| formulas).unwrap_or_default())
}

/// For each row, the formulas of what `forward` returns, over the inputs of all rows.
fn run(
    program: &Program,
    arguments: &[Tensor],
    widths: &[usize],
    is_loss: bool,
) -> Result<Vec<Vec<Expr>>> {
    let (rows, count) = (arguments[0].shape()[0], widths.iter().sum::<usize>());
    let _tracked = autograd::enable_grad();
    let (mut shadows, mut numbers, mut first) =
        (Shadows { rows, ..Shadows::default() }, vec![0.0; rows * count], 0);
    for (argument, &width) in zip(arguments, widths) {
        let indices = (0..rows * width).map(|at| at / width * count + first + at % width);
        zip(indices.clone(), argument.to_vec()?).for_each(|(index, value)| numbers[index] = value);
        shadows.set(argument, indices.map(Expr::input).collect())?;
        first += width;
    }
    let shadows = Arc::new(Mutex::new(shadows));
    let arguments: Vec<_> = arguments.iter().cloned().map(Datum::from).collect();
    let results = match shadowed(program, &shadows)?.method("forward")?.call(&arguments, &[])? {
        several @ (Datum::Tuple(_) | Datum::List(_)) if !is_loss => several.items()?,
        one => vec![one],
    };
    let mut shadows = lock(&shadows);
    let mut by_row = vec![Vec::new(); rows];
    for result in &results {
        let result: &Tensor = result.get()?;
        if let Some(Total { terms, is_mean }) = shadows.total_of(result).filter(|_| is_loss) {
            check(&[sum(terms) / if *is_mean { rows as f64 } else { 1.0 }], &numbers, result)?;
            return Ok(terms.iter().map(|term| vec![term.clone()]).collect());
        }
        ensure!(result.shape().first() == Some(&rows) && result.numel() > 0, "it joins the rows");
        let formulas = shadows.spread(result, result.shape())?;
        check(&formulas, &numbers, result)?;
        zip(&mut by_row, formulas.chunks(result.numel() / rows))
            .for_each(|(all, own)| all.extend_from_slice(own));
    }
    ensure!(!results.is_empty(), "it returns nothing");
    Ok(by_row)
}

/// Checks that the formulas give what the program itself did.
fn check(formulas: &[Expr], inputs: &[f64], result: &Tensor) -> Result<()> {
    let mut values = vec![0.0; formulas.len()];
    let inputs: Vec<_> = inputs.iter().copied().map(Input::All).collect();
    let program = tensorwood_expr::Program::new(formulas.to_vec());
    program.run(Cpu::new(1)?.level(), &inputs, &mut Vec::from_iter(values.chunks_mut(1)))?;
    let wanted = result.to_vec::<f64>()?;
    let size =
        wanted.iter().filter(|value| value.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    let agree = |(ours, theirs): (&f64, &f64)| {
        !theirs.is_finite() || (ours - theirs).abs() <= 1e-3 * size + 1e-6
    };
    ensure!(zip(&values, &wanted).all(agree), "it does something that no formula stands for");
    Ok(())
}

/// The same program, each of whose tensor operations also keeps the shadows.
fn shadowed(program: &Program, shadows: &Arc<Mutex<Shadows>>) -> Result<Program> {
    let method = |method: crate::Method| {
        let mut graph = Graph::clone(method.graph());
        for id in method.graph().walk(Graph::BODY) {
            let node = &graph[id];
            match node.operator {
                Operator::Tensor(op) => {
                    let (shadows, ty) = (shadows.clone(), graph[node.outputs[0]].ty.clone());
                    let call = move |data: Vec<Datum>| {
                        let values =
                            zip(&data, op.params).map(|(datum, param)| datum.to_value(param.kind));
                        let values: Vec<Value> = values.collect::<Result<_>>()?;
                        let mut shadows = lock(&shadows);
                        Ok(Datum::from_value(shadows.run(op, &values)?, &ty))
                    };
                    let foreign = Foreign { name: op.name.into(), call: Arc::new(call) };
                    graph.node_mut(id).operator = Operator::Foreign(foreign);
                }
                Operator::Builtin(builtin) if !BLIND.contains(&builtin.name) => {
                    let is_tensor = |ty: &Type| {
                        ty.members().iter().any(|ty| matches!(ty, Type::Tensor(_) | Type::Any))
                    };
                    let first = node.inputs.first().map(|&input| &graph[input].ty);
                    ensure!(
                        !first.is_some_and(is_tensor),
                        "`{}` reads a tensor's values",
                        builtin.name
                    );
                }
                Operator::Foreign(ref foreign) => bail!("it calls `{}` in Python", foreign.name),
                Operator::SetAttr(_) => bail!("it changes its own state"),
                _ => {}
            }
        }
        Ok((method.name().to_owned(), graph))
    };
    Program::new(program.methods().into_iter().map(method).collect::<Result<_>>()?, program.state())
}
