"""The named tuples that operations such as `max(dim)`, `sort` and `topk` return."""

from collections import namedtuple as _namedtuple

from ._native import result_fields as _result_fields

globals().update(
    {name: _namedtuple(name, fields, module=__name__) for name, fields in _result_fields()}
)
