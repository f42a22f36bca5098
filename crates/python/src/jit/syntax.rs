//! The nodes of Python's `ast` as the checker's.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyEllipsis, PyFloat, PyString};
use tensorwood::jit::front::syntax::{
    Clause, Comparison, Comprehension, Expr, ExprKind, Function, Operator, Param, ParamKind, Span,
    Stmt, StmtKind,
};

type Node<'py> = Bound<'py, PyAny>;

/// Deeper trees would overflow the checker's stack.
const MAX_DEPTH: usize = 200;

/// A function's syntax tree.
#[pyclass(frozen)]
pub struct Syntax(pub Arc<Function>);

#[pymethods]
impl Syntax {
    /// Reads a `FunctionDef` whose annotations are strings, and whose line `top` is `lines[0]`.
    #[new]
    fn new(
        tree: &Node<'_>,
        top: usize,
        file: String,
        first_line: usize,
        lines: Vec<String>,
    ) -> PyResult<Self> {
        let reader = Reader { top, depth: 0 };
        let (span, args) = (reader.span(tree)?, tree.getattr("args")?);
        let mut params = Vec::new();
        for (field, kind) in [
            ("posonlyargs", ParamKind::Plain),
            ("args", ParamKind::Plain),
            ("vararg", ParamKind::Rest),
            ("kwonlyargs", ParamKind::KeywordOnly),
            ("kwarg", ParamKind::Keywords),
        ] {
            for param in children(&args, field)? {
                let annotation = param.getattr("annotation")?.extract()?;
                params.push(Param { name: text(&param, "arg")?, kind, annotation });
            }
        }
        let mut body = reader.block(tree, "body")?;
        body.push(Stmt { span, kind: StmtKind::Return(Expr { span, kind: ExprKind::None }) });
        let (name, returns) = (text(tree, "name")?, tree.getattr("returns")?.extract()?);
        let (file, lines) =
            (file.into(), lines.iter().map(|line| line.trim_end().into()).collect());
        Ok(Self(Arc::new(Function { name, file, first_line, lines, span, params, returns, body })))
    }
}

/// The nodes in a field that holds a list, one node or None.
fn children<'py>(node: &Node<'py>, field: &str) -> PyResult<Vec<Node<'py>>> {
    let value = node.getattr(field)?;
    Ok(if value.is_none() { Vec::new() } else { value.extract().unwrap_or_else(|_| vec![value]) })
}

fn text(node: &Node<'_>, field: &str) -> PyResult<String> {
    node.getattr(field)?.extract()
}

fn class(node: &Node<'_>) -> PyResult<String> {
    Ok(node.get_type().name()?.to_string())
}

fn operator(node: &Node<'_>) -> PyResult<Operator> {
    Ok(Operator::named(&class(node)?).expect("every operator of Python is listed"))
}

fn refusal(class: &str) -> String {
    let (what, fix) = match class {
        "Try" | "TryStar" => ("`try`", "test for the fault with `if`"),
        "Lambda" | "FunctionDef" | "ClassDef" => ("a nested definition", "move it out"),
        "Yield" | "YieldFrom" => ("`yield`", "return a list"),
        "Set" | "SetComp" => ("a set", "use a tuple, a list or a dict"),
        "Global" | "Nonlocal" => ("changing an outer variable", "keep it on a module"),
        "Import" | "ImportFrom" => ("`import`", "move it to the top of the file"),
        "NamedExpr" => ("`:=`", "assign in a statement"),
        "Match" => ("`match`", "use `if`"),
        "For" | "While" => ("`else` after a loop", "set a flag in the loop"),
        "Raise" => ("a bare `raise`", "name an exception"),
        "With" => ("`with ... as`", "leave the name out"),
        "Dict" => ("`**` in a dict", "use `update`"),
        "Constant" => ("this constant", "use a float, a string or an int of 64 bits"),
        "Deep" => ("nesting this deep", "split it into several statements"),
        _ => (class, "move it to a function marked `jit.ignore`"),
    };
    format!("scripts do not support {what}; {fix}")
}

#[derive(Clone, Copy)]
struct Reader {
    top: usize,
    depth: usize,
}

