"""The categories of a table or a model."""

from typing import Any

from .. import _native
from .._errors import Error


class Categories:
    """What `get_categories` gives.

    As a `DMatrix`'s `feature_types`, it gives that matrix the same codes. Models do not need this,
    since they match categories by value.
    """

    def __init__(self, schema: _native.Schema, export_to_arrow: bool) -> None:
        self._schema = schema
        self._is_exported = export_to_arrow

    def empty(self) -> bool:
        """Whether no column has named categories."""
        return all(names is None for names in self._schema.categories())

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Each column's name, with an Arrow array of its categories by code, or None."""
        if not self._is_exported:
            raise Error("this needs `get_categories(export_to_arrow=True)`")
        import pyarrow

        categories = self._schema.categories()
        columns = self._schema.names or map(str, range(len(categories)))
        arrays = (None if names is None else pyarrow.array(names) for names in categories)
        return list(zip(columns, arrays, strict=True))
