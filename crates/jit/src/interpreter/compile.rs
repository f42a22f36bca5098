//! Turning a graph into register code.

use std::collections::HashMap;
use std::iter::zip;

use tensorwood_base::Result;

use super::{Action, Argument, Code, Instruction, Layers, Register, Source, primitives};
use crate::fusion::Group;
use crate::ir::{BlockId, Graph, Node, Operator, ValueId};
use crate::passes::Aliases;
use crate::{Datum, Type};

/// What a tensor operation counts for, in instructions, towards the next poll of the host.
const TENSOR_EFFORT: u32 = 256;

impl Code {
    /// Compiles an optimised graph. `slots` has the position of each attribute.
    pub fn new(graph: &Graph, slots: &HashMap<String, usize>, fuses: bool) -> Result<Self> {
        let code =
            Self { instructions: vec![], constants: vec![], registers: 0, result: Source::Last(0) };
        let places = vec![Source::Last(0); graph.value_count()];
        let mut compiler =
            Compiler { graph, slots, aliases: Aliases::of(graph), code, places, free: vec![] };
        compiler.allocate(&graph[Graph::BODY].params);
        let result = compiler.block(Graph::BODY)?[0];
        if fuses {
            Layers::insert(&mut compiler.code.instructions);
        }
        Ok(Self { result, ..compiler.code })
    }
}

struct Compiler<'a> {
    graph: &'a Graph,
    slots: &'a HashMap<String, usize>,
    aliases: Aliases,
    code: Code,
    /// Where each value is kept.
    places: Vec<Source>,
    free: Vec<Register>,
}