impl Reader {
    fn span(self, node: &Node<'_>) -> PyResult<Span> {
        let number = |field| node.getattr(field)?.extract::<usize>();
        let (line, start) = (number("lineno")?, number("col_offset")?);
        let end =
            if number("end_lineno")? == line { number("end_col_offset")? } else { usize::MAX };
        Ok(Span { line: line.saturating_sub(self.top), start, end })
    }

    fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    fn block(self, node: &Node<'_>, field: &str) -> PyResult<Vec<Stmt>> {
        children(node, field)?.iter().map(|child| self.inner().statement(child)).collect()
    }

    fn all(self, node: &Node<'_>, field: &str) -> PyResult<Vec<Expr>> {
        children(node, field)?.iter().map(|child| self.inner().expression(child)).collect()
    }

    /// The expression in a field, or the constant None.
    fn one(self, node: &Node<'_>, field: &str) -> PyResult<Expr> {
        match self.all(node, field)?.pop() {
            Some(found) => Ok(found),
            None => Ok(Expr { span: self.span(node)?, kind: ExprKind::None }),
        }
    }

    fn statement(self, node: &Node<'_>) -> PyResult<Stmt> {
        let (span, class) = (self.span(node)?, class(node)?);
        let (one, block) = (|field| self.one(node, field), |field| self.block(node, field));
        let lacks = |field| PyResult::Ok(children(node, field)?.is_empty());
        let kind = match class.as_str() {
            _ if self.depth > MAX_DEPTH => StmtKind::Unsupported(refusal("Deep")),
            "Expr" => StmtKind::Expr(one("value")?),
            "Assign" => StmtKind::Assign(self.all(node, "targets")?, one("value")?),
            "AnnAssign" => {
                let value = self.all(node, "value")?.pop();
                StmtKind::Declare(one("target")?, text(node, "annotation")?, value)
            }
            "AugAssign" => {
                StmtKind::Update(one("target")?, operator(&node.getattr("op")?)?, one("value")?)
            }
            "Delete" => StmtKind::Delete(self.all(node, "targets")?),
            "If" => StmtKind::If(one("test")?, block("body")?, block("orelse")?),
            "While" if lacks("orelse")? => StmtKind::While(one("test")?, block("body")?),
            "For" if lacks("orelse")? => {
                StmtKind::For(one("target")?, one("iter")?, block("body")?)
            }
            "With" => {
                let mut body = block("body")?;
                for item in children(node, "items")?.iter().rev() {
                    let kind = if item.getattr("optional_vars")?.is_none() {
                        StmtKind::With(self.one(item, "context_expr")?, body)
                    } else {
                        StmtKind::Unsupported(refusal(&class))
                    };
                    body = vec![Stmt { span, kind }];
                }
                body.remove(0).kind
            }
            "Return" => StmtKind::Return(one("value")?),
            "Raise" if !lacks("exc")? => StmtKind::Raise(one("exc")?),
            "Assert" => StmtKind::Assert(one("test")?, self.all(node, "msg")?.pop()),
            "Break" => StmtKind::Break,
            "Continue" => StmtKind::Continue,
            "Pass" => StmtKind::Pass,
            _ => StmtKind::Unsupported(refusal(&class)),
        };
        Ok(Stmt { span, kind })
    }

