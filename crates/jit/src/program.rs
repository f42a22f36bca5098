//! Named methods over named state.

use std::path::Path;
use std::sync::Arc;

use tensorwood_base::Result;

use crate::ir::Graph;
use crate::{Datum, Type};

/// What a module makes of an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A tensor that is trained.
    Parameter,
    /// A tensor of its `state_dict` that is not.
    Buffer,
    /// Anything else.
    Plain,
}

/// One piece of a program's state.
#[derive(Clone, Debug)]
pub struct Attribute {
    /// Such as `layers.0.weight`.
    pub name: String,
    /// What it may hold.
    pub ty: Type,
    /// What it is for.
    pub role: Role,
    /// What it holds.
    pub value: Datum,
}

/// What a running program needs from its surroundings.
pub trait Host {
    /// Asked from time to time within loops, never while a tensor is locked. An error stops the run.
    fn poll(&self) -> Result<()> {
        tensorwood_base::interrupt::poll()
    }

    /// Shows a line.
    fn print(&self, line: &str) -> Result<()> {
        println!("{line}");
        Ok(())
    }
}

impl Host for () {}

/// Methods and their state.
#[derive(Clone, Debug)]
pub struct Program;

/// One method of a program.
#[derive(Clone, Debug)]
pub struct Method;

#[allow(missing_docs, unused_variables)]
impl Program {
    pub fn new(methods: Vec<(String, Graph)>, state: Vec<Attribute>) -> Result<Self> {
        unimplemented!()
    }
    pub fn methods(&self) -> Vec<Method> {
        unimplemented!()
    }
    pub fn method(&self, name: &str) -> Result<Method> {
        unimplemented!()
    }
    pub fn state(&self) -> Vec<Attribute> {
        unimplemented!()
    }
    pub fn get(&self, name: &str) -> Result<Datum> {
        unimplemented!()
    }
    pub fn set(&self, name: &str, value: Datum) -> Result<()> {
        unimplemented!()
    }
    pub fn with_extra(self, name: &str, text: &str) -> Self {
        unimplemented!()
    }
    pub fn extra(&self, name: &str) -> Option<&str> {
        unimplemented!()
    }
    pub fn save(&self, path: &Path) -> Result<()> {
        unimplemented!()
    }
    pub fn load(path: &Path) -> Result<Self> {
        unimplemented!()
    }
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        unimplemented!()
    }
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        unimplemented!()
    }
}

#[allow(missing_docs, unused_variables)]
impl Method {
    pub fn name(&self) -> &str {
        unimplemented!()
    }
    pub fn graph(&self) -> &Arc<Graph> {
        unimplemented!()
    }
    pub fn optimized_graph(&self) -> Result<Arc<Graph>> {
        unimplemented!()
    }
    pub fn schema(&self) -> String {
        unimplemented!()
    }
    pub fn code(&self) -> String {
        unimplemented!()
    }
    pub fn call(&self, positional: &[Datum], keywords: &[(&str, Datum)]) -> Result<Datum> {
        unimplemented!()
    }
    pub fn call_in(
        &self,
        host: &dyn Host,
        positional: &[Datum],
        keywords: &[(&str, Datum)],
    ) -> Result<Datum> {
        unimplemented!()
    }
}
