"""Functions and modules as typed programs, which fuse, save and run without Python."""

from typing import Final as Final

from .. import _native
from .._errors import GuardError as GuardError
from .._errors import ScriptError as ScriptError
from . import types as types
from ._files import load as load
from ._files import save as save
from ._marks import annotate as annotate
from ._marks import export as export
from ._marks import ignore as ignore
from ._marks import is_scripting as is_scripting
from ._marks import is_tracing as is_tracing
from ._marks import isinstance as isinstance
from ._marks import unused as unused
from ._module import ScriptModule as ScriptModule
from ._script import CompilationUnit as CompilationUnit
from ._script import ScriptFunction as ScriptFunction
from ._script import script as script
from ._trace import trace as trace
from ._trace import trace_module as trace_module

Error = ScriptError
last_executed_optimized_graph = _native.jit.last_executed_optimized_graph
