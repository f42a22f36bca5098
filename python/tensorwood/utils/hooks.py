"""Callbacks that can be taken off again."""

from typing import Any, Self


class Hooks:
    """The callbacks of a module or an optimiser, by event."""

    def __init__(self) -> None:
        self._handles: list[RemovableHandle] = []

    def add(self, event: str, hook: Any, prepend: bool = False) -> "RemovableHandle":
        handle = RemovableHandle(self._handles, event, hook)
        self._handles.insert(0 if prepend else len(self._handles), handle)
        return handle

    def __getitem__(self, event: str) -> list[Any]:
        return [handle.hook for handle in self._handles if handle.event == event]


class RemovableHandle:
    """Takes a hook off, by `remove` or at the end of a `with` block."""

    def __init__(self, handles: list["RemovableHandle"], event: str, hook: Any) -> None:
        self._handles, self.event, self.hook = handles, event, hook

    def remove(self) -> None:
        if self in self._handles:
            self._handles.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
