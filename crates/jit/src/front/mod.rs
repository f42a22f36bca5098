//! From Python to graphs, by checking its source or by recording a run.
//!
//! The checker is a partial evaluator. Modules, functions and constants are known as it works, so
//! it inlines calls, unrolls loops over modules, and never looks at a branch that cannot run. What
//! is left becomes nodes. It guesses in favour of knowing more, that a list never escapes or that a
//! loop keeps its variables' types; when a guess fails, it notes that and starts again.

mod attributes;
mod branches;
mod calls;
mod containers;
mod expressions;
mod foreign;
mod host;
mod intrinsics;
mod lazy;
mod loops;
mod memory;
mod operators;
mod recorder;
mod sequences;
mod statements;
pub mod syntax;
mod tensors;
mod term;
mod text;
mod values;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use tensorwood_base::{Error, Result, bail};

pub use self::calls::Arguments;
pub use self::host::{Callee, Field, Handle, Host, Member, State};
use self::memory::Memory;
pub use self::recorder::Recorder;
use self::syntax::{Function, Span};
pub use self::term::Term;
use crate::Type;
use crate::ir::{BlockId, Builder, Graph, Location, Operator, Parameter, ValueId};

/// What to compile.
pub struct Request {
    /// A function, a method or a class.
    pub callee: Term,
    /// What it is called with.
    pub parameters: Vec<Parameter>,
    /// The type of its result, if that is declared.
    pub result: Option<Type>,
    /// Whether to refuse what a script does otherwise than Python, such as a power of ints, which
    /// may overflow.
    pub is_exact: bool,
}

/// The graph of a call.
///
/// # Errors
///
/// If the code has a wrong type or is not in the language. The error shows the calls that led there.
pub fn compile(host: &Rc<dyn Host>, request: &Request) -> Result<Graph> {
    const MAX_ATTEMPTS: usize = 1000;

    let (host, mut lessons) = (Rc::new(Memory::new(host.clone())), Lessons::default());
    for _ in 0..MAX_ATTEMPTS {
        let mut checker = Checker::new(host.clone(), lessons, request.is_exact);
        match checker.entry(request) {
            Ok((result, ty)) => return Ok(checker.graph.finish(result, ty)),
            Err(Halt::Error(error)) => return Err(checker.locate(&error)),
            Err(Halt::Retry | Halt::Raised) => lessons = checker.lessons,
        }
    }
    bail!("the types in this script do not settle; annotate the variables that its loops change")
}

/// Why the checker does not go on to what comes next.
enum Halt {
    Error(Error),
    /// A guess was wrong, and [`Lessons`] now says so.
    Retry,
    /// The program raises here.
    Raised,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Checked<T = Term> = Result<T, Halt>;

/// Returns a type error.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err(tensorwood_base::error!(Type: $($message)+).into())
    };
}
use refuse;

/// A place in the source, together with the calls that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(u64);

impl Site {
    fn of(frames: &[Frame]) -> Self {
        let mut hasher = DefaultHasher::new();
        frames.iter().for_each(|frame| (frame.handle, frame.span).hash(&mut hasher));
        Self(hasher.finish())
    }
}

/// What earlier attempts found out.
#[derive(Default)]
struct Lessons {
    /// The lists and dicts that must exist at run time, with a type that they must allow.
    containers: HashMap<Site, Option<Type>>,
    /// The loops over a known range that must be unrolled.
    unrolled: HashSet<Site>,
    /// The type that a loop gives a variable, or why it has none.
    carried: HashMap<(Site, String), Result<Type, Rc<str>>>,
}

/// Variables by name. The checker's own start with `$`, and the fields that `__init__` sets with `.`.
type Variables = BTreeMap<String, Term>;

/// A call that is being inlined.
struct Frame {
    function: Arc<Function>,
    /// Where its free names are looked up.
    handle: Handle,
    span: Span,
    /// The block that it began in.
    block: BlockId,
    variables: Variables,
    /// The types that its variables are annotated with.
    declared: HashMap<String, Type>,
    /// Those of its parameters, which may be given other types, but which branches may merge into.
    merges: HashMap<String, Type>,
}

impl Frame {
    fn type_for(&self, name: &str) -> Option<Type> {
        self.declared.get(name).or_else(|| self.merges.get(name)).cloned()
    }

    fn new(function: Arc<Function>, handle: Handle, block: BlockId) -> Self {
        let (variables, declared, merges) = Default::default();
        Self { span: function.span, function, handle, block, variables, declared, merges }
    }

    fn location(&self) -> Location {
        let (function, Span { line, start, end }) = (&self.function, self.span);
        let text = function.lines.get(line).cloned().unwrap_or_default();
        let column = |byte| text.char_indices().take_while(|&(at, _)| at < byte).count() as u32;
        Location {
            file: function.file.clone(),
            line: (function.first_line + line) as u32,
            columns: column(start)..column(end),
            text,
        }
    }
}

