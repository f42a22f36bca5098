"""Functions from generated source, which `jit.script` must be able to read from a file."""

import importlib.util


def imported(folder, name, source):
    path = folder / f"{name}.py"
    path.write_text("import math\n\nimport tensorwood as tw\n\n\n" + source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
