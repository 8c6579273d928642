"""A call of PyTorch: its arguments in the graph's form, and its result as the code expects it."""

from __future__ import annotations

import enum
import operator
import re
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any

import torch

from ...core.kind import kind_of_real
from ...core.values import Cases, LongList, Unknown, Value, tensors_in
from ...ir.graph import Ref
from ...ir.live_values import from_torch, index_items, to_torch
from ...lowering import markers
from ...lowering.numpy_values import CONSTRUCTORS, without_numpy
from ...lowering.overloads import PYTHON_DTYPES
from ...torch_private import graphs
from ..python.iteration import is_iterator, items_of, needs_gradient, one_run
from ..python.machine import Machine
from ..python.numbers import as_number
from ..python.sequences import fixed_items, is_long
from ..python.text import plain
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import (
    Hole,
    Number,
    NumPyValue,
    Obj,
    Range,
    Run,
    Tensor,
    Traced,
    is_tensor,
    real_type,
)
from . import arrays
from .failures import raise_where_handled
from .long_lists import as_loop, in_one_column
from .modes import TENSOR_INDICES, records_gradients, switch_to, wanted_modes

_PLAIN = frozenset({int, float, bool, type(None), complex, type(...)})
_OPTIONS = (torch.dtype, torch.device, torch.layout, torch.memory_format)
_TAKES_DATA = re.compile(r"(tensor|asarray|^new|etitem)$")
_WITHOUT_GRADIENT = frozenset({"detach", "detach_"})
_GIVES_NO_TENSOR = (
    "size",
    "dim",
    "numel",
    "stride",
    "item",
    "tolist",
    "is_contiguous",
    getattr,
    len,
    bool,
)


class _Arguments:
    def __init__(self, vm: Machine, target: Obj = None) -> None:
        self._vm, self._target = vm, target
        self.tensors: list[Obj] = []
        self.has_arrays = False
        self.needs: set[bool | None] = set()  # Whether those in long lists need gradients.

    def settled(self, value: Obj) -> Obj:
        """The argument on this path, with lists for all that PyTorch would iterate."""
        if type(value) in _PLAIN or type(value) is Tensor or type(value) is Number:
            return value
        value = self._vm.resolve(value)
        if isinstance(value, NumPyValue):
            return self._of_numpy(value)
        if is_iterator(value) or type(value) in (Range, range):
            self._check_iterable(value)
            value = list(items_of(self._vm, value))
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.settled, value))
        if type(value) is slice:
            return slice(*map(self.settled, (value.start, value.stop, value.step)))
        self.has_arrays |= type(value).__module__ == "numpy"
        return value

    def _check_iterable(self, value: Obj) -> None:
        """PyTorch's C++ wants lists and tuples. Only elements and indices may be a range."""
        target = self._target
        name = target if isinstance(target, str) else getattr(target, "__name__", "")
        own = self._vm.member(torch.Tensor, name) if isinstance(target, str) else target
        if not is_iterator(value) and (type(own) is FunctionType or _TAKES_DATA.search(name)):
            return
        words = f"`{name}` is given a {real_type(value).__name__} in place of a list or tuple"
        if type(own) in (BuiltinFunctionType, MethodDescriptorType):
            raise Raised(TypeError(words))
        raise Unfollowed(words)

    def _of_numpy(self, value: NumPyValue) -> Obj:
        if value.number is not None and self._target not in CONSTRUCTORS:
            return self._vm.resolve(value.number)
        if self._target not in (*CONSTRUCTORS, operator.getitem, operator.setitem):
            raise Unfollowed("it passes a NumPy array to PyTorch")
        return arrays.tensor_of(self._vm, value)

    def in_graph(self, value: Obj) -> Any:
        kind, vm = type(value), self._vm
        if kind in _PLAIN:
            return value
        if is_tensor(value):
            self.tensors.append(value)
            return Ref(vm.recorder.tensor(value).name)
        if isinstance(value, Traced):
            return Ref(value.name)
        if isinstance(value, list | tuple):
            return self._long(value) if is_long(vm, value) else tuple(map(self.in_graph, value))
        if kind is slice:
            return slice(*map(self.in_graph, (value.start, value.stop, value.step)))
        return self._constant(value)

    def _long(self, items: Sequence[Obj]) -> Any:
        items = in_one_column(self._vm, items)
        runs = [item for item in items if type(item) is Run]
        if any(run.patterns != (Hole(0),) for run in runs):
            return tuple(map(self.in_graph, fixed_items(self._vm, items)))
        self.needs.update([needs_gradient(self._vm, run.columns[0]) for run in runs])
        parts = [Ref(x.columns[0].name) if type(x) is Run else (self.in_graph(x),) for x in items]
        if len(parts) == 1:
            return parts[0]
        return Ref(self._vm.once(self._vm.recorder.ask, markers.chain, *parts).name)

    def _constant(self, value: Obj) -> Any:
        if isinstance(value, _OPTIONS):
            return from_torch(value)
        if isinstance(value, str):
            return plain(self._vm, str(value.value if isinstance(value, enum.Enum) else value))
        if isinstance(value, type) and (dtype := PYTHON_DTYPES.get(value)) is not None:
            return dtype
        if isinstance(value, type) and isinstance(getattr(value, "dtype", None), torch.dtype):
            return from_torch(value.dtype)  # type: ignore[attr-defined]
        if isinstance(value, torch.Generator):
            return None  # It changes no size, and a graph cannot spell one.
        if (number := as_number(value)) is None:
            if kind_of_real(value) is not None:
                self._vm.read_unlisted()  # The node holds the object itself.
                return value
            raise Unfollowed(f"it passes a {type(value).__name__} to PyTorch")
        return number


