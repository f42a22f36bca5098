"""The classes of graphs and types, where PyTorch has them."""

from . import _native
from .jit import CompilationUnit as CompilationUnit
from .jit import ScriptFunction as ScriptFunction
from .jit.types import *

Block = _native.jit.Block
Graph = _native.jit.Graph
Node = _native.jit.Node
Use = _native.jit.Use
Value = _native.jit.Value
parse_ir = Graph.parse
