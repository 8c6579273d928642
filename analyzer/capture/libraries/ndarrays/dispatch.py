"""Which calls and operators are NumPy's, and what answers each."""

from __future__ import annotations

import inspect
import operator
from functools import partial

import numpy as np
import torch

from ...python.machine import Machine, Model, models
from ...python.operators import FUNCTIONS as OPERATORS
from ...state.signals import Unfollowed
from ...state.stand_ins import Obj, holds_stand_ins, is_tensor
from . import tables
from .functions import FUNCTIONS
from .ufuncs import array, elementwise
from .ufuncs import from_tensor as from_tensor
from .values import Array, Table, as_array, is_ours, takes, tensor_of, unfollowed

_UFUNCS: dict[str, Obj] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_ON_TABLES = {
    **dict.fromkeys(tables.MOVES, tables.moved),
    **dict.fromkeys(tables.JOINS, tables.joined),
    **dict.fromkeys(tables.FOLDS, tables.folded),
    "__setitem__": tables.assigned,
}
# The other functions call a tensor's method of their name.
_TAKE_TENSORS = ("array", "asarray", "ascontiguousarray", "shape", "ndim", "__setitem__")
_OPERANDS = (int, float, list, tuple, np.ndarray, np.generic)
_RAISED_BY_TENSORS = (RuntimeError, ValueError, IndexError)


def _called(function: Obj, args: Obj, kwargs: Obj) -> Obj:
    name = function.__name__
    if name in _ON_TABLES and args:
        made = _ON_TABLES[name](function, *args, **kwargs)
        if made is not NotImplemented:
            return made
    if name not in FUNCTIONS or not takes(FUNCTIONS[name], args, kwargs):
        return unfollowed(f"`{name}` with these arguments")
    return FUNCTIONS[name](*args, **kwargs)


def _method(name: str, receiver: Obj, *args: Obj, **kwargs: Obj) -> Obj:
    return getattr(as_array(receiver), name)(*args, **kwargs)


def _converted(kind: type, value: Obj) -> Obj:
    made = array(value, kind)
    return made if made.ndim else made[()]


def _is_numpys(function: Obj) -> bool:
    home = (
        getattr(function, "__objclass__", function)
        if inspect.ismethoddescriptor(function)
        else function
    )
    is_plain = isinstance(home, type) or inspect.isroutine(home)
    module = getattr(home if is_plain else type(home), "__module__", None) or ""
    return module.partition(".")[0] == "numpy" and not module.startswith("numpy.random")


def _has_tensors(value: Obj) -> bool:
    return is_tensor(value) or (isinstance(value, list | tuple) and any(map(_has_tensors, value)))


def _require_one_handler(vm: Machine) -> None:
    """A tensor's failure may be of another class than the array's."""
    caught = vm.caught_here()
    if len({issubclass(error, caught) for error in _RAISED_BY_TENSORS}) > 1:
        raise Unfollowed("it is not known which handler takes a failure of NumPy's")


def _call(function: Obj, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    args, name = tuple(map(vm.resolve, args)), getattr(function, "__name__", "")
    if not holds_stand_ins((args, kwargs)) and not _has_tensors(args):
        if not isinstance(function, np.ufunc):
            return NotImplemented
        with np.errstate(all="ignore"):
            for value in (*args[function.nin :], *kwargs.values()):
                vm.heap.touch(value)
            return vm.native(function, *args, **kwargs)
    if any(isinstance(value, Array) for value in args):
        _require_one_handler(vm)
    vm.loans.require_alike(args)
    if isinstance(function, np.ufunc) and not kwargs:
        return vm.interpret(elementwise, (function, *args))
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return vm.interpret(_converted, (function, *args))
    if hasattr(function, "__objclass__") and not name.startswith("__"):
        return vm.interpret(_method, (name, *args), kwargs)
    if name not in FUNCTIONS or getattr(np, name, function) is not function:
        if name not in _ON_TABLES:
            return NotImplemented  # It may still run for each value of a size that has few.
    elif args and is_tensor(args[0]) and name not in _TAKE_TENSORS:
        unfollowed(f"`{name}` of a tensor")
    result = vm.interpret(_called, (function, args, kwargs))
    vm.loans.require_alike(args)
    return result


@models.family
def _of_numpy(function: Obj) -> Model | None:
    return partial(_call, function) if _is_numpys(function) else None


def _with_tensor(name: str, first: Obj, second: Obj) -> Obj:
    """PyTorch takes NumPy's scalars for numbers, and leaves some operators on arrays to NumPy."""
    if isinstance(first, np.generic) or isinstance(second, np.generic):
        numbers = [x.item() if isinstance(x, np.generic) else x for x in (first, second)]
        return OPERATORS[name](*numbers)
    if not isinstance(first, torch.Tensor) or name not in ("add", "sub", "mul", "truediv"):
        return unfollowed("this operator between a tensor and an array")
    return elementwise(_UFUNCS[name], first, second)


def operated(name: str, first: Obj, second: Obj) -> Obj:
    if isinstance(first, torch.Tensor) or isinstance(second, torch.Tensor):
        return _with_tensor(name, first, second)
    plain = name if name in _UFUNCS else name[1:]
    for items, count in ((first, second), (second, first)):
        if plain == "mul" and isinstance(items, list | tuple) and isinstance(count, np.generic):
            return OPERATORS[name](items, operator.index(count))
    if isinstance(first, str) or (plain in ("eq", "ne") and np.ndim(first) == 0 and second is None):
        return NotImplemented
    if not all(isinstance(x, _OPERANDS) for x in (first, second)):
        return unfollowed("an operator with such operands")
    made = _UFUNCS[plain](first, second)
    if plain == name or not isinstance(first, np.ndarray):
        return made
    if not np.can_cast(made.dtype, first.dtype, "same_kind"):
        raise TypeError(f"the result is {made.dtype}, and cannot be written to {first.dtype}")
    if made.ndim != first.ndim:
        raise ValueError("the result has more dims than the array that it is written to")
    first[...] = made
    return first


def to_tensor(value: Obj) -> Obj:
    """`torch.from_numpy`."""
    if is_ours(value, Table):
        torch.from_numpy(value.places)
    elif is_ours(value, Array) and value.reversed_length is not None and value.size:
        if not value.still_reversed:
            unfollowed("a tensor of a part of a reversed array")
        raise ValueError("a tensor cannot be made of an array with a negative stride")
    return tensor_of(value).detach()
