"""The functions of `builtins`, `math` and the standard library that meet stand-ins."""

from __future__ import annotations

import abc
import contextvars
import functools
import itertools
import math
import operator
import sys
import types
import warnings
from collections.abc import Mapping

import torch

from ...lowering import markers
from ..state.frames import HANDLED
from ..state.reads import asks_only_the_class
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import MISSING, Number, NumPyValue, Obj, StandIn, is_tensor, real_type
from .attributes import call_method, special, without_absent
from .comparing import require_comparable
from .iteration import items_of
from .machine import Machine, models
from .numbers import any_holds, as_number, compute
from .operators import binary, truth
from .sequences import fixed_items, is_long
from .text import marked, plain

_UNSET = object()


@models(isinstance)
def _is_instance(vm: Machine, value: Obj, kinds: Obj) -> Obj:
    value, kinds = vm.resolve(value), vm.resolve(kinds)
    kind = real_type(value)
    if kind is type(value):
        return vm.native(isinstance, value, kinds)
    if type(kinds) in (tuple, types.UnionType):
        options = kinds if type(kinds) is tuple else kinds.__args__
        return any_holds(vm, (_is_instance(vm, value, one) for one in options))
    if type(kinds) is type(torch.FloatTensor):
        return is_tensor(value) and _is_of_legacy_type(vm, value, kinds)
    if isinstance(kinds, type) and kinds not in kind.__mro__ and not asks_only_the_class(kinds):
        return truth(vm, vm.call(special(vm, kinds, "__instancecheck__"), (kinds, value)))
    try:
        return issubclass(kind, kinds)
    except TypeError as error:
        raise Raised(error) from None


@models("_abc._abc_instancecheck")
def _is_registered(vm: Machine, kind: Obj, value: Obj) -> Obj:
    """From Python 3.12 on, a protocol asks this first."""
    own = real_type(value := vm.resolve(value))
    return (
        NotImplemented
        if own is type(value)
        else vm.native(abc.ABCMeta.__subclasscheck__, kind, own)
    )


def _is_of_legacy_type(vm: Machine, tensor: Obj, kind: Obj) -> bool:
    names = "dtype", "layout", "is_cuda"
    return all(vm.tensor_attribute(tensor, name) == getattr(kind, name) for name in names)


@models(type)
def _type(vm: Machine, *args: Obj) -> Obj:
    return real_type(vm.resolve(args[0])) if len(args) == 1 else vm.native(type, *args)


@models(callable)
def _is_callable(vm: Machine, value: Obj) -> bool:
    return any("__call__" in vars(base) for base in real_type(vm.resolve(value)).__mro__)


@models(id)
def _identity(vm: Machine, value: Obj) -> int:
    value = vm.itself(value)
    return id(value) if vm.reads is None else vm.reads.identity(value)


@models(super)
def make_super(vm: Machine, *args: Obj) -> Obj:
    if not args:
        frame = vm.frame
        first = frame.variables[0]
        owner = frame.variables[frame.code.names.index("__class__")].cell_contents
        args = owner, first.cell_contents if type(first) is types.CellType else first
    return vm.native(super, *map(vm.resolve, args))


@models(locals, vars)
def _variables(vm: Machine, *owner: Obj) -> Obj:
    if owner:
        namespace = vm.native(vars, vm.resolve(owner[0]))
        return without_absent(vm, namespace) if type(namespace) is dict else namespace
    found = {}
    for name, value in zip(vm.frame.code.names, vm.frame.variables):
        if type(value) is types.CellType:
            value = value.cell_contents if value != types.CellType() else MISSING
        if value is not MISSING:
            found[name] = value
    return found


models(globals)(lambda vm: vm.frame.function.__globals__)


@models(eval, exec, input, breakpoint, "sys._getframe", "inspect.currentframe", "inspect.stack")
def _unfollowable(vm: Machine, *args: Obj, **kwargs: Obj) -> Obj:
    raise Unfollowed("it runs code from a string, or looks at its own frames")


def handled_error(vm: Machine) -> Obj:
    vm.read_unlisted()
    frame: Obj = vm.frame
    while frame is not None and vm.resolve(frame.variables[HANDLED]) is None:
        frame = frame.caller
    return None if frame is None else vm.resolve(frame.variables[HANDLED])


models(sys.exception)(handled_error)


@models(sys.exc_info)
def _error_details(vm: Machine) -> Obj:
    error = handled_error(vm)
    return (None if error is None else type(error), error, None)


_LOG_LEVELS = "debug info warning warn error exception critical log".split()  # noqa: SIM905


@models(print, warnings.warn, "time.sleep", "traceback.print_exc")
@models(*[f"logging.{owner}{level}" for level in _LOG_LEVELS for owner in ("", "Logger.")])
def _silence(vm: Machine, /, *args: Obj, **kwargs: Obj) -> None:
    """What the code says about inputs that do not exist would only mislead."""