def long_list(vm: Machine, items: Sequence[Obj]) -> Traced:
    """A list of symbolic length as one value of the graph."""
    found = _Arguments(vm).in_graph(items)
    if type(found) is not Ref:
        raise Unfollowed("a list of symbolic length holds more than tensors")
    return Traced(found.name, vm.recorder.values[found.name])


def record(
    vm: Machine, target: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj], if_known: bool = False
) -> Obj:
    """With `if_known`, a call that the rules cannot follow is left out: `NotImplemented`."""
    reader = _Arguments(vm, target)
    if target is operator.setitem and real_type(vm.resolve(args[2])).__name__ == "ndarray":
        raise Raised(TypeError("a NumPy array cannot be assigned to a tensor"))
    args = [reader.settled(arg) for arg in args]
    kwargs = {key: reader.settled(value) for key, value in kwargs.items()} if kwargs else {}
    if "requires_grad" in kwargs:
        kwargs["requires_grad"] = vm.concrete(kwargs["requires_grad"])
    if vm.has_runs and (result := as_loop(vm, target, args, kwargs)) is not NotImplemented:
        return result
    if target is operator.getitem and vm.setting(TENSOR_INDICES, False) and is_tensor(args[0]):
        keys = args[1] if isinstance(args[1], list | tuple) else [args[1]]
        if all(is_tensor(key) or type(key) is int for key in keys):
            keys = [key if is_tensor(key) else vm.record(torch.tensor, (key,)) for key in keys]
            return vm.record(torch.ops.aten.index.Tensor, (args[0], keys))
    if target is operator.getitem or target is operator.setitem:
        args[1] = index_items(args[1], is_tensor)
    if reader.has_arrays:
        vm.loans.require_alike(graphs.flatten((args, kwargs))[0])
        args, kwargs = vm.once(without_numpy, target, args, kwargs)
    given = [reader.in_graph(arg) for arg in args]
    named = {key: reader.in_graph(value) for key, value in kwargs.items()} if kwargs else {}
    modes = wanted_modes(vm)
    vm.once(switch_to, vm.recorder, modes)
    raise_where_handled(vm, target, given, named)
    made = vm.once(_emit, vm, target, given, named, reader.tensors, if_known)
    if made is NotImplemented:
        return made
    result = made if type(made) is not Traced else taken_apart(vm, made, reader.tensors)
    if (
        type(result) is Tensor
        and type(result.value) is Unknown
        and _gives_no_tensor(target, reader)
    ):
        raise Unfollowed(f"the result of `{getattr(target, '__name__', target)}` is not known")
    is_detached = target is getattr and args[1] == "data"
    if (vm.follows_gradients and not is_detached) or named.get("requires_grad"):
        _mark_gradients(vm, target, result, reader, named)
    return result


def _gives_no_tensor(target: Obj, reader: _Arguments) -> bool:
    is_pythons = getattr(target, "__module__", None) in ("builtins", "math", "_operator")
    return target in _GIVES_NO_TENSOR or (is_pythons and not reader.tensors)