impl Compiler<'_> {
    /// Compiles a block whose parameters have their registers, and says where its results are.
    fn block(&mut self, id: BlockId) -> Result<Vec<Source>> {
        let (graph, block) = (self.graph, &self.graph[id]);
        let end = block.nodes.len();
        // For each position, the block's own values that are last read there, or never read.
        let mut last_reads: HashMap<_, _> = block.params.iter().map(|&param| (param, 0)).collect();
        for (at, &node) in block.nodes.iter().enumerate() {
            for value in graph.reads(node) {
                last_reads.entry(value).and_modify(|last| *last = at);
            }
            last_reads.extend(graph[node].outputs.iter().map(|&output| (output, at)));
        }
        block
            .results
            .iter()
            .for_each(|&result| _ = last_reads.entry(result).and_modify(|last| *last = end));
        let mut dying = vec![Vec::new(); end + 1];
        last_reads.into_iter().for_each(|(value, at)| dying[at].push(value));

        for (&node, dying) in zip(&block.nodes, &mut dying) {
            dying.sort();
            let node = &graph[node];
            // What a node's blocks read must outlive its inputs.
            let inner: Vec<_> =
                node.blocks.iter().flat_map(|&inner| graph.reads_within(inner)).collect();
            let taken: Vec<_> = node
                .inputs
                .iter()
                .copied()
                .filter(|input| dying.contains(input) && !inner.contains(input))
                .collect();
            self.node(node, self.sources(&node.inputs, &taken))?;
            let holds_memory =
                |value: &&ValueId| !taken.contains(value) && !is_plain(&graph[**value].ty);
            let held = self.registers(dying.iter().filter(holds_memory));
            if !held.is_empty() {
                self.emit(Action::Clear, &[], &held, None);
            }
            // A loop writes its parameters again for the next trip.
            self.free
                .extend(self.registers(dying.iter().filter(|value| !block.params.contains(value))));
        }
        self.free.extend(
            self.registers(dying[end].iter().filter(|value| !block.params.contains(value))),
        );
        Ok(self.sources(&block.results, &dying[end]))
    }

    fn node(&mut self, node: &Node, inputs: Vec<Source>) -> Result<()> {
        let action = match &node.operator {
            Operator::Constant(datum) => return self.define(node, datum.clone()),
            Operator::Uninitialized => return self.define(node, Datum::None),
            Operator::Index(items)
                if let Some(known) = inputs
                    .iter()
                    .map(|&input| self.known(input).cloned())
                    .collect::<Option<Vec<_>>>()
                    && let Ok(index) = primitives::index(items, &known) =>
            {
                return self.define(node, index);
            }
            Operator::If => return self.branch(node, &inputs),
            Operator::Loop => return self.repeat(node, inputs),
            Operator::GradMode(is_on) => {
                let outputs = self.allocate(&node.outputs);
                self.emit(Action::EnterGradMode(*is_on), &[], &[], None);
                self.yield_into(node.blocks[0], &outputs)?;
                self.emit(Action::LeaveGradMode, &[], &[], None);
                return Ok(());
            }
            Operator::Tensor(op) => {
                let arguments = zip(op.params, &inputs).map(|(param, &input)| {
                    let fixed = self.known(input).and_then(|datum| datum.to_value(param.kind).ok());
                    fixed.map_or(Argument::Read(input, param.kind), Argument::Fixed)
                });
                Action::Tensor(op, arguments.collect())
            }
            Operator::FusionGroup(group) => {
                let is_fragile = node
                    .inputs
                    .iter()
                    .chain(&node.outputs)
                    .any(|&value| self.aliases.is_written(self.graph, value));
                Action::Fused(Box::new(Group::new(group, is_fragile)?))
            }
            Operator::Builtin(builtin) => Action::Builtin(builtin),
            Operator::GetAttr(name) => Action::GetAttr(self.slots[&**name]),
            Operator::SetAttr(name) => Action::SetAttr(self.slots[&**name]),
            other => Action::Primitive(other.clone()),
        };
        let outputs = self.allocate(&node.outputs);
        self.emit(action, &inputs, &outputs, Some(node));
        Ok(())
    }

    fn branch(&mut self, node: &Node, condition: &[Source]) -> Result<()> {
        let outputs = self.allocate(&node.outputs);
        let test = self.emit(Action::JumpUnless(0), condition, &[], Some(node));
        self.yield_into(node.blocks[0], &outputs)?;
        let skip = self.emit(Action::Jump(0), &[], &[], None);
        self.yield_into(node.blocks[1], &outputs)?;
        self.code.instructions[test].action = Action::JumpUnless(skip + 1);
        self.code.instructions[skip].action = Action::Jump(self.code.instructions.len());
        Ok(())
    }

    fn repeat(&mut self, node: &Node, mut inputs: Vec<Source>) -> Result<()> {
        let params = self.allocate(&self.graph[node.blocks[0]].params);
        let (trip, carried) = (params[0], &params[1..]);
        let [count, most, condition] = [(); 3].map(|()| self.register());
        inputs.insert(0, self.constant(Datum::Int(0)));
        self.emit(Action::Move, &inputs, &[&[count, most, condition], carried].concat(), None);
        let head = self.emit(
            Action::Jump(0),
            &[most, condition].map(Source::Shared),
            &[count, trip],
            Some(node),
        );
        self.yield_into(node.blocks[0], &[&[condition], carried].concat())?;
        let exit = self.emit(Action::Jump(head), &[], &[], None) + 1;
        let effort = self.code.instructions[head..].iter().fold(0_u32, |effort, instruction| {
            effort.saturating_add(match instruction.action {
                Action::Tensor(..) | Action::Fused(_) | Action::Primitive(Operator::Foreign(_)) => {
                    TENSOR_EFFORT
                }
                _ => 1,
            })
        });
        self.code.instructions[head].action = Action::Trip { exit, effort };
        zip(&node.outputs, carried)
            .for_each(|(output, &register)| self.places[output.index()] = Source::Shared(register));
        self.free.extend([trip, count, most, condition]);
        Ok(())
    }

    fn yield_into(&mut self, block: BlockId, registers: &[Register]) -> Result<()> {
        let results = self.block(block)?;
        if !results.is_empty() {
            self.emit(Action::Move, &results, registers, None);
        }
        Ok(())
    }

    /// Where to read `values`. Those that are `taken` leave their registers when last read.
    fn sources(&self, values: &[ValueId], taken: &[ValueId]) -> Vec<Source> {
        let source = |(at, value): (usize, &ValueId)| match self.places[value.index()] {
            Source::Shared(register)
                if taken.contains(value) && !values[at + 1..].contains(value) =>
            {
                Source::Last(register)
            }
            place => place,
        };
        values.iter().enumerate().map(source).collect()
    }

    fn registers<'v>(&self, values: impl Iterator<Item = &'v ValueId>) -> Vec<Register> {
        let register = |value: &ValueId| {
            if let Source::Shared(register) = self.places[value.index()] {
                Some(register)
            } else {
                None
            }
        };
        values.filter_map(register).collect()
    }

    fn register(&mut self) -> Register {
        self.free.pop().unwrap_or_else(|| {
            self.code.registers += 1;
            self.code.registers as Register - 1
        })
    }

    fn allocate(&mut self, values: &[ValueId]) -> Vec<Register> {
        let registers: Vec<_> = values.iter().map(|_| self.register()).collect();
        zip(values, &registers)
            .for_each(|(value, &register)| self.places[value.index()] = Source::Shared(register));
        registers
    }

    fn constant(&mut self, datum: Datum) -> Source {
        self.code.constants.push(datum);
        Source::Constant(self.code.constants.len() as u32 - 1)
    }

    fn define(&mut self, node: &Node, constant: Datum) -> Result<()> {
        self.places[node.outputs[0].index()] = self.constant(constant);
        Ok(())
    }

    fn known(&self, source: Source) -> Option<&Datum> {
        if let Source::Constant(at) = source {
            Some(&self.code.constants[at as usize])
        } else {
            None
        }
    }

    /// Adds an instruction, and gives its position.
    fn emit(
        &mut self,
        action: Action,
        inputs: &[Source],
        outputs: &[Register],
        node: Option<&Node>,
    ) -> usize {
        let ty = node
            .and_then(|node| node.outputs.first())
            .map_or(Type::Any, |&output| self.graph[output].ty.clone());
        let location = node.and_then(|node| node.location.clone());
        self.code.instructions.push(Instruction {
            action,
            inputs: inputs.into(),
            outputs: outputs.into(),
            ty,
            location,
        });
        self.code.instructions.len() - 1
    }
}

/// Whether its values hold no memory.
fn is_plain(ty: &Type) -> bool {
    matches!(ty, Type::None | Type::Bool | Type::DType) || ty.is_subtype_of(&Type::Number)
}
