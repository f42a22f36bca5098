//! Calling one of a program's methods.

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use tensorwood_base::knobs::{self, Knob};
use tensorwood_base::{Error, Result, ensure, error, suggestion};

use crate::interpreter::{Code, Registers, State};
use crate::ir::{Graph, Operator, Parameter};
use crate::program::Attributes;
use crate::types::TensorType;
use crate::{Datum, Host, passes};

/// The knob `jit_fusion`, which this registers.
///
/// # Errors
///
/// If the environment gives it a bad value.
pub fn fusion_knob() -> Result<&'static Knob> {
    static KNOB: LazyLock<Result<Arc<Knob>>> = LazyLock::new(|| {
        knobs::register(
            "jit_fusion",
            knobs::Kind::Bool,
            true,
            "Whether programs fuse element-wise operations.",
        )
    });
    KNOB.as_deref().map_err(Clone::clone)
}

/// One method of a [`Program`](crate::Program), whose state it keeps alive.
#[derive(Clone)]
pub struct Method(Arc<Inner>);

struct Compiled {
    graph: Arc<Graph>,
    code: Code,
}

struct Inner {
    name: String,
    graph: Arc<Graph>,
    /// With the methods that it calls in their places, if it calls any.
    inlined: Option<Graph>,
    state: Arc<Attributes>,
    reads: Vec<usize>,
    writes: Vec<usize>,
    /// Without fusion, and with it.
    compiled: [OnceLock<Result<Compiled>>; 2],
}

impl Method {
    pub(crate) fn new(
        name: String,
        graph: Graph,
        inlined: Option<Graph>,
        state: Arc<Attributes>,
    ) -> Self {
        let (whole, mut reads, mut writes) =
            (inlined.as_ref().unwrap_or(&graph), Vec::new(), Vec::new());
        for node in whole.walk(Graph::BODY) {
            match &whole[node].operator {
                Operator::GetAttr(name) => reads.push(state.slots[&**name]),
                Operator::SetAttr(name) => writes.push(state.slots[&**name]),
                _ => {}
            }
        }
        for slots in [&mut reads, &mut writes] {
            slots.sort_unstable();
            slots.dedup();
        }
        Self(Arc::new(Inner {
            name,
            graph: graph.into(),
            inlined,
            state,
            reads,
            writes,
            compiled: Default::default(),
        }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its graph, as it was given.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.0.graph
    }

    /// The graph that a call runs now.
    ///
    /// # Errors
    ///
    /// If it cannot be compiled.
    pub fn optimized_graph(&self) -> Result<Arc<Graph>> {
        Ok(self.compiled()?.graph.clone())
    }

    /// See [`Graph::schema`].
    pub fn schema(&self) -> String {
        self.graph().schema(self.name())
    }

    /// See [`Graph::code`].
    pub fn code(&self) -> String {
        self.graph().code(self.name())
    }

    /// The positions, in the program's state, of the attributes that it may read.
    pub fn slots_read(&self) -> &[usize] {
        &self.0.reads
    }

    /// The positions of those that it may assign.
    pub fn slots_written(&self) -> &[usize] {
        &self.0.writes
    }

    /// Runs it.
    ///
    /// # Errors
    ///
    /// If the arguments do not suit its parameters, or it fails. The message then shows the line of
    /// source, and [`Stop::of`](crate::Stop::of) tells what the program raised.
    pub fn call(&self, positional: &[Datum], keywords: &[(&str, Datum)]) -> Result<Datum> {
        self.call_in(&(), positional, keywords)
    }

    /// As [`call`](Self::call), with a `host` that interrupts it and shows what it prints.
    pub fn call_in(
        &self,
        host: &dyn Host,
        positional: &[Datum],
        keywords: &[(&str, Datum)],
    ) -> Result<Datum> {
        self.run(host, &mut &*self.0.state, positional, keywords)
    }

    /// As [`call_in`](Self::call_in), over the caller's `state` in place of the program's. That has
    /// a slot for each attribute, and a value in those that are [read](Self::slots_read).
    pub fn call_over(
        &self,
        host: &dyn Host,
        mut state: &mut [Datum],
        positional: &[Datum],
        keywords: &[(&str, Datum)],
    ) -> Result<Datum> {
        let count = self.0.state.slots.len();
        ensure!(state.len() == count, "the program has {count} attributes, not {}", state.len());
        self.0.reads.iter().try_for_each(|&slot| self.0.state.admit(slot, &mut state[slot]))?;
        self.run(host, &mut state, positional, keywords)
    }

    fn run(
        &self,
        host: &dyn Host,
        state: &mut dyn State,
        positional: &[Datum],
        keywords: &[(&str, Datum)],
    ) -> Result<Datum> {
        let mut registers = Registers::new();
        self.bind(&mut registers, positional, keywords)
            .map_err(|error| error.context(self.schema()))?;
        self.compiled()?.code.run(&mut registers, state, host)
    }

    #[inline]
    fn compiled(&self) -> Result<&Compiled> {
        let Inner { graph, inlined, state, compiled, .. } = &*self.0;
        let fuses = fusion_knob()?.get()? == true.into();
        let compiled = compiled[usize::from(fuses)].get_or_init(|| {
            let graph = passes::optimize(inlined.as_ref().unwrap_or(graph), fuses)?;
            let code = Code::new(&graph, &state.slots, fuses)?;
            Ok(Compiled { graph: graph.into(), code })
        });
        compiled.as_ref().map_err(Clone::clone)
    }

    /// Puts an argument for each parameter in `registers`.
    #[inline]
    fn bind(
        &self,
        registers: &mut Registers,
        positional: &[Datum],
        keywords: &[(&str, Datum)],
    ) -> Result<()> {
        let parameters = self.0.graph.parameters();
        let most = parameters.iter().take_while(|parameter| !parameter.is_keyword).count();
        ensure!(positional.len() <= most, Type: "it takes at most {most} positional arguments, but got {}", positional.len());
        for (at, (keyword, _)) in keywords.iter().enumerate() {
            let Some(position) = parameters.iter().position(|parameter| parameter.name == *keyword)
            else {
                let hint =
                    suggestion(keyword, parameters.iter().map(|parameter| parameter.name.as_str()));
                return Err(error!(Type: "it has no parameter `{keyword}`{hint}"));
            };
            let is_repeated = position < positional.len()
                || keywords[..at].iter().any(|(other, _)| other == keyword);
            ensure!(!is_repeated, Type: "it got two values for `{keyword}`");
        }
        for (at, parameter) in parameters.iter().enumerate() {
            let named = || {
                keywords
                    .iter()
                    .find(|(keyword, _)| *keyword == parameter.name)
                    .map(|(_, value)| value)
            };
            let given = positional.get(at).or_else(named).or(parameter.default.as_ref());
            let given =
                given.ok_or_else(|| error!(Type: "it needs a value for `{}`", parameter.name))?;
            registers.push(given.coerced(&parameter.ty).ok_or_else(|| mismatch(parameter, given))?);
        }
        Ok(())
    }
}

#[cold]
fn mismatch(Parameter { name, ty, .. }: &Parameter, given: &Datum) -> Error {
    let found = match given {
        Datum::Tensor(tensor) if ty.is_tensor() => TensorType::of_tensor(tensor).into(),
        _ => given.ty(),
    };
    error!(Type: "`{name}` takes {ty}, but got {found}")
}

impl State for &mut [Datum] {
    #[inline]
    fn get(&self, slot: usize) -> Datum {
        self[slot].clone()
    }

    fn set(&mut self, slot: usize, value: Datum) {
        self[slot] = value;
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.schema())
    }
}
