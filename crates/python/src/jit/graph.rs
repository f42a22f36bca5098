//! Graphs and their parts, under TorchScript's names. Each handle keeps its graph alive.
#![expect(non_snake_case, reason = "TorchScript's names")]

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use tensorwood::jit::ir::{BlockId, Graph, NodeId, Operator, ValueId};

use super::data::Converter;
use super::types;
use crate::tensor::{TensorError, TensorIndexError, exception};

type Object<'py> = Bound<'py, PyAny>;
type Items<'py> = PyResult<Bound<'py, PyIterator>>;

/// A part of one graph.
#[derive(Clone)]
struct Part<Id>(Arc<Graph>, Id);

impl<Id: PartialEq> PartialEq for Part<Id> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) && self.1 == other.1
    }
}

impl<Id: Hash> Hash for Part<Id> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (Arc::as_ptr(&self.0), &self.1).hash(hasher);
    }
}

/// What a node handle stands for. A block's two ends count as nodes, as in TorchScript.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Step {
    Node(NodeId),
    Param(BlockId),
    Return(BlockId),
}

fn values<'py>(py: Python<'py>, graph: &Arc<Graph>, ids: &[ValueId]) -> Items<'py> {
    let all: Vec<_> = ids.iter().map(|&id| PyValue(Part(graph.clone(), id))).collect();
    all.into_bound_py_any(py)?.try_iter()
}

fn blocks(graph: &Graph) -> impl Iterator<Item = BlockId> {
    graph.walk(Graph::BODY).flat_map(|node| graph[node].blocks.iter().copied()).chain([Graph::BODY])
}

/// A function in typed static single assignment form.
#[pyclass(frozen, name = "Graph", module = "tensorwood._C")]
pub struct PyGraph(pub Arc<Graph>);

#[pymethods]
impl PyGraph {
    /// The graph that has this text.
    #[staticmethod]
    fn parse(text: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(text.parse().map_err(exception)?)))
    }

    /// The outermost block.
    fn block(&self) -> PyBlock {
        PyBlock(Part(self.0.clone(), Graph::BODY))
    }

    fn nodes<'py>(&self, py: Python<'py>) -> Items<'py> {
        self.block().nodes(py)
    }

    fn inputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        self.block().inputs(py)
    }

    fn outputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        self.block().outputs(py)
    }

    #[pyo3(signature = (kind, recurse = true))]
    fn findNode(&self, kind: &str, recurse: bool) -> Option<PyNode> {
        self.block().findNode(kind, recurse)
    }

    #[pyo3(signature = (kind, recurse = true))]
    fn findAllNodes(&self, kind: &str, recurse: bool) -> Vec<PyNode> {
        self.block().findAllNodes(kind, recurse)
    }

    /// Raises an error unless the graph is well formed and well typed.
    fn lint(&self) -> PyResult<()> {
        self.0.verify().map_err(exception)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn str(&self) -> String {
        self.0.to_string()
    }
}

/// Nodes that run in order.
#[pyclass(frozen, eq, hash, name = "Block", module = "tensorwood._C")]
#[derive(PartialEq, Hash)]
pub struct PyBlock(Part<BlockId>);

impl PyBlock {
    fn step(&self, step: Step) -> PyNode {
        PyNode(Part(self.0.0.clone(), step))
    }
}

