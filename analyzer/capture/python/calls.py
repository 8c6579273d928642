"""Calling anything: what is interpreted, what is answered by a model, and what runs as it is."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Mapping, Sequence

from ..state.heap import Own
from ..state.signals import Raised, Split, Unfollowed
from ..state.stand_ins import (
    MISSING,
    Number,
    NumPyValue,
    Obj,
    Range,
    Shape,
    StandIn,
    as_shape,
    holds_stand_ins,
    is_python_class,
    is_tensor,
    real_type,
)
from .attributes import Method, bound, special
from .builtins import number_method, product
from .comparing import require_comparable
from .containers import as_native_argument, container_method, get_item
from .iteration import generator_method, is_iterator, own_stream
from .machine import Machine, Model, models, name_of
from .sequences import fixed_items, is_long
from .text import plain

# The standard library runs as it is, except where it calls the model back or changes its objects.
_FOLLOWED = frozenset(
    """_collections_abc collections contextlib copy copyreg dataclasses functools heapq numbers
    operator random statistics types weakref
    """.split()  # noqa: SIM905
)
# C code that only stores or compares what it is given, and so can take stand-ins.
_GENERIC = frozenset(
    """builtins _collections collections _functools functools itertools _operator operator
    types _weakref weakref _heapq _bisect
    """.split()  # noqa: SIM905
)
# The models that read objects only as the interpreter does. A call of any other is not repeated.
_LISTING = ("python.", "libraries.pytorch", "libraries.modes")
_SEE_MORE = frozenset(map(id, (vars, locals, globals)))
_BOUND = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CACHED = type(functools.lru_cache(lambda: None))
_IMMUTABLE = (int, float, str, bytes, type(None), type, types.FunctionType, frozenset)


def _model_of(vm: Machine, function: Obj) -> Model | None:
    key = id(function)
    if key not in vm.remembered:
        vm.remembered[key] = models.find(function), function
    return vm.remembered[key][0]  # type: ignore[no-any-return]


def _lists_its_reads(function: Obj, model: Model) -> bool:
    home = getattr(model, "func", model).__module__.partition(".capture.")[2]
    return home.startswith(_LISTING) and id(function) not in _SEE_MORE


def call(vm: Machine, function: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    kind = type(function)
    if kind is types.MethodType:
        return call(vm, function.__func__, (function.__self__, *args), kwargs)
    if kind is Method:
        return _stand_in_method(vm, function.__self__, function.__name__, args, kwargs)
    if issubclass(kind, StandIn):
        function = vm.resolve(function)
        if isinstance(function, StandIn):
            raise Raised(TypeError(f"'{real_type(function).__name__}' object is not callable"))
        return call(vm, function, args, kwargs)
    if kind in _BOUND and (unbound := _unbound(function)) is not None:
        return call(vm, unbound, (function.__self__, *args), kwargs)
    model = _model_of(vm, function)
    if model is not None and vm.reads is not None and not _lists_its_reads(function, model):
        vm.read_unlisted()
    if model is not None and (result := model(vm, *args, **kwargs)) is not NotImplemented:
        return result
    if kind is types.FunctionType:
        if runs_as_it_is(function) and not holds_stand_ins((args, kwargs)):
            return _foreign(vm, function, args, kwargs)
        return vm.interpret(function, args, kwargs)
    return _other(vm, function, args, kwargs)


def _unbound(function: Obj) -> Obj:
    """The descriptor behind a method that C code has bound to an object."""
    receiver = function.__self__
    if receiver is None or issubclass(type(receiver), types.ModuleType):
        return None
    for base in type(receiver).__mro__:
        found = vars(base).get(function.__name__)
        if isinstance(found, _UNBOUND) and found.__get__(receiver) == function:
            return found
    is_class_method = isinstance(receiver, type) and models.find(function) is None
    for base in receiver.__mro__ if is_class_method else ():
        found = vars(base).get(function.__name__)
        if type(found) is types.ClassMethodDescriptorType and models.find(found) is not None:
            return found
    return None


def runs_as_it_is(function: Obj) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package not in _FOLLOWED
    return package == "numpy" or (
        is_standard
        and "site-packages" not in function.__code__.co_filename
        and function.__code__.co_filename.startswith((sys.base_prefix, "<frozen"))
    )


def _other(vm: Machine, function: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    kind = type(function)
    if (method := special(vm, function, "__call__")) is not None:
        return call(vm, method, (function, *args), kwargs)
    if isinstance(function, type):
        return instantiate(vm, function, *args, **kwargs)
    if isinstance(function, functools.partial):
        return call(vm, function.func, (*function.args, *args), {**function.keywords, **kwargs})
    if kind is _CACHED:
        return _through_cache(vm, function, args, kwargs)
    if kind is staticmethod:
        return call(vm, function.__func__, args, kwargs)
    if not callable(function):
        raise Raised(TypeError(f"'{kind.__name__}' object is not callable"))
    if isinstance(function, _UNBOUND) and args:
        receiver, name = vm.resolve(args[0]), function.__name__
        if is_tensor(receiver) or isinstance(receiver, Number | Range | Own):
            return _stand_in_method(vm, receiver, name, args[1:], kwargs)
        if function.__objclass__.__module__ in _GENERIC:
            return container_method(vm, function, name, receiver, args[1:], kwargs)
    return _foreign(vm, function, args, kwargs)


def _through_cache(vm: Machine, cache: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    """The cache itself is left alone. A call with plain arguments is remembered on its path."""
    key = (id(cache), *[_cache_key(arg) for arg in (*args, *kwargs.items())])
    if MISSING in key:
        return call(vm, cache.__wrapped__, args, kwargs)
    found = vm.once(lambda: vm.settings.get(key, MISSING))
    if found is MISSING or type(found).__name__ == "Choice":
        found = call(vm, cache.__wrapped__, args, kwargs)
        vm.change_setting(key, found)
    return found


def _cache_key(value: Obj) -> Obj:
    if type(value) is tuple:
        parts = tuple(map(_cache_key, value))
        return MISSING if MISSING in parts else parts
    return (
        (type(value), value)
        if isinstance(value, _IMMUTABLE) and "⟦" not in str(value)[:999]
        else MISSING
    )


@models("type.__call__")
def instantiate(vm: Machine, kind: type, /, *args: Obj, **kwargs: Obj) -> Obj:
    maker, initialiser = vm.member(kind, "__new__"), vm.member(kind, "__init__")
    in_python = [
        isinstance(maker, staticmethod | types.FunctionType),
        type(initialiser) is types.FunctionType,
    ]
    is_container = issubclass(kind, list | tuple | dict | set) and is_python_class(kind)
    if not any(in_python) and not is_container and kind.__name__ != "OrderedDict":
        return _foreign(vm, kind, args, kwargs)
    if in_python[0] or issubclass(kind, tuple | int | float | str | frozenset | BaseException):
        made = vm.resolve(
            call(
                vm, getattr(maker, "__func__", maker), (kind, *args), kwargs if in_python[0] else {}
            )
        )
    else:
        made = _new(vm, kind, maker)
    if kind in (*type(made).__mro__, *real_type(made).__mro__) and not is_tensor(made):
        initialiser = vm.member(type(made), "__init__")
        if initialiser is not vars(object)["__init__"]:
            call(vm, bound(vm, initialiser, made, type(made)), args, kwargs)
    return made


@models("object.__new__")
def _new(vm: Machine, kind: type, maker: Obj = object.__new__) -> Obj:
    made = vm.heap.born(vm.native(maker, kind))
    vm.heap.born(
        vars(made)
        if kind.__dictoffset__
        and type(vm.member(kind, "__getattribute__")) is not types.FunctionType
        else None
    )
    return made


def _real(vm: Machine, value: Obj, function: Obj) -> Obj:
    """An argument as C code needs it."""
    value = as_native_argument(vm, value)
    if type(value) in (list, tuple, Shape) and holds_stand_ins(value):
        items = [_real(vm, item, function) for item in fixed_items(vm, value)]
        return as_shape(items) if type(value) is Shape else type(value)(items)
    if type(value) is slice:
        return slice(*[_real(vm, part, function) for part in (value.start, value.stop, value.step)])
    if isinstance(value, NumPyValue):
        if value.number is None:
            raise Unfollowed(f"it passes a symbolic array to `{name_of(function)}`")
        return real_type(value)(vm.concrete(value.number))
    if is_tensor(value) or (isinstance(value, dict) and holds_stand_ins(value)):
        name = name_of(function) or type(function).__name__
        raise Unfollowed(f"it passes a tensor to `{name}`, which is not Python")
    return plain(vm, vm.concrete(value))


def _foreign(vm: Machine, function: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    """Run code that is not interpreted."""
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    home = getattr(function, "__module__", None) or getattr(
        owner, "__module__", type(function).__module__
    )
    stores = isinstance(function, type) and issubclass(
        function, BaseException | slice | functools.partial
    )
    if stores:
        given, named = list(args), dict(kwargs)
    elif home in _GENERIC:
        given = [_with_fixed_length(vm, as_native_argument(vm, arg)) for arg in args]
        named = {key: vm.resolve(value) for key, value in kwargs.items()}
    else:
        given = [_real(vm, arg, function) for arg in args]
        named = {key: _real(vm, value, function) for key, value in kwargs.items()}
    for value in () if stores else (*given, *named.values()):
        vm.heap.touch(value)
    if not stores:
        vm.heap.unchanged = set()  # It may change more than it is given.
    if not isinstance(function, type) and getattr(function, "__name__", "") != "__new__":
        require_comparable(vm, *given, *named.values())
    if (function is weakref.ref or function is weakref.proxy) and given:
        vm.remembered["held", id(given[0])] = given[0]  # A join drops variables that Python keeps.
    lists = [(items, items.copy()) for items in given if type(items) is list]
    try:
        result = vm.native(function, *given, **named)
    except Split:  # It was half done, as in ordering a heap, and starts again on each side.
        for items, before in lists:
            items[:] = before
        raise
    is_new_iterator = hasattr(type(result), "__next__") and not hasattr(type(result), "__exit__")
    return own_stream(vm, result) if is_new_iterator and not is_iterator(result) else result


def _with_fixed_length(vm: Machine, value: Obj) -> Obj:
    return type(value)(fixed_items(vm, value)) if is_long(vm, value) else value


def _stand_in_method(
    vm: Machine, receiver: Obj, name: str, args: Sequence[Obj], kwargs: Mapping[str, Obj]
) -> Obj:
    if is_tensor(receiver):
        return vm.tensor_method(receiver, name, args, kwargs)
    if isinstance(receiver, Own):
        return generator_method(vm, receiver, name, *args)
    if type(receiver) is Number:
        return number_method(vm, receiver, name, args, kwargs)
    if name == "numel":
        return vm.interpret(product, (receiver,))
    if type(receiver) is Range:
        if name == "__getitem__":
            return get_item(vm, receiver, *args)
        receiver = tuple(as_native_argument(vm, receiver))
    return container_method(vm, getattr(tuple, name), name, receiver, args, kwargs)
