//! Whole programs, and their files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tensorwood::jit::{Attribute, Program, Role};

use super::data::{Converter, mismatch};
use super::graph::PyGraph;
use super::types::PyType;
use crate::call;

const ROLES: [(&str, Role); 3] =
    [("parameter", Role::Parameter), ("buffer", Role::Buffer), ("plain", Role::Plain)];

/// An attribute's name, type, role and value.
type Row<'py, T> = (String, T, String, Bound<'py, PyAny>);

/// Named graphs over named state.
#[pyclass(frozen, name = "Program")]
pub struct PyProgram(pub Program);

#[pymethods]
impl PyProgram {
    #[new]
    fn new<'py>(
        methods: Vec<(String, PyRef<'py, PyGraph>)>,
        state: Vec<Row<'py, PyRef<'py, PyType>>>,
        classes: &Bound<'py, PyAny>,
    ) -> PyResult<Self> {
        let (mut converter, mut attributes) = (Converter::new(classes, false), Vec::new());
        for (name, ty, role, object) in state {
            let (ty, role) = (
                ty.0.clone(),
                ROLES.iter().find(|known| known.0 == role).map_or(Role::Plain, |known| known.1),
            );
            let value = converter
                .datum(&object, &ty)?
                .ok_or_else(|| mismatch(&format!("the attribute `{name}`"), &object, &ty))?;
            attributes.push(Attribute { name, ty, role, value });
        }
        let methods = methods.into_iter().map(|(name, graph)| (name, (*graph.0).clone())).collect();
        call::brief(classes.py(), || Program::new(methods, attributes)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        call::long(py, || Program::load(&path)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        call::long(py, || Program::from_bytes(bytes)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        call::brief(py, || py.detach(|| self.0.save(&path)))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &call::brief(py, || py.detach(|| self.0.to_bytes()))?))
    }

    fn with_extra(&self, name: &str, text: &str) -> Self {
        Self(self.0.clone().with_extra(name, text))
    }

    fn extra(&self, name: &str) -> Option<&str> {
        self.0.extra(name)
    }

    fn method_names(&self) -> Vec<String> {
        self.0.methods().iter().map(|method| method.name().to_owned()).collect()
    }

    fn state<'py>(&self, classes: &Bound<'py, PyAny>) -> PyResult<Vec<Row<'py, PyType>>> {
        let converter = Converter::new(classes, false);
        let row = |Attribute { name, ty, role, value }| {
            let role = ROLES.iter().find(|known| known.1 == role).map_or("plain", |known| known.0);
            Ok((name, PyType(ty), role.to_owned(), converter.object(value)?))
        };
        self.0.state().into_iter().map(row).collect()
    }
}
