"""The attributes and methods of tensors."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from types import FunctionType

import torch

from ...core.values import Dense, Unknown
from ...ir.graph import Device, Ref
from ...ir.live_values import to_torch
from ...lowering import methods
from ...lowering.operators import dunder_operator
from ...lowering.overloads import has_operator
from ...torch_private import frontend
from ..python.attributes import Method, bound
from ..python.containers import contains
from ..python.iteration import iterator_of
from ..python.machine import Machine
from ..python.operators import FUNCTIONS, binary
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import MISSING, Number, Obj, Tensor, as_shape, is_tensor, real_type
from .arrays import array_of
from .modes import note_for_backward
from .recording import mark_as_leaf, record

_CONVERSIONS = {
    "__len__": len,
    "__int__": int,
    "__float__": float,
    "__index__": operator.index,
    "__bool__": bool,
}
_HOOKS = ("register_hook", "register_post_accumulate_grad_hook")


class _Handle:
    def remove(self) -> None:
        """No hook was added to anything real."""


def _shape(vm: Machine, tensor: Tensor) -> Obj:
    if type(tensor.value) is not Dense or vm.recorder.has_doubts:
        return as_shape(record(vm, getattr, (tensor, "shape"), {}))
    number, ref = vm.recorder.number, Ref(tensor.name)
    return as_shape([number(size, "size", ref, dim) for dim, size in enumerate(tensor.value.sizes)])


def _is_outdated(vm: Machine, merged: Tensor) -> bool:
    """Whether one of the objects that it may be has since begun or ceased to need a gradient."""
    sides = [merged]
    for tensor in sides:
        sides += {*map(vm.recorder.tensor, (tensor.sides or ())[1:])}.difference(sides)
    if not merged.needs_gradient:
        return any(side.needs_gradient for side in sides)
    frozen = [side for side in sides if (id(side), "was frozen") in vm.settings]
    return any(side.needs_gradient is False for side in frozen)


def _needs_gradient(vm: Machine, tensor: Tensor) -> bool:
    if tensor.needs_gradient is None or _is_outdated(vm, tensor):
        raise Unfollowed("whether a tensor needs a gradient depends on the path")
    return tensor.needs_gradient


def _of_autograd(vm: Machine, original: Obj, tensor: Tensor, name: str) -> Obj:
    vm.read_unlisted()
    is_given = original is not tensor or tensor.name in vm.recorder.binder.values
    if name == "grad" and vm.setting("ran backward", False):
        return record(vm, getattr, (tensor, name), {})
    if name == "grad":
        return original.grad if original is not tensor else None
    is_leaf = (
        is_given or not _needs_gradient(vm, tensor) or vm.setting((id(tensor), "is leaf"), False)
    )
    return is_leaf if name == "is_leaf" else None if is_leaf else _Handle()


def _may_differ_by_side(vm: Machine, name: str) -> bool:
    """Whether it belongs to the object, and not to its value."""
    was_set = any(type(key) is tuple and key[1:] == (name,) for key in vm.settings)
    return was_set or name in ("is_leaf", "grad_fn") or not hasattr(torch.Tensor, name)


def tensor_attribute(vm: Machine, original: Obj, name: str) -> Obj:
    tensor = vm.recorder.tensor(original)
    value = tensor.value
    if type(value) is Dense and not vm.recorder.has_doubts:
        if name == "shape":
            return _shape(vm, tensor)
        if name in ("dtype", "device", "ndim"):
            return to_torch(Device(value.device) if name == "device" else getattr(value, name))
    if tensor.sides is not None and _may_differ_by_side(vm, name):
        return tensor_attribute(vm, vm.itself(tensor), name)
    if (own := vm.setting((id(tensor), name))) is not MISSING:
        return own
    if original is not tensor and name in vars(original):
        return vars(original)[name]
    if name == "__class__":
        return tensor.kind
    if name == "requires_grad":
        return _needs_gradient(vm, tensor)
    if name in ("grad", "grad_fn", "is_leaf"):
        return _of_autograd(vm, original, tensor, name)
    if methods.is_nested(value) and name.removeprefix("_") in frontend.NESTED_PARTS:
        return Method(original, name) if name[0] != "_" else record(vm, name[1:], (original,), {})
    member = vm.member(tensor.kind, name)
    if member is MISSING and type(value) is not Unknown:
        return MISSING
    if callable(member) and not isinstance(member, staticmethod):
        return Method(original, name)
    if type(value) is Unknown and name not in ("T", "mT", "data"):
        raise Unfollowed(f"it reads `{name}` of a tensor about which nothing is known")
    if not hasattr(torch.Tensor, name) or not hasattr(member, "__get__"):
        return bound(vm, member, original, tensor.kind)
    return _shape(vm, tensor) if name == "shape" else record(vm, getattr, (original, name), {})


def _set_attribute(vm: Machine, original: Obj, name: str, value: Obj) -> None:
    tensor = vm.recorder.tensor(original)
    if name == "requires_grad":
        tensor_method(vm, original, "requires_grad_", (value,), {})
        return
    side = vm.recorder.tensor(vm.itself(original))
    if type(own := side.value) is Dense and (own.twins or any(x.peers for x in own.storages)):
        raise Unfollowed("it sets an attribute of a tensor that may have another name")
    if name == "data" and is_tensor(value := vm.resolve(value)):
        source = record(vm, "detach", (value,), {})
        for changed in (tensor, side):
            vm.heap.touch(changed)
            changed.name, changed.value = source.name, source.value
    else:
        vm.remembered[side] = side  # Its identity must not be used again.
        vm.change_setting((id(side), name), value)


def _rows_as_lists(tensor: Obj) -> list[Obj]:
    return [row.tolist() for row in tensor]


def _as_lists(vm: Machine, items: Obj) -> Obj:
    return vm.heap.born([_as_lists(vm, item) for item in items]) if type(items) is tuple else items


def _to_list(vm: Machine, tensor: Obj) -> Obj:
    if Number in map(type, tensor_attribute(vm, tensor, "shape")):
        return vm.interpret(_rows_as_lists, (tensor,))
    return _as_lists(vm, record(vm, "tolist", (tensor,), {}))


def _new(vm: Machine, tensor: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    """A `torch.Size` gives sizes, and any other sequence gives elements."""
    first = vm.resolve(args[0]) if len(args) == 1 else None
    if real_type(first) is torch.Size:
        return record(vm, "new_empty", (tensor, first), kwargs)
    return record(
        vm, "new_tensor" if isinstance(first, list | tuple) else "new", (tensor, *args), kwargs
    )


def _special_method(vm: Machine, tensor: Obj, name: str, args: Sequence[Obj]) -> Obj:
    if name == "__setattr__":
        return _set_attribute(vm, tensor, *args)
    if name in _CONVERSIONS:
        return vm.call(_CONVERSIONS[name], (tensor,))
    if name in ("__iter__", "__contains__"):
        return iterator_of(vm, tensor) if name == "__iter__" else contains(vm, tensor, *args)
    if (found := dunder_operator(name)) is None:
        return NotImplemented
    if name == "__rsub__":
        return record(vm, torch.rsub, (tensor, *args), {})
    operands = (*args, tensor) if found[1] else (tensor, *args)
    if found[0].rstrip("_") in FUNCTIONS:
        return binary(vm, found[0].rstrip("_"), *operands)
    return record(vm, getattr(operator, found[0]), operands, {})


def tensor_method(
    vm: Machine, tensor: Obj, name: str, args: Sequence[Obj], kwargs: Mapping[str, Obj]
) -> Obj:
    own = vm.recorder.tensor(tensor)
    if name == "size" and not args and not kwargs:
        return _shape(vm, own)
    if (
        type(own.value) is Dense
        and not vm.recorder.has_doubts
        and name in ("size", "dim")
        and not kwargs
    ):
        rank = own.value.ndim
        if name == "dim" or (type(args[0]) is int and -rank <= args[0] < rank):
            return rank if name == "dim" else _shape(vm, own)[args[0]]
    if (
        name.startswith("__")
        and (result := _special_method(vm, tensor, name, args)) is not NotImplemented
    ):
        return result
    if name in ("tolist", "new"):
        return _to_list(vm, tensor) if name == "tolist" else _new(vm, tensor, args, kwargs)
    if name == "numpy":
        return array_of(vm, tensor, **kwargs)
    if name in _HOOKS:
        note_for_backward(vm, "a hook may change a gradient")
        return _Handle()
    member = vm.member(own.kind, name)
    if not methods.is_modelled(name) and not has_operator(name):
        if type(member) is FunctionType and name not in ("__array__", "untyped_storage"):
            return vm.call(member, (tensor, *args), kwargs)
        raise Unfollowed(f"it calls `{name}` of a tensor, which has no data")
    if name == "type" and not args and not kwargs:
        return torch.empty(0, dtype=tensor_attribute(vm, tensor, "dtype")).type()
    args = [*map(vm.concrete, args)] if name == "requires_grad_" else args
    result = record(vm, name, (tensor, *args), kwargs)
    if name == "requires_grad_":
        _ask_for_gradient(vm, own, bool(vm.concrete(next(iter([*args, *kwargs.values()]), True))))
    elif name == "backward":
        vm.change_setting("ran backward", True)
    elif name == "detach_":
        _ask_for_gradient(vm, own, False)
    return result


def _ask_for_gradient(vm: Machine, tensor: Tensor, wanted: bool) -> None:
    dtype = getattr(tensor.value, "dtype", None)
    if wanted and dtype is not None and not (dtype.is_float or dtype.is_complex):
        raise Raised(RuntimeError("only tensors of a floating point dtype can require gradients"))
    for changed in (vm.recorder.tensor(vm.itself(tensor)), tensor):
        if wanted and not changed.needs_gradient:
            mark_as_leaf(vm, changed)
        elif not wanted and changed.needs_gradient:
            vm.remembered[changed] = changed
            vm.change_setting((id(changed), "was frozen"), True)
        vm.heap.touch(changed)
        changed.needs_gradient = wanted
    vm.follows_gradients |= wanted
