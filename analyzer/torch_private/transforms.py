"""Private names behind vmap and autocast regions. Importing this does not import PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import private

MARKERS = "torch._functorch.predispatch."
ENTER_VMAP = f"{MARKERS}_vmap_increment_nesting"
EXIT_VMAP = f"{MARKERS}_vmap_decrement_nesting"
ADD_BATCH_DIM = f"{MARKERS}_add_batch_dim"
REMOVE_BATCH_DIM = f"{MARKERS}_remove_batch_dim"
LOAD_DECOMPOSITIONS = f"{MARKERS}lazy_load_decompositions"
GRAD_SWITCH = "function.torch._C._set_grad_enabled"
INFERENCE_SWITCHES = {
    "function.torch.autograd.grad_mode._enter_inference_mode": 1,
    "function.torch.autograd.grad_mode._exit_inference_mode": -1,
}


def unwrap_batched(tensor: Any) -> tuple[Any, int, int]:
    """The tensor that a batched one wraps, the level, and the batch dim."""
    functorch = private("torch._C:_functorch")
    level, dim = functorch.maybe_get_level(tensor), functorch.maybe_get_bdim(tensor)
    return functorch.get_unwrapped(tensor), level, dim


@contextmanager
def closing_vmaps() -> Iterator[None]:
    """Close the vmaps that failing code leaves open, which would break all later calls."""
    functorch = private("torch._C:_functorch")
    depth = functorch.get_dynamic_layer_stack_depth()
    try:
        yield
    finally:
        functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth)
