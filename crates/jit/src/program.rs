//! Named methods over named state.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use tensorwood_base::{Result, ensure, error, suggestion};

use crate::interpreter::State;
use crate::ir::{Graph, Node, Operator, fit};
use crate::passes::Rewrite;
use crate::{Datum, Method, Type};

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

/// Methods, and the state that they share. Any number of threads may run it at once.
///
/// A clone shares the state.
#[derive(Clone)]
pub struct Program {
    methods: Arc<[Method]>,
    state: Arc<Attributes>,
    extras: BTreeMap<String, String>,
}

/// A program's state.
pub(crate) struct Attributes {
    entries: Vec<(String, Type, Role, RwLock<Datum>)>,
    pub slots: HashMap<String, usize>,
}

impl Program {
    /// A program of these methods. Each is compiled when it is first called.
    ///
    /// # Errors
    ///
    /// If a graph is [not well formed](Graph::verify), misuses the state or another method, or calls
    /// itself; or if a name is taken twice.
    pub fn new(methods: Vec<(String, Graph)>, state: Vec<Attribute>) -> Result<Self> {
        crate::fusion_knob()?;
        let state = Arc::new(Attributes::new(state)?);
        let graphs: HashMap<_, _> =
            methods.iter().map(|(name, graph)| (name.as_str(), graph)).collect();
        ensure!(graphs.len() == methods.len(), "two methods have one name");
        for (name, graph) in &methods {
            let check = |node| check_names(graph, &graph[node], &graphs, &state);
            let checked = graph.verify().and_then(|()| graph.walk(Graph::BODY).try_for_each(check));
            checked.map_err(|error| error.context(format_args!("method `{name}`")))?;
        }
        let inline = Rewrite { methods: graphs, ..Rewrite::default() };
        let inlined = methods.iter().map(|(_, graph)| {
            let calls = graph
                .walk(Graph::BODY)
                .any(|node| matches!(graph[node].operator, Operator::Call(_)));
            calls.then(|| inline.apply(graph)).transpose()
        });
        let inlined = inlined.collect::<Result<Vec<_>>>()?;
        let methods = methods
            .into_iter()
            .zip(inlined)
            .map(|((name, graph), inlined)| Method::new(name, graph, inlined, state.clone()));
        Ok(Self { methods: methods.collect(), state, extras: BTreeMap::new() })
    }

    /// Its methods, in the order in which they were given.
    pub fn methods(&self) -> Vec<Method> {
        self.methods.to_vec()
    }

    /// The method of this name. A module's main one is `forward`.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn method(&self, name: &str) -> Result<Method> {
        self.methods.iter().find(|method| method.name() == name).cloned().ok_or_else(|| {
            let names: Vec<_> = self.methods.iter().map(Method::name).collect();
            error!(Name: "the program has no method `{name}`, only `{}`", names.join("`, `"))
        })
    }

    /// Its attributes, with the values that they have now.
    pub fn state(&self) -> Vec<Attribute> {
        let attributes =
            self.state.entries.iter().enumerate().map(|(slot, (name, ty, role, _))| Attribute {
                name: name.clone(),
                ty: ty.clone(),
                role: *role,
                value: (&*self.state).get(slot),
            });
        attributes.collect()
    }

    /// The value of an attribute.
    ///
    /// # Errors
    ///
    /// If there is none of this name.
    pub fn get(&self, name: &str) -> Result<Datum> {
        Ok((&*self.state).get(self.state.find(name)?))
    }

    /// Gives an attribute another value.
    ///
    /// # Errors
    ///
    /// If there is none of this name, or the value is not of its type.
    pub fn set(&self, name: &str, value: Datum) -> Result<()> {
        let slot = self.state.find(name)?;
        (&*self.state).set(slot, admitted(name, &self.state.entries[slot].1, &value)?);
        Ok(())
    }

    /// It, with some text that is saved along with it.
    #[must_use]
    pub fn with_extra(mut self, name: &str, text: &str) -> Self {
        self.extras.insert(name.into(), text.into());
        self
    }

    /// The text that [`with_extra`](Self::with_extra) gave this name.
    pub fn extra(&self, name: &str) -> Option<&str> {
        self.extras.get(name).map(String::as_str)
    }

    /// Each such name, with its text.
    pub fn extras(&self) -> impl Iterator<Item = (&str, &str)> {
        self.extras.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.methods).finish()
    }
}

impl Attributes {
    fn new(attributes: Vec<Attribute>) -> Result<Self> {
        let (mut entries, mut slots) = (Vec::new(), HashMap::new());
        for Attribute { name, ty, role, value } in attributes {
            ensure!(
                slots.insert(name.clone(), entries.len()).is_none(),
                "two attributes are named `{name}`"
            );
            let value = admitted(&name, &ty, &value)?;
            entries.push((name, ty, role, RwLock::new(value)));
        }
        Ok(Self { entries, slots })
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.slots.get(name).copied().ok_or_else(|| {
            let hint = suggestion(name, self.entries.iter().map(|(name, ..)| name.as_str()));
            error!(Name: "the program has no attribute `{name}`{hint}")
        })
    }

    /// Checks that `value` suits the attribute in `slot`.
    pub fn admit(&self, slot: usize, value: &mut Datum) -> Result<()> {
        let (name, ty, ..) = &self.entries[slot];
        if !value.is_instance(ty) {
            *value = admitted(name, ty, value)?;
        }
        Ok(())
    }
}

fn admitted(name: &str, ty: &Type, value: &Datum) -> Result<Datum> {
    value.coerced(ty).ok_or_else(|| value.is_not(ty).context(format_args!("attribute `{name}`")))
}

impl State for &Attributes {
    #[inline]
    fn get(&self, slot: usize) -> Datum {
        self.entries[slot].3.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&mut self, slot: usize, mut value: Datum) {
        // The old value is dropped after the lock, since that may run the host's code.
        std::mem::swap(
            &mut value,
            &mut self.entries[slot].3.write().unwrap_or_else(PoisonError::into_inner),
        );
    }
}

/// Checks that the attribute or the method that `node` names is there, and has its types.
fn check_names(
    graph: &Graph,
    node: &Node,
    methods: &HashMap<&str, &Graph>,
    state: &Attributes,
) -> Result<()> {
    let type_of = |name| state.find(name).map(|slot| [state.entries[slot].1.clone()]);
    let (name, suits) = match &node.operator {
        Operator::GetAttr(name) => (name, fit(&type_of(name)?, &graph.types(&node.outputs))),
        Operator::SetAttr(name) => (name, fit(&graph.types(&node.inputs), &type_of(name)?)),
        Operator::Call(name) => {
            let callee =
                methods.get(&**name).ok_or_else(|| error!(Name: "there is no method `{name}`"))?;
            let params: Vec<_> =
                callee.parameters().iter().map(|parameter| parameter.ty.clone()).collect();
            let result =
                fit(std::slice::from_ref(callee.result_type()), &graph.types(&node.outputs));
            (name, fit(&graph.types(&node.inputs), &params).and(result))
        }
        _ => return Ok(()),
    };
    suits.map_err(|error| error.context(format_args!("`{name}`")))
}
