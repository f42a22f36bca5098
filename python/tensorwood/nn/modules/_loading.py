"""Putting a `state_dict` back into a module."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorwood as tw
from tensorwood import Tensor

from ..parameter import Parameter


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        fields = f"missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys}"
        return f"_IncompatibleKeys({fields})" if any(self) else "<All keys matched successfully>"


def load_tree(
    root: Any, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Offers each module its part of the state, and reports all misfits together."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict needs a mapping, not {type(state_dict).__name__}")
    keys = IncompatibleKeys([], [])
    faults: list[str] = []

    def load(module: Any, state: dict[str, Any], prefix: str) -> None:
        options = {"assign_to_params_buffers": assign}
        module._load_from_state_dict(state, prefix, options, True, *keys, faults)
        for name, child in module._modules.items():
            if child is not None:
                start = f"{prefix}{name}."
                load(child, {k: v for k, v in state.items() if k.startswith(start)}, start)
        module._run_hooks("load", keys)

    load(root, dict(state_dict), "")
    for label, names in zip(("Missing", "Unexpected"), keys, strict=True):
        if strict and names:
            faults.append(f"{label} key(s): {', '.join(names)}")
    if faults:
        raise RuntimeError("\n  ".join([f"this state does not fit {root._get_name()}:", *faults]))
    return keys


def load_own(
    module: Any,
    state_dict: dict[str, Any],
    prefix: str,
    assign: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Loads the tensors of `module` itself, and adds to the three lists."""
    own: dict[str, Any] = module._saved_tensors()
    if hasattr(type(module), "set_extra_state"):
        own["_extra_state"] = None
    for name, target in own.items():
        value = state_dict.get(key := prefix + name)
        if key not in state_dict:
            missing_keys.append(key)
        elif target is None:
            module.set_extra_state(value)
        elif not isinstance(value, Tensor):
            error_msgs.append(f"{key} must be a tensor, not {type(value).__name__}")
        elif value.shape != target.shape:
            error_msgs.append(
                f"size mismatch for {key}: the state has shape {list(value.shape)}, "
                f"and the module {list(target.shape)}"
            )
        elif not assign:
            with tw.no_grad():
                target.copy_(value)
        elif isinstance(target, Parameter):
            setattr(module, name, Parameter(value, target.requires_grad))
        else:
            setattr(module, name, value)
    children = {name for name, child in module._modules.items() if child is not None}
    for key in state_dict:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and name not in (children if dot else own):
            unexpected_keys.append(key)
