//! A Python function's syntax tree, as far as scripts use it.
#![expect(missing_docs, reason = "the names are those of Python's grammar")]

use std::collections::BTreeSet;
use std::sync::Arc;

/// Bytes `start..end` of one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Counted from the function's first, which is 0.
    pub line: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, Default)]
pub struct Function {
    pub name: String,
    pub file: Arc<str>,
    /// The number of `lines[0]` in the file.
    pub first_line: usize,
    pub lines: Vec<Arc<str>>,
    pub span: Span,
    pub params: Vec<Param>,
    pub returns: Option<Annotation>,
    /// It ends with a `return`.
    pub body: Vec<Stmt>,
}

/// The text of an annotation, which the host evaluates.
pub type Annotation = String;

#[derive(Debug)]
pub struct Param {
    pub name: String,
    pub kind: ParamKind,
    pub annotation: Option<Annotation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    Plain,
    KeywordOnly,
    /// `*args`
    Rest,
    /// `**kwargs`
    Keywords,
}

#[derive(Debug)]
pub struct Stmt {
    pub span: Span,
    pub kind: StmtKind,
}

#[derive(Debug)]
pub enum StmtKind {
    Expr(Expr),
    Assign(Vec<Expr>, Expr),
    Declare(Expr, Annotation, Option<Expr>),
    /// `target += value` and its kin, with the name of the operator.
    Update(Expr, Operator, Expr),
    Delete(Vec<Expr>),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    While(Expr, Vec<Stmt>),
    For(Expr, Expr, Vec<Stmt>),
    With(Expr, Vec<Stmt>),
    Return(Expr),
    Raise(Expr),
    Assert(Expr, Option<Expr>),
    Break,
    Continue,
    Pass,
    /// What it is, and what to do instead. It is an error only if it can run.
    Unsupported(String),
}

#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Debug)]
pub enum ExprKind {
    None,
    Ellipsis,
    Bool(bool),
    Int(i64),
    Float(f64),
    Imaginary(f64),
    Str(String),
    Name(String),
    Attribute(Box<Expr>, String),
    Subscript(Box<Expr>, Box<Expr>),
    Slice(Box<[Expr; 3]>),
    Starred(Box<Expr>),
    /// A keyword without a name is `**mapping`.
    Call(Box<Expr>, Vec<Expr>, Vec<(Option<String>, Expr)>),
    Unary(Operator, Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    /// The test, and the values if it holds and if not.
    IfElse(Box<[Expr; 3]>),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    Dict(Vec<(Expr, Expr)>),
    ListOf(Box<Comprehension>),
    Generator(Arc<Comprehension>),
    DictOf(Box<[Expr; 2]>, Vec<Clause>),
    /// The parts of an f-string.
    Joined(Vec<Expr>),
    /// A value and its format, and whether it is first converted by `repr` or by `str`.
    Formatted(Box<[Expr; 2]>, Option<&'static str>),
    /// As [`StmtKind::Unsupported`].
    Unsupported(String),
}

#[derive(Debug)]
pub struct Comprehension {
    pub item: Expr,
    /// The first is a `for`.
    pub clauses: Vec<Clause>,
}

#[derive(Debug)]
pub enum Clause {
    For(Expr, Expr),
    If(Expr),
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Operator(Operator),
    Is { negated: bool },
    In { negated: bool },
}

/// An operator, under each of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operator {
    /// The class of its node in Python's `ast`.
    pub node: &'static str,
    pub symbol: &'static str,
    /// Its name in Python's `operator`, which is also that of its special method.
    pub name: &'static str,
    /// The method of tensors.
    pub method: &'static str,
}

impl Operator {
    const ALL: [Self; 22] = {
        const fn of([node, symbol, name, method]: [&'static str; 4]) -> Operator {
            Operator { node, symbol, name, method }
        }
        [
            of(["Add", "+", "add", "add"]),
            of(["Sub", "-", "sub", "sub"]),
            of(["Mult", "*", "mul", "mul"]),
            of(["MatMult", "@", "matmul", "matmul"]),
            of(["Div", "/", "truediv", "div"]),
            of(["FloorDiv", "//", "floordiv", "floor_divide"]),
            of(["Mod", "%", "mod", "remainder"]),
            of(["Pow", "**", "pow", "pow"]),
            of(["LShift", "<<", "lshift", "bitwise_left_shift"]),
            of(["RShift", ">>", "rshift", "bitwise_right_shift"]),
            of(["BitAnd", "&", "and", "bitwise_and"]),
            of(["BitOr", "|", "or", "bitwise_or"]),
            of(["BitXor", "^", "xor", "bitwise_xor"]),
            of(["USub", "-", "neg", "neg"]),
            of(["UAdd", "+", "pos", "positive"]),
            of(["Invert", "~", "invert", "bitwise_not"]),
            of(["Eq", "==", "eq", "eq"]),
            of(["NotEq", "!=", "ne", "ne"]),
            of(["Lt", "<", "lt", "lt"]),
            of(["LtE", "<=", "le", "le"]),
            of(["Gt", ">", "gt", "gt"]),
            of(["GtE", ">=", "ge", "ge"]),
        ]
    };

    /// The operator with this [`node`](Self::node) or [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operator| operator.node == name || operator.name == name)
    }
}

impl Expr {
    /// Adds the variables that assigning to it binds.
    pub(super) fn bind_names<'a>(&'a self, names: &mut BTreeSet<&'a str>) {
        match &self.kind {
            ExprKind::Name(name) => drop(names.insert(name)),
            ExprKind::Starred(inner) => inner.bind_names(names),
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().for_each(|item| item.bind_names(names));
            }
            _ => {}
        }
    }
}

impl Stmt {
    fn blocks(&self) -> [&[Self]; 2] {
        match &self.kind {
            StmtKind::If(_, then, otherwise) => [then, otherwise],
            StmtKind::While(_, body) | StmtKind::For(_, _, body) | StmtKind::With(_, body) => {
                [body, &[]]
            }
            _ => [&[], &[]],
        }
    }
}

/// The variables that `body` may assign or delete.
pub(super) fn assigned(body: &[Stmt]) -> BTreeSet<&str> {
    let (mut names, mut waiting) = (BTreeSet::new(), Vec::from_iter(body));
    while let Some(statement) = waiting.pop() {
        match &statement.kind {
            StmtKind::Assign(targets, _) | StmtKind::Delete(targets) => {
                targets.iter().for_each(|target| target.bind_names(&mut names));
            }
            StmtKind::Declare(target, ..)
            | StmtKind::Update(target, ..)
            | StmtKind::For(target, ..) => target.bind_names(&mut names),
            _ => {}
        }
        waiting.extend(statement.blocks().into_iter().flatten());
    }
    names
}

/// Whether control never reaches the end of `body`, because it raises or, if `jumps` count, returns,
/// breaks or continues.
pub(super) fn always_leaves(body: &[Stmt], jumps: bool) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StmtKind::Raise(_) => true,
        StmtKind::Return(_) | StmtKind::Break | StmtKind::Continue => jumps,
        StmtKind::If(_, then, otherwise) => {
            always_leaves(then, jumps) && always_leaves(otherwise, jumps)
        }
        _ => false,
    })
}

/// Whether `body` has a `break` for the loop that it is the body of.
pub(super) fn breaks(body: &[Stmt]) -> bool {
    body.iter().any(|statement| match statement.kind {
        StmtKind::Break => true,
        StmtKind::While(..) | StmtKind::For(..) => false,
        _ => statement.blocks().into_iter().any(breaks),
    })
}