# Text


def _converter(function: Obj, *names: str) -> None:
    def convert(vm: Machine, value: Obj = "", *rest: Obj, **named: Obj) -> Obj:
        value = vm.resolve(value)
        if isinstance(value, NumPyValue) and value.number is not None and function is not repr:
            value = vm.resolve(value.number)
        if isinstance(value, StandIn | NumPyValue) or is_tensor(value):
            return marked(vm, value, plain(vm, rest[0]) if rest else "")
        for name in names:
            if (method := special(vm, value, name)) is not None:
                return vm.call(method, (value, *(rest or [""] * (name == "__format__"))))
            if vm.member(type(value), name) is not vars(object)[name]:
                break
        return vm.native(function, value, *rest, **named)

    models(function)(convert)


_converter(format, "__format__")
_converter(str, "__str__", "__repr__")
_converter(repr, "__repr__")


# Numbers


def _scalar(vm: Machine, value: Obj) -> Obj:
    value = vm.resolve(value)
    if isinstance(value, NumPyValue):
        return vm.resolve(call_method(vm, value, "_only"))
    return vm.record("item", (value,)) if is_tensor(value) else plain(vm, value)


def on_numbers(function: Obj, method: str = "") -> Obj:
    def model(vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
        first = vm.resolve(args[0]) if args else None
        if method and not is_tensor(first) and (own := special(vm, first, method)) is not None:
            return vm.call(own, (first, *args[1:]))
        numbers = [_scalar(vm, arg) for arg in args]
        if Number not in map(type, numbers) or kwargs:
            return vm.native(function, *numbers, **kwargs)
        if function in (int, float) and numbers[0].kind is function:
            return numbers[0]
        return vm.record(function, [as_number(number) for number in numbers])

    return model


for _function in (int, float, round, math.floor, math.ceil, math.trunc):
    models(_function)(on_numbers(_function, f"__{_function.__name__}__"))
for _name in "sqrt exp log2 pow sin cos tan sinh cosh tanh asin acos atan".split():  # noqa: SIM905
    models(getattr(math, _name))(on_numbers(getattr(math, _name)))


@models(math.log)
def _logarithm(vm: Machine, value: Obj, *base: Obj) -> Obj:
    log = on_numbers(math.log)
    if base and (type(_scalar(vm, value)) is Number or type(_scalar(vm, base[0])) is Number):
        return compute(vm, operator.truediv, log(vm, value), log(vm, *base))
    return log(vm, value, *base)


@models(math.isqrt)
def _integer_root(vm: Machine, value: Obj) -> Obj:
    """A double holds the root of any size closely enough."""
    if type(value := vm.resolve(value)) is not Number:
        return NotImplemented
    return vm.record(math.floor, (vm.record(math.sqrt, (value,)),))


@models(math.isnan, math.isinf)
def _is_not_finite(vm: Machine, value: Obj) -> Obj:
    return False if real_type(vm.resolve(value)) is int else NotImplemented


def _common_divisor(number: Obj, constant: int) -> int:
    found = 1
    for divisor in range(2, constant + 1):
        if constant % divisor == 0 and number % divisor == 0:
            found = divisor
    return found


@models(math.gcd)
def _gcd(vm: Machine, *numbers: Obj) -> Obj:
    ordered = sorted(map(vm.resolve, numbers), key=lambda number: type(number) is not Number)
    if [type(number) for number in ordered] != [Number, int] or not 0 < ordered[1] <= 4096:
        return NotImplemented
    return vm.interpret(_common_divisor, ordered)


@models.written_as(divmod)
def _divmod(first: Obj, second: Obj) -> Obj:
    return first // second, first % second


@models(pow)
def _power(vm: Machine, base: Obj, exp: Obj, mod: Obj = None) -> Obj:
    return binary(vm, "pow", base, exp) if mod is None else NotImplemented


@models.written_as(sum)
def _sum(items: Obj, /, start: Obj = 0) -> Obj:
    for item in items:
        start = start + item
    return start


@models.written_as(math.prod)
def product(items: Obj, /, *, start: Obj = 1) -> Obj:
    for item in items:
        start = start * item
    return start


@models.written_as(any)
def _any(items: Obj) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@models.written_as(all)
def _all(items: Obj) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _best(items: Obj, key: Obj, default: Obj, is_better: Obj) -> Obj:
    if not len(items):
        if default is _UNSET:
            raise ValueError("the sequence has no item to be the least or greatest")
        return default
    best = items[0]
    score = best if key is None else key(best)
    for item in items[1:]:
        other = item if key is None else key(item)
        if is_better(other, score):
            best, score = item, other
    return best


def _extreme(function: Obj, is_better: Obj) -> None:
    def model(vm: Machine, *args: Obj, key: Obj = None, default: Obj = _UNSET) -> Obj:
        items = items_of(vm, args[0]) if len(args) == 1 else args
        kinds = {real_type(item) for item in items}
        if key is not None or kinds not in ({int}, {float}) or is_long(vm, items):
            return vm.interpret(_best, (items, key, default, is_better))
        return (
            vm.ask(function, *items)
            if Number in map(type, items) and items[1:]
            else function(items)
        )

    models(function)(model)


_extreme(min, operator.lt)
_extreme(max, operator.gt)


def _keyed(items: Obj, key: Obj) -> list[Obj]:
    return [key(item) for item in items]


@models(sorted)
def _sorted(vm: Machine, items: Obj, /, *, key: Obj = None, reverse: Obj = False) -> Obj:
    listed = fixed_items(vm, items_of(vm, items))
    keys = listed if key is None else vm.resolve(vm.interpret(_keyed, (listed, key)))
    require_comparable(vm, keys)
    order = vm.native(
        sorted, range(len(listed)), key=keys.__getitem__, reverse=vm.concrete(reverse)
    )
    return vm.native(list, [listed[index] for index in order])


@models.written_as("list.sort")
def _sort(items: Obj, /, *, key: Obj = None, reverse: Obj = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


# Functions that take functions or iterators


@models.written_as(functools.reduce)
def _reduce(function: Obj, items: Obj, value: Obj = _UNSET, /) -> Obj:
    for item in items:
        value = item if value is _UNSET else function(value, item)
    if value is _UNSET:
        raise TypeError("reduce() of empty iterable with no initial value")
    return value


@models.written_as(filter)
def _filter(test: Obj, items: Obj) -> Obj:
    return (item for item in items if (item if test is None else test(item)))


@models.written_as(itertools.filterfalse)
def _filter_out(test: Obj, items: Obj) -> Obj:
    return (item for item in items if not (item if test is None else test(item)))


@models.written_as(itertools.takewhile)
def _take_while(test: Obj, items: Obj) -> Obj:
    for item in items:
        if not test(item):
            return
        yield item


@models.written_as("chain.from_iterable")
def _flattened(iterables: Obj) -> Obj:
    return (item for items in iterables for item in items)


@models.written_as(itertools.chain)
def _chain(*iterables: Obj) -> Obj:
    return _flattened(iterables)


@models.written_as(itertools.starmap)
def _starmap(function: Obj, rows: Obj) -> Obj:
    return (function(*row) for row in rows)


@models.written_as(itertools.accumulate)
def _accumulate(items: Obj, func: Obj = operator.add, *, initial: Obj = None) -> Obj:
    if initial is not None:
        yield initial
    for item in items:
        initial = item if initial is None else func(initial, item)
        yield initial


@models.written_as(itertools.pairwise)
def _pairwise(items: Obj) -> Obj:
    listed = list(items)
    return zip(listed, listed[1:])  # noqa: RUF007


@models.written_as(itertools.islice)
def _islice(items: Obj, *bounds: Obj) -> Obj:
    part = slice(*bounds)
    start, step = part.start or 0, part.step or 1
    counts = itertools.count() if part.stop is None else range(part.stop)
    return (item for at, item in zip(counts, items) if at >= start and (at - start) % step == 0)


@models(itertools.repeat)
def _repeat(vm: Machine, item: Obj, times: Obj = None) -> Obj:
    return vm.interpret(_repeating, (item, times))


def _repeating(item: Obj, times: Obj) -> Obj:
    return map(lambda _: item, itertools.count() if times is None else range(times))  # noqa: C417


# Context variables keep their values among the settings, so that the real ones never change.


@models("ContextVar.get")
def _context_value(vm: Machine, variable: Obj, *default: Obj) -> Obj:
    found = vm.setting(variable)
    if found is not MISSING:
        return found
    found = vm.native(contextvars.ContextVar.get, variable, *default)
    if vm.reads is not None:
        vm.reads.shared[id(found)] = found
    return found


@models("ContextVar.set")
def _set_context_value(vm: Machine, variable: Obj, value: Obj) -> Obj:
    before = vm.once(vm.setting, variable)
    vm.change_setting(variable, value)
    old_value = variable.get(contextvars.Token.MISSING) if before is MISSING else before
    return types.SimpleNamespace(var=variable, old_value=old_value, setting=(before,))


@models("ContextVar.reset")
def _reset_context_value(vm: Machine, variable: Obj, token: Obj) -> None:
    vm.change_setting(variable, vm.resolve(token).setting[0])


def number_method(
    vm: Machine, number: Number, name: str, args: Obj, kwargs: Mapping[str, Obj]
) -> Obj:
    if name in ("__index__", "__int__") and number.kind is int:
        return number
    if name == "is_integer":
        return binary(vm, "eq", vm.record(math.floor, (number,)), number)
    if name == "bit_length" and number.kind is int:
        return vm.ask(markers.bit_length, number)
    return vm.call(getattr(vm.concrete(number), name), args, kwargs)
