"""Running a graph in the caller's process without leaving a trace."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from . import private


@contextmanager
def contained() -> Iterator[None]:
    """Runs without gradients, then restores what a graph that stops half-way leaves switched on."""
    functorch = private("torch._C:_functorch")
    depth = functorch.get_dynamic_layer_stack_depth()
    autocast = torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu"))
    with torch.no_grad(), autocast, torch.random.fork_rng(devices=[]):
        try:
            yield
        finally:
            functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth)
