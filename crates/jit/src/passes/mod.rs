//! Making a graph faster without changing what it does.
//!
//! Passes keep every write, every random draw and every error of the language where it is. A
//! tensor operation that nothing reads may be dropped, with any error that it would have raised.

mod alias;
mod common;
mod dead;
mod effects;
mod fold;
mod fuse;
mod rewrite;

use tensorwood_base::Result;

pub(crate) use self::alias::Aliases;
pub(crate) use self::fuse::Reduction;
pub(crate) use self::rewrite::Rewrite;
use crate::ir::Graph;

/// A faster twin of a verified graph that calls no method.
pub(crate) fn optimize(graph: &Graph, fuses: bool) -> Result<Graph> {
    let mut graph = Rewrite { folds: true, ..Rewrite::default() }.apply(graph)?;
    // Dead stores into containers would make values seem to alias.
    dead::remove(&mut graph);
    common::merge(&mut graph);
    dead::remove(&mut graph);
    if fuses {
        fuse::group(&mut graph);
        dead::remove(&mut graph);
    }
    Rewrite::default().apply(&graph)
}
