"""What every optimiser shares: groups of parameters, their options, and saved state."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from tensorwood import Tensor, _native
from tensorwood._errors import warn

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
required = object()
"""A default that makes every group give the option itself."""


class Optimizer:
    """Holds `param_groups`, each a dict of options and "params", and each parameter's `state`."""

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        if isinstance(params, Tensor):
            raise TypeError("an optimiser takes a list of tensors or of dicts; pass [tensor]")
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimiser was given no parameters")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters. Options that the group lacks take the optimiser's defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters need a fixed order, which a set lacks; pass a list")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(named, tuple) for named in params):
            param_group["param_names"], params = map(list, zip(*params, strict=True))
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"only tensors can be optimised, not {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError("a computed tensor cannot be optimised; `detach` it first")
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("a parameter cannot be in more than one group")
        if len(set(params)) < len(params):
            warn("a parameter is in its group more than once, so each step will move it repeatedly")
        param_group["params"] = params
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group must give the option `{name}`")
        self._check_options(param_group)
        self.param_groups.append(param_group)

    def _check_options(self, group: dict[str, Any]) -> None:
        pass

    def _parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves the parameters, after running `closure`, if any, whose loss it returns."""
        raise NotImplementedError(f"{type(self).__name__} needs a `step` method")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        for group in self.param_groups:
            _native.zero_grad(group["params"], set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The options and state, with numbers in place of the parameters."""
        numbers: dict[Any, int] = {}
        for number, param in enumerate(self._parameters()):
            numbers.setdefault(param, number)
        return {
            "state": {numbers.get(key, key): value for key, value in self.state.items()},
            "param_groups": [
                group | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes a copy of what `state_dict` gave, for groups of the same sizes."""
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes = [[len(group["params"]) for group in side] for side in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the state has groups of {sizes[0]} parameters, not of {sizes[1]}")
        numbers = itertools.chain.from_iterable(group["params"] for group in saved)
        params = dict(zip(numbers, self._parameters(), strict=True))
        state = {
            params.get(key, key): _copy_for(params[key], value) if key in params else value
            for key, value in state_dict["state"].items()
        }
        groups = [
            own | group | {"params": own["params"]}
            for own, group in zip(self.param_groups, saved, strict=True)
        ]
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": groups})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        groups = (
            f"Parameter Group {number}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(group) if name != "params")
            for number, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} (\n" + "\n".join(groups) + ")"


def _copy_for(param: Tensor, state: Any, name: object = None) -> Any:
    """A copy of a parameter's state, in that parameter's precision."""
    if isinstance(state, Tensor):
        follows = name != "step" and state.is_floating_point() and param.is_floating_point()
        return state.detach().to(param.dtype if follows else state.dtype).clone()
    if isinstance(state, dict):
        return {key: _copy_for(param, value, key) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return type(state)(_copy_for(param, value) for value in state)
    return state
