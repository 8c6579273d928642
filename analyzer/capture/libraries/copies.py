"""`copy.copy` and `copy.deepcopy` of tensors and symbolic numbers."""

from __future__ import annotations

import copy

import torch

from ...core.forms import gapless_order
from ...core.values import Dense
from ..python.machine import Machine, models
from ..state.signals import Unfollowed
from ..state.stand_ins import Number, Obj, Range, is_tensor


def _like(tensor: Obj, made: Obj) -> Obj:
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(made, tensor.requires_grad)
    return made.requires_grad_() if tensor.requires_grad else made


def _sharing(tensor: Obj) -> Obj:
    return _like(tensor, tensor.detach())


def _duplicated(tensor: Obj, has_gaps: bool) -> Obj:
    """PyTorch copies the whole storage, so unlike a clone the result keeps any gaps."""
    if not tensor.is_leaf:
        raise RuntimeError("only a leaf of autograd's graph can be copied deeply")
    if not has_gaps:
        return _like(tensor, tensor.detach().clone())
    made = torch.empty_strided(
        tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
    )
    return _like(tensor, made.copy_(tensor.detach()))


@models(copy.copy)
def _copy(vm: Machine, value: Obj) -> Obj:
    value = vm.resolve(value)
    if type(value) in (Number, Range):
        return value
    return vm.interpret(_sharing, (value,)) if is_tensor(value) else NotImplemented


@models(copy.deepcopy)
def _deepcopy(vm: Machine, value: Obj, memo: Obj = None) -> Obj:
    value = vm.resolve(value)
    if not is_tensor(value):
        return value if type(value) in (Number, Range) else NotImplemented
    memo, tensor = vm.resolve(memo), vm.recorder.value_of(value)
    is_dense = type(tensor) is Dense
    storages = tensor.storages if is_dense else ()
    if memo is not None and id(value) in memo:
        return memo[id(value)]
    if memo is not None and any(id(storage) in memo for storage in storages):
        raise Unfollowed("it makes one deep copy of tensors that share memory")
    layouts = tensor.form.layouts if is_dense else ()
    has_gaps = any(gapless_order(tensor.sizes, x.strides) is None for x in layouts)
    if has_gaps and any(0 in layout.strides for layout in layouts):
        raise Unfollowed("it makes a deep copy of an expanded tensor")
    made = vm.interpret(_duplicated, (value, has_gaps))
    if memo is not None:
        vm.heap.touch(memo)
        memo.update({id(value): made, **{id(storage): storage for storage in storages}})
    return made
