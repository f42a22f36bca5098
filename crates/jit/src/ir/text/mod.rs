//! The text form of graphs, types and data, which parses back.
//!
//! ```text
//! graph(%x : Tensor, %n : int = 2) -> Tensor:
//!   %2 : bool = prim::Constant[True]()
//!   %y.3 : Tensor = prim::Loop(%n, %2, %x)
//!     block0(%i.4 : int, %y.5 : Tensor):
//!       %6 : Tensor = aten::mul(input=%y.5, other=%x)
//!       -> (%2, %6)
//!   return (%y.3)
//! ```
//!
//! A tensor operation names its parameters, so that old text survives new overloads and new
//! optional parameters. White space means nothing, and `#` starts a comment.

mod read;
mod read_data;
mod scan;
mod write;

use std::fmt::{self, Display};
use std::str::FromStr;

use tensorwood_base::{Error, Result};

pub(crate) use self::read::Reader;
pub(crate) use self::scan::Token;
pub(crate) use self::write::Writer;
use super::Graph;
use crate::Type;

/// With `{:#}`, each node keeps its line of source, which is otherwise named in a comment.
impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut writer = Writer::new(f.alternate());
        writer.graph(self, 0);
        f.write_str(&writer.text)
    }
}

/// Parses and [verifies](Graph::verify).
impl FromStr for Graph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let graph = Reader::whole(text, &[], |reader| reader.graph(0))?;
        graph.verify().map(|()| graph)
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Reader::whole(text, &[], Reader::ty)
    }
}