#[pymethods]
impl PyBlock {
    fn nodes<'py>(&self, py: Python<'py>) -> Items<'py> {
        let Part(graph, id) = &self.0;
        let all: Vec<_> =
            graph[*id].nodes.iter().map(|&node| self.step(Step::Node(node))).collect();
        all.into_bound_py_any(py)?.try_iter()
    }

    fn inputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        self.paramNode().outputs(py)
    }

    fn outputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        self.returnNode().inputs(py)
    }

    fn paramNode(&self) -> PyNode {
        self.step(Step::Param(self.0.1))
    }

    fn returnNode(&self) -> PyNode {
        self.step(Step::Return(self.0.1))
    }

    #[pyo3(signature = (kind, recurse = true))]
    fn findNode(&self, kind: &str, recurse: bool) -> Option<PyNode> {
        self.findAllNodes(kind, recurse).into_iter().next()
    }

    #[pyo3(signature = (kind, recurse = true))]
    fn findAllNodes(&self, kind: &str, recurse: bool) -> Vec<PyNode> {
        let Part(graph, id) = &self.0;
        let all = if recurse { graph.walk(*id).collect() } else { graph[*id].nodes.clone() };
        let found = all.into_iter().filter(|&node| graph[node].operator.kind() == kind);
        found.map(|node| self.step(Step::Node(node))).collect()
    }
}

/// One step of a graph.
#[pyclass(frozen, eq, hash, name = "Node", module = "tensorwood._C")]
#[derive(Clone, PartialEq, Hash)]
pub struct PyNode(Part<Step>);

impl PyNode {
    /// What it reads, and what it defines.
    fn ends(&self) -> [&[ValueId]; 2] {
        let graph = &self.0.0;
        match self.0.1 {
            Step::Node(node) => [&graph[node].inputs, &graph[node].outputs],
            Step::Param(block) => [&[], &graph[block].params],
            Step::Return(block) => [&graph[block].results, &[]],
        }
    }

    fn node(&self) -> Option<&tensorwood::jit::ir::Node> {
        if let Step::Node(node) = self.0.1 { Some(&self.0.0[node]) } else { None }
    }

    /// The input or output at a position, or the only one.
    fn end(&self, side: usize, at: Option<usize>) -> PyResult<PyValue> {
        let (all, what) = (self.ends()[side], ["inputs", "outputs"][side]);
        let found = all.get(at.unwrap_or(0)).filter(|_| at.is_some() || all.len() == 1);
        let found = found.map(|&value| PyValue(Part(self.0.0.clone(), value)));
        found.ok_or_else(|| {
            TensorIndexError::new_err(format!("this {} has {} {what}", self.kind(), all.len()))
        })
    }

    /// Its one attribute, if it has any.
    fn attribute<'py>(&self, py: Python<'py>) -> PyResult<Option<(&'static str, Object<'py>)>> {
        let Some(node) = self.node() else { return Ok(None) };
        Ok(Some(match &node.operator {
            Operator::Constant(datum) => {
                ("value", Converter::new(&py.None().into_bound(py), true).object(datum.clone())?)
            }
            Operator::GetAttr(name)
            | Operator::SetAttr(name)
            | Operator::Call(name)
            | Operator::Raise(name) => ("name", name.into_bound_py_any(py)?),
            Operator::Foreign(function) => ("name", function.name.into_bound_py_any(py)?),
            Operator::Guard(assumption) => ("assumption", assumption.into_bound_py_any(py)?),
            Operator::GradMode(mode) => ("mode", mode.into_bound_py_any(py)?),
            Operator::GetField(at) | Operator::SetField(at) => ("index", at.into_bound_py_any(py)?),
            Operator::IsInstance(ty) => ("type", types::wrap(py, ty)?),
            Operator::FusionGroup(group) => {
                ("Subgraph", PyGraph(group.clone()).into_bound_py_any(py)?)
            }
            _ => return Ok(None),
        }))
    }
}

#[pymethods]
impl PyNode {
    /// Such as `aten::add` or `prim::If`.
    fn kind(&self) -> String {
        match self.0.1 {
            Step::Node(node) => self.0.0[node].operator.kind(),
            Step::Param(_) => "prim::Param".into(),
            Step::Return(_) => "prim::Return".into(),
        }
    }