    fn expression(self, node: &Node<'_>) -> PyResult<Expr> {
        let (one, all) = (|field| self.one(node, field), |field| self.all(node, field));
        let boxed = |field| one(field).map(Box::new);
        let is_op = |name| PyResult::Ok(class(&node.getattr("op")?)? == name);
        let comprehension =
            || PyResult::Ok(Comprehension { item: one("elt")?, clauses: self.clauses(node)? });
        let class = class(node)?;
        let kind = match class.as_str() {
            _ if self.depth > MAX_DEPTH => ExprKind::Unsupported(refusal("Deep")),
            "Constant" => constant(&node.getattr("value")?)?,
            "Name" => ExprKind::Name(text(node, "id")?),
            "Attribute" => ExprKind::Attribute(boxed("value")?, text(node, "attr")?),
            "Subscript" => ExprKind::Subscript(boxed("value")?, boxed("slice")?),
            "Slice" => ExprKind::Slice([one("lower")?, one("upper")?, one("step")?].into()),
            "Starred" => ExprKind::Starred(boxed("value")?),
            "Call" => {
                let keyword = |keyword: &Node<'_>| {
                    Ok((keyword.getattr("arg")?.extract()?, self.one(keyword, "value")?))
                };
                let keywords: PyResult<_> =
                    children(node, "keywords")?.iter().map(keyword).collect();
                ExprKind::Call(boxed("func")?, all("args")?, keywords?)
            }
            "UnaryOp" if is_op("Not")? => ExprKind::Not(boxed("operand")?),
            "UnaryOp" => ExprKind::Unary(operator(&node.getattr("op")?)?, boxed("operand")?),
            "BinOp" => {
                let operands = [one("left")?, one("right")?];
                ExprKind::Binary(operator(&node.getattr("op")?)?, operands.into())
            }
            "BoolOp" if is_op("And")? => ExprKind::And(all("values")?),
            "BoolOp" => ExprKind::Or(all("values")?),
            "Compare" => {
                let tests: PyResult<Vec<_>> =
                    children(node, "ops")?.iter().map(comparison).collect();
                let rest = tests?.into_iter().zip(all("comparators")?);
                ExprKind::Compare(boxed("left")?, rest.collect())
            }
            "IfExp" => ExprKind::IfElse([one("test")?, one("body")?, one("orelse")?].into()),
            "Tuple" => ExprKind::Tuple(all("elts")?),
            "List" => ExprKind::List(all("elts")?),
            "Dict" if !children(node, "keys")?.iter().any(|key| key.is_none()) => {
                ExprKind::Dict(all("keys")?.into_iter().zip(all("values")?).collect())
            }
            "ListComp" => ExprKind::ListOf(comprehension()?.into()),
            "GeneratorExp" => ExprKind::Generator(comprehension()?.into()),
            "DictComp" => {
                ExprKind::DictOf([one("key")?, one("value")?].into(), self.clauses(node)?)
            }
            "JoinedStr" => ExprKind::Joined(all("values")?),
            "FormattedValue" => {
                let conversion = match u8::try_from(node.getattr("conversion")?.extract::<i32>()?) {
                    Ok(b's') => Some("str"),
                    Ok(_) => Some("repr"),
                    Err(_) => None,
                };
                ExprKind::Formatted([one("value")?, one("format_spec")?].into(), conversion)
            }
            _ => ExprKind::Unsupported(refusal(&class)),
        };
        Ok(Expr { span: self.span(node)?, kind })
    }

    fn clauses(self, node: &Node<'_>) -> PyResult<Vec<Clause>> {
        let mut clauses = Vec::new();
        for part in children(node, "generators")? {
            clauses.push(Clause::For(self.one(&part, "target")?, self.one(&part, "iter")?));
            clauses.extend(self.all(&part, "ifs")?.into_iter().map(Clause::If));
        }
        Ok(clauses)
    }
}

fn comparison(node: &Node<'_>) -> PyResult<Comparison> {
    Ok(match class(node)?.as_str() {
        name @ ("Is" | "IsNot") => Comparison::Is { negated: name == "IsNot" },
        name @ ("In" | "NotIn") => Comparison::In { negated: name == "NotIn" },
        _ => Comparison::Operator(operator(node)?),
    })
}

fn constant(value: &Node<'_>) -> PyResult<ExprKind> {
    Ok(if value.is_none() {
        ExprKind::None
    } else if value.is_instance_of::<PyEllipsis>() {
        ExprKind::Ellipsis
    } else if value.is_instance_of::<PyBool>() {
        ExprKind::Bool(value.extract()?)
    } else if value.is_instance_of::<PyFloat>() {
        ExprKind::Float(value.extract()?)
    } else if let Ok(number) = value.cast::<PyComplex>() {
        ExprKind::Imaginary(number.imag())
    } else if value.is_instance_of::<PyString>() {
        ExprKind::Str(value.extract()?)
    } else {
        value
            .extract()
            .map_or_else(|_: PyErr| ExprKind::Unsupported(refusal("Constant")), ExprKind::Int)
    })
}
