"""Passes for compile pipelines. Those that need PyTorch are loaded on first use."""

import importlib
from typing import TYPE_CHECKING, Any

# Imported now, or importing its module would hide the function of the same name.
from .unify_ragged import unify_ragged

if TYPE_CHECKING:
    from .guard_source import guard_function
    from .hardening import harden
    from .inductor_pass import InductorPass
    from .queries import Queries
    from .shape_pass import ShapePass
    from .simplifying import simplify

__all__ = [
    "InductorPass",
    "Queries",
    "ShapePass",
    "guard_function",
    "harden",
    "simplify",
    "unify_ragged",
]

_HOMES = {
    "InductorPass": "inductor_pass",
    "Queries": "queries",
    "ShapePass": "shape_pass",
    "guard_function": "guard_source",
    "harden": "hardening",
    "simplify": "simplifying",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shapeproof.passes' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