struct Checker {
    host: Rc<dyn Host>,
    graph: Builder,
    /// The first has no source. An error leaves them as they were, which gives its traceback.
    frames: Vec<Frame>,
    lessons: Lessons,
    is_exact: bool,
    /// The loops that run-time control is in, each with its site if it could be unrolled.
    loops: Vec<Option<Site>>,
    /// The tensor that each `shape` came from.
    shapes: HashMap<ValueId, ValueId>,
    /// Where each run-time list or dict whose type is a guess was made, and whether it was empty.
    guesses: HashMap<ValueId, (Site, bool)>,
    steps: usize,
    depth: usize,
}

impl Checker {
    fn new(host: Rc<dyn Host>, lessons: Lessons, is_exact: bool) -> Self {
        let mut checker = Self {
            host,
            graph: Builder::default(),
            frames: vec![Frame::new(Arc::default(), Handle(usize::MAX), Graph::BODY)],
            lessons,
            is_exact,
            loops: Vec::new(),
            shapes: HashMap::new(),
            guesses: HashMap::new(),
            steps: 0,
            depth: 0,
        };
        checker.carry_on();
        checker
    }

    fn entry(&mut self, request: &Request) -> Checked<(ValueId, Type)> {
        let mut arguments = Arguments::default();
        for parameter in &request.parameters {
            let value = Term::Value(self.graph.parameter(parameter.clone()));
            if parameter.is_keyword {
                arguments.keywords.push((parameter.name.clone(), value));
            } else {
                arguments.positional.push(value);
            }
        }
        let result = match self.call(request.callee.clone(), arguments) {
            Err(Halt::Raised) => {
                let ty = request.result.clone().unwrap_or(Type::None);
                self.graph.typed(Operator::Uninitialized, &[], ty)?
            }
            result => {
                let result = result?;
                self.require_exact(self.is_same_in_python(&result), "this result")?;
                self.copy(&result, request.result.as_ref())?
            }
        };
        Ok((result, request.result.clone().unwrap_or_else(|| self.graph[result].ty.clone())))
    }

    /// Python has a `Size` or a tuple where operations give a script a list.
    fn is_same_in_python(&self, term: &Term) -> bool {
        let differs = |ty: &Type| matches!(ty, Type::List(_) | Type::Str);
        match term {
            Term::Value(value) if self.guesses.contains_key(value) => {
                !self.graph[*value].ty.contained().iter().any(|ty| ty.mentions(&differs))
            }
            Term::Value(value) => !self.graph[*value].ty.mentions(&differs),
            Term::Constant(datum) => datum.ty() != Type::Str,
            _ => term.parts().iter().all(|part| self.is_same_in_python(part)),
        }
    }

    fn require_exact(&self, is_same: bool, what: &str) -> Checked<()> {
        if self.is_exact && !is_same {
            refuse!("{what} may differ from Python's");
        }
        Ok(())
    }

    fn locate(&self, error: &Error) -> Error {
        let places = self.frames[1..].iter().map(|frame| format!("\n{}", frame.location()));
        Error::new(error.kind(), format!("{error}{}", places.collect::<String>()))
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the first is never left")
    }

    fn site(&self) -> Site {
        Site::of(&self.frames)
    }

    /// Where a loop is, whatever led there. One that must be unrolled for one call most likely must
    /// for the next, which then needs no attempt of its own.
    fn loop_site(&self) -> Site {
        Site::of(&self.frames[self.frames.len() - 1..])
    }

    /// Does `work` for the source at `span`.
    fn at<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        const MAX_STEPS: usize = 2_000_000;
        const MAX_DEPTH: usize = 250;

        let outer = std::mem::replace(&mut self.frame().span, span);
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        if self.steps > MAX_STEPS {
            refuse!(
                "this script is too large once it is unrolled; loop over a tensor or an argument"
            );
        } else if self.depth > MAX_DEPTH {
            refuse!("calls and expressions nest too deeply here; use a loop or more statements");
        }
        let outcome = work(self);
        if let Ok(_) | Err(Halt::Raised) = outcome {
            self.depth -= 1;
            self.frame().span = outer;
        }
        outcome
    }

    /// The graph, ready for a node at the current place in the source.
    fn emit(&mut self) -> &mut Builder {
        if let [_, .., frame] = &self.frames[..] {
            self.graph.locate(Some(Arc::new(frame.location())));
        }
        &mut self.graph
    }

    /// Does `work` with its nodes going to `block`.
    fn within<T>(&mut self, block: BlockId, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.graph.enter(block);
        let outcome = work(self);
        self.graph.enter(outer);
        outcome
    }
}