def _emit(
    vm: Machine,
    target: Obj,
    args: list[Any],
    kwargs: dict[str, Any],
    operands: list[Obj],
    if_known: bool,
) -> Obj:
    recorder, ctx = vm.recorder, vm.ctx
    effects, clock, modes = len(ctx.effects), ctx.clock, ctx.modes
    made = recorder.emit(target, *args, **kwargs)
    value = made.value
    tensors = [recorder.tensor(operand) for operand in operands]
    vm.follows_gradients |= any(tensor.needs_gradient is not False for tensor in tensors)
    if type(value) is Unknown and if_known and not any(type(x.value) is Unknown for x in tensors):
        del ctx.effects[effects:], recorder.block.items[-1]
        return NotImplemented
    is_idle = (
        not recorder.has_doubts
        and len(ctx.effects) == effects
        and clock == ctx.clock
        and modes == ctx.modes
    )
    if is_idle and value is not None and not any(tensors_in(value)) and type(value) is not LongList:
        recorder.block.removable.add(made.name)
    for operand, tensor in zip(operands, tensors):
        if tensor.value is value and type(value) is not Unknown:
            return operand
        if tensor.value is ctx.rebound:
            vm.heap.touch(tensor)
            tensor.name, tensor.value = made.name, value
            return operand
    return _stand_in(vm, recorder.stand_in(made.name, value))


def _stand_in(vm: Machine, made: Obj) -> Obj:
    """A tensor whose rank depends on sizes is still one tensor."""
    options = made.value.options if type(made) is Traced and type(made.value) is Cases else ()
    if options and all(isinstance(option, Value) for _, option in options):
        made = Tensor(made.name, made.value)
    if type(made) is Tensor:
        vm.heap.born(made)
    return made


def taken_apart(vm: Machine, whole: Traced, operands: list[Obj]) -> Obj:
    value = whole.value
    if isinstance(value, LongList):
        needs = {vm.recorder.tensor(operand).needs_gradient for operand in operands}
        return (one_run(vm, vm.ask(len, whole), (Hole(0),), (whole,), needs),)
    if type(value) is Cases:
        return _one_case(vm, whole)
    items = vm.once(
        lambda: [_stand_in(vm, vm.recorder.item(whole, at)) for at in range(len(value))]
    )
    same = {id(vm.recorder.value_of(operand)): operand for operand in operands}
    items = [taken_apart(vm, x, operands) if type(x) is Traced else x for x in items]
    items = [same.get(id(x.value), x) if type(x) is Tensor else x for x in items]
    return type(value)(*items) if graphs.tuple_fields(type(value)) else tuple(items)


def _one_case(vm: Machine, whole: Traced) -> Obj:
    """Python needs a result's type and length, so the code splits on those."""
    options = [option for _, option in whole.value.options]
    if any(option is None for option in options):
        if vm.decide(vm.ask(operator.is_, whole, None)):
            return None
        options = [option for option in options if option is not None]
    if all(isinstance(option, Value) for option in options):
        return record(vm, operator.getitem, ((whole,), 0), {})
    if all(isinstance(option, tuple | LongList) for option in options):
        count = vm.ask(len, whole)
        if any(isinstance(option, LongList) for option in options):
            return (one_run(vm, count, (Hole(0),), (whole,)),)
        return tuple(
            [record(vm, operator.getitem, (whole, at), {}) for at in range(vm.concrete(count))]
        )
    if any(isinstance(option, Value | tuple) or hasattr(option, "symbols") for option in options):
        raise Unfollowed("the type of a result depends on the sizes")
    for option in options[:-1]:
        if vm.decide(vm.ask(operator.eq, whole, option)):
            return to_torch(option)
    return to_torch(options[-1])


def mark_as_leaf(vm: Machine, tensor: Tensor) -> None:
    vm.remembered[tensor] = tensor
    vm.change_setting((id(tensor), "is leaf"), True)


def _mark_gradients(
    vm: Machine, target: Obj, result: Obj, reader: _Arguments, named: dict[str, Any]
) -> None:
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    operands = reader.tensors
    needs = reader.needs | {vm.recorder.tensor(operand).needs_gradient for operand in operands}
    flows = (
        not name.endswith("_like") and not name.startswith("new_") and name not in _WITHOUT_GRADIENT
    )
    flows = flows and needs - {False} != set() and records_gradients(vm)
    if named.get("requires_grad"):
        if type(result) is Tensor and not result.needs_gradient:
            mark_as_leaf(vm, result)
        vm.follows_gradients, flows, needs = True, True, {True}
    written = result if result is not None or target is not operator.setitem else operands[0]
    for made in () if not flows else written if isinstance(written, tuple) else (written,):
        if type(made) is not Tensor or made.needs_gradient:
            continue
        dtype = getattr(made.value, "dtype", None)
        if dtype is None or dtype.is_float or dtype.is_complex:
            vm.heap.save(made)
            made.needs_gradient = True if True in needs and dtype is not None else None
