"""NumPy's arrays and scalars among the arguments of a call of PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx.node import map_aggregate

from ..torch_private import graphs

# These take their dtype from NumPy's scalars too. Everywhere else a scalar is a Python number.
CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.asarray, "new_tensor")


def _is_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy"


def _is_array(value: object) -> bool:
    return _is_numpy(value) and hasattr(value, "__len__")


def _copied(data: object) -> torch.Tensor:
    """The array may change after the call."""
    return torch.as_tensor(data).clone()


def _as_data(data: object) -> object:
    """A constructor's data. With sizes among it, each of NumPy's values is a tensor of its own."""
    leaves = graphs.flatten(data)[0]
    if not any(map(_is_numpy, leaves)):
        return data
    if all(_is_numpy(leaf) or type(leaf) in (bool, int, float, complex) for leaf in leaves):
        return _copied(data)
    return map_aggregate(data, lambda leaf: _copied(leaf) if _is_numpy(leaf) else leaf)


def _as_index(index: object) -> object:
    return map_aggregate(index, lambda item: _copied(item) if _is_array(item) else item)


def without_numpy(
    target: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The arguments with numbers for NumPy's scalars, and tensors where PyTorch converts arrays.

    Other arrays stay: PyTorch refuses them, or leaves the call to NumPy, which promotes otherwise.
    """
    given, named = list(args), dict(kwargs)
    if not any(map(_is_numpy, graphs.flatten((given, named))[0])):
        return args, kwargs
    if target in CONSTRUCTORS:
        at = int(target == "new_tensor")
        given[at : at + 1] = map(_as_data, given[at : at + 1])
        named.update({key: _as_data(named[key]) for key in ("data", "obj") if key in named})
    elif target in (operator.getitem, operator.setitem):
        given[1] = _as_index(given[1])

    def number(value: Any) -> object:
        return value.item() if _is_numpy(value) and not _is_array(value) else value

    return map_aggregate((tuple(given), named), number)  # type: ignore[no-any-return]