    fn inputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        values(py, &self.0.0, self.ends()[0])
    }

    fn outputs<'py>(&self, py: Python<'py>) -> Items<'py> {
        values(py, &self.0.0, self.ends()[1])
    }

    fn input(&self) -> PyResult<PyValue> {
        self.end(0, None)
    }

    fn output(&self) -> PyResult<PyValue> {
        self.end(1, None)
    }

    fn inputsAt(&self, at: usize) -> PyResult<PyValue> {
        self.end(0, Some(at))
    }

    fn outputsAt(&self, at: usize) -> PyResult<PyValue> {
        self.end(1, Some(at))
    }

    fn inputsSize(&self) -> usize {
        self.ends()[0].len()
    }

    fn outputsSize(&self) -> usize {
        self.ends()[1].len()
    }

    fn blocks<'py>(&self, py: Python<'py>) -> Items<'py> {
        let all = self.node().into_iter().flat_map(|node| &node.blocks);
        all.map(|&block| PyBlock(Part(self.0.0.clone(), block)))
            .collect::<Vec<_>>()
            .into_bound_py_any(py)?
            .try_iter()
    }

    fn attributeNames(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        Ok(Vec::from_iter(self.attribute(py)?.map(|(name, _)| name)))
    }

    fn hasAttribute(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        Ok(self.attributeNames(py)?.contains(&name))
    }

    /// The attribute of this name.
    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        let found = self.attribute(py)?.filter(|(own, _)| *own == name).map(|(_, value)| value);
        found.ok_or_else(|| {
            TensorError::new_err(format!("this {} has no attribute `{name}`", self.kind()))
        })
    }

    /// The line of source that it came from, or "".
    fn sourceRange(&self) -> String {
        self.node()
            .and_then(|node| node.location.as_ref())
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    fn __repr__(&self) -> String {
        let [inputs, outputs] = self.ends().map(|all| {
            all.iter()
                .map(|&value| format!("%{}", self.0.0.debug_name(value)))
                .collect::<Vec<_>>()
                .join(", ")
        });
        format!("{outputs} = {}({inputs})", self.kind())
    }
}

/// A value that is defined once.
#[pyclass(frozen, eq, hash, name = "Value", module = "tensorwood._C")]
#[derive(PartialEq, Hash)]
pub struct PyValue(Part<ValueId>);

#[pymethods]
impl PyValue {
    fn r#type<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        types::wrap(py, &self.0.0[self.0.1].ty)
    }

    fn debugName(&self) -> String {
        self.0.0.debug_name(self.0.1)
    }

    fn unique(&self) -> usize {
        self.0.1.index()
    }

    /// The node that defines it.
    fn node(&self) -> PyNode {
        let Part(graph, id) = &self.0;
        let block =
            || blocks(graph).find(|&block| graph[block].params.contains(id)).unwrap_or(Graph::BODY);
        PyNode(Part(
            graph.clone(),
            graph[*id].node.map_or_else(|| Step::Param(block()), Step::Node),
        ))
    }

    fn uses(&self) -> Vec<Use> {
        let Part(graph, id) = &self.0;
        let steps = graph.walk(Graph::BODY).map(Step::Node).chain(blocks(graph).map(Step::Return));
        let mut uses = Vec::new();
        for user in steps.map(|step| PyNode(Part(graph.clone(), step))) {
            let offsets = user.ends()[0].iter().enumerate().filter(|(_, input)| *input == id);
            uses.extend(offsets.map(|(offset, _)| Use { user: user.clone(), offset }));
        }
        uses
    }

    /// What it holds if it is a constant, and otherwise None.
    fn toIValue<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let datum = self.0.0.constant(self.0.1).cloned().unwrap_or_default();
        Converter::new(&py.None().into_bound(py), true).object(datum)
    }

    fn __repr__(&self) -> String {
        format!("%{} : {}", self.debugName(), self.0.0[self.0.1].ty)
    }
}

/// A node that reads a value, and which of its inputs that is.
#[pyclass(frozen, get_all, module = "tensorwood._C")]
pub struct Use {
    user: PyNode,
    offset: usize,
}
