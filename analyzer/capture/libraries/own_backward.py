"""Gradients that Python computes: `autograd.Function`, and `register_autograd`.

The forward runs without gradients. The backward is read right after it, into a subgraph.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.utils.checkpoint import CheckpointFunction

from ...core.values import Dense
from ...lowering.gradient_markers import (
    Traits,
    checked_gradient,
    gradient_like,
    untracked,
    with_own_backward,
)
from ...rules.control.subgraphs import is_mapped
from ...torch_private import capturing, custom_gradients
from ..python.machine import Machine, Model, models
from ..python.sequences import fixed_items
from ..state.blocks import Body
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import Obj, Tensor, is_tensor
from .checkpoints import reentrant
from .control import add_region
from .gradients import is_in_transform
from .modes import as_in_backward, note_for_backward, records_gradients, switch_to, wanted_modes
from .recording import record, taken_apart

_READING = "the backward that is being read"


@dataclass
class _Reading:
    """What a backward was seen to do, on any of its paths."""

    depth: int
    reads_saved: bool | None = False
    withheld: set[int] = field(default_factory=set)


class _Context(torch.autograd.function.FunctionCtx):
    to_save = dirty_tensors = non_differentiable = ()
    materialize_grads = True

    def __init__(self, needs: Sequence[bool]) -> None:
        self.needs_input_grad = needs

    @property
    def saved_tensors(self) -> Obj:
        return _unpacked(self.to_save)


def _unpacked(saved: Obj) -> Obj:
    return saved


@models(_unpacked)
def _note_unpacking(vm: Machine, saved: Obj) -> Obj:
    vm.read_unlisted()
    if (reading := vm.remembered.get(_READING)) is not None:
        reading.reads_saved = True if vm.depth == reading.depth else reading.reads_saved or None
    return saved


def _checked(vm: Machine, name: str, args: Sequence[Obj], given: Obj) -> list[Obj]:
    """A gradient for each input that needs one, after the checks of autograd's engine."""
    given = vm.resolve(given)
    gradients = (
        [vm.resolve(x) for x in fixed_items(vm, given)] if isinstance(given, tuple) else [given]
    )
    if len(gradients) < len(args) or any(x is not None for x in gradients[len(args) :]):
        words = f"{name} returns {len(gradients)} gradients for {len(args)} inputs"
        raise Raised(RuntimeError(words))
    made: list[Obj] = []
    for position, (operand, gradient) in enumerate(zip(args, gradients)):
        what = f"gradient {position} of {name}"
        if gradient is not None and not is_tensor(operand):
            raise Raised(RuntimeError(f"{what} must be None, since its input is no tensor"))
        if gradient is not None and not is_tensor(gradient):
            raise Raised(TypeError(f"{what} is neither a tensor nor None"))
        if _needs(vm, operand) and gradient is None:
            vm.remembered[_READING].withheld.add(len(made))
            made.append(record(vm, torch.zeros_like, (operand,), {}))
        elif _needs(vm, operand):
            made.append(record(vm, checked_gradient, (gradient, operand, what), {}))
    return made


@dataclass
class _Applied:
    """One call whose forward has run."""

    name: str
    backward: Obj
    context: _Context
    args: Sequence[Obj]
    outputs: Sequence[Obj]
    tracked: Sequence[int]  # The outputs that get gradients.
    fills_in: bool  # The other tensors get zeros, and not None.

    def _gradients(self, vm: Machine, given: Mapping[int, Obj]) -> list[Obj]:
        as_in_backward(vm)
        incoming = [
            record(vm, torch.zeros_like, (x,), {})
            if at not in given and is_tensor(x) and self.fills_in
            else given.get(at)
            for at, x in enumerate(self.outputs)
        ]
        try:
            returned = vm.call(self.backward, (self.context, *incoming))
            return _checked(vm, self.name, self.args, returned)
        except Raised as raised:
            vm.refuse(raised)

    def read(self, vm: Machine) -> tuple[Body, _Reading]:
        recorder, reading = vm.recorder, _Reading(vm.depth + 1)
        names = {at: recorder.fresh_name("gradient") for at in self.tracked}

        def run() -> Obj:
            values = {
                at: gradient_like(vm.ctx, recorder.value_of(self.outputs[at])) for at in names
            }
            given = {at: recorder.stand_in(names[at], value) for at, value in values.items()}
            return vm.guarded(lambda: vm.explore(lambda: tuple(self._gradients(vm, given))))

        outer, had_doubts = vm.remembered.get(_READING), recorder.has_doubts
        vm.remembered[_READING] = reading
        with vm.apart() as (block, _):
            outcome = vm.ctx.attempt(run)
        vm.remembered[_READING], recorder.has_doubts = outer, had_doubts
        gradients = outcome.value if outcome is not None and outcome.alive else ()
        results = [recorder.argument(gradient) for gradient in gradients]
        return Body("backward", list(names.values()), block, results), reading


def _needs(vm: Machine, value: Obj) -> bool | None:
    return vm.recorder.tensor(value).needs_gradient if is_tensor(value) else False


def _is_dense(vm: Machine, value: Obj) -> bool:
    return type(vm.recorder.value_of(value)) is Dense


def _is_among(value: Obj, others: Sequence[Obj]) -> bool:
    return any(value is other for other in others)


def _can_be_tracked(vm: Machine, value: Obj) -> bool:
    dtype = vm.recorder.value_of(value).dtype if is_tensor(value) else None
    return dtype is not None and (dtype.is_float or dtype.is_complex)


def _attached(*args: Obj) -> Obj:
    """Stands for its model."""


@models(_attached)
def _attach(
    vm: Machine, name: str, backward: Obj, context: Obj, fills_in: Obj, *groups: Obj
) -> Obj:
    vm.read_unlisted()
    args, outputs, saved, dirty, constant = lists = [
        [vm.resolve(x) for x in fixed_items(vm, vm.resolve(group))] for group in groups
    ]
    if not all(is_tensor(x) or x is None for x in saved):
        raise Raised(TypeError("save_for_backward takes only tensors and None"))
    if not all(_is_among(x, outputs) and _is_among(x, args) for x in dirty):
        raise Raised(RuntimeError("a tensor that is marked dirty must be an input and an output"))
    if not all(_is_dense(vm, x) for group in lists for x in group if is_tensor(x)):
        raise Unfollowed(f"{name} has tensors that are not dense, or not of one rank")
    inputs = [x for x in args if _needs(vm, x)]
    tracked = [
        at for at, x in enumerate(outputs) if _can_be_tracked(vm, x) and not _is_among(x, constant)
    ]
    fills_in = bool(vm.concrete(fills_in))
    if len(tracked) > 1 and not fills_in:
        note_for_backward(vm, f"it is not known which gradients {name} is given as None")
    if any(_is_among(x, args) and not _is_among(x, inputs) for x in dirty):
        note_for_backward(vm, f"{name} belongs to a write to a tensor that needed no gradient")
    if not tracked:
        return tuple(outputs)
    vm.once(switch_to, vm.recorder, wanted_modes(vm))
    applied = _Applied(name, vm.resolve(backward), context, args, outputs, tracked, fills_in)
    body, reading = vm.once(applied.read, vm)
    results = [outputs[at] for at in tracked]
    changed = [
        (at, source)
        for at, x in enumerate(results)
        for source, given in enumerate(inputs)
        if x is given and _is_among(x, dirty)
    ]
    traits = tuple(Traits(reading.reads_saved, tuple(sorted(reading.withheld)), tuple(changed)))
    tensors = [inputs, results, [x for x in saved if x is not None]]
    given = [tuple(map(vm.recorder.argument, group)) for group in tensors]
    whole = vm.once(
        add_region, vm, with_own_backward, [body], lambda g, shared: (*g, *given, shared, traits)
    )
    made = dict(zip(tracked, taken_apart(vm, whole, inputs)))
    for result in made.values():
        if type(result) is Tensor and not result.needs_gradient:
            vm.heap.save(result)
            result.needs_gradient = True
    return tuple([made.get(at, x) for at, x in enumerate(outputs)])


# The functions from here to the models are interpreted.


def _tracked_call(name: str, forward: Obj, backward: Obj, needs: Obj, args: Obj) -> Obj:
    context = _Context(needs)
    with torch.no_grad():
        outputs = forward(context, *args)
    several = outputs if isinstance(outputs, tuple) else (outputs,)
    marked = context.to_save, context.dirty_tensors, context.non_differentiable
    made = _attached(name, backward, context, context.materialize_grads, args, several, *marked)
    return made if isinstance(outputs, tuple) else made[0]


def _plain_call(function: Obj, needs: Obj, args: Obj, kwargs: Obj, sets_up: bool) -> Obj:
    context = _Context(needs)
    if not sets_up:
        return function.forward(context, *args, **kwargs)
    return function.forward(*args, **kwargs)


def _without_gradients(function: Obj, needs: Obj, args: Obj, *others: Obj) -> Obj:
    with torch.no_grad():
        result = _plain_call(function, needs, args, *others)
        if type(result) is tuple:
            return tuple([_unlike_inputs(item, args) for item in result])
        return _unlike_inputs(result, args)


def _unlike_inputs(result: Obj, args: Obj) -> Obj:
    if not torch.is_tensor(result) or not any(result is given for given in args):
        return result
    return result.detach() if result.requires_grad else result.view_as(result)


def _set_up(function: Obj, context: Obj, *args: Obj) -> Obj:
    outputs = function.forward(*args)
    function.setup_context(context, args, outputs)
    return outputs


def _operator_call(op: Obj, setup: Obj, inputs: Obj, named: Obj, context: Obj, *_: Obj) -> Obj:
    output = _below_autograd(op, *inputs, **named)
    if setup is not None:
        extra = {"keyword_only_inputs": named} if named else {}
        setup(ctx=context, inputs=inputs, output=output, **extra)
    return output


def _below_autograd(*args: Obj, **kwargs: Obj) -> Obj:
    """Stands for its model."""


def _refuse_backward(op: str, context: Obj, *gradients: Obj) -> None:
    raise RuntimeError(f"{op} has no backward; give it one with register_autograd")


models(_below_autograd)(lambda vm, op, /, *args, **kwargs: record(vm, op, args, kwargs))


def _can_follow(vm: Machine, args: Sequence[Obj]) -> bool:
    is_plain = all(_is_dense(vm, x) and _needs(vm, x) is not None for x in args if is_tensor(x))
    return vm.captures_backward and is_plain and not is_mapped(vm.ctx) and not is_in_transform(vm)


def _note_untracked(vm: Machine, args: Sequence[Obj]) -> None:
    """A stand-in does not learn that it needs a gradient from a write through another name."""
    if vm.captures_backward and records_gradients(vm):
        floats = [x for x in args if is_tensor(x) and _is_dense(vm, x) and _can_be_tracked(vm, x)]
        written = [x for x in floats if any(s.writes for s in vm.recorder.value_of(x).storages)]
        if doubtful := [x for x in written if _needs(vm, x) is False]:
            record(vm, untracked, doubtful, {})


def _with_defaults(function: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj]) -> Obj:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, bound.kwargs


@models("torch.autograd.function.Function.apply", "_FunctionBase.apply")
def _apply(vm: Machine, function: Obj, /, *args: Obj, **kwargs: Obj) -> Obj:
    sets_up = capturing.has_own_context_setup(function)
    if sets_up and vm.captures_backward:
        args, kwargs = vm.native(_with_defaults, function.forward, args, kwargs)
    args = tuple(map(vm.resolve, args))
    needs = tuple([_needs(vm, x) is not False for x in args])
    _note_untracked(vm, args)
    is_tracked = (any(needs) or bool(kwargs)) and records_gradients(vm)
    if not is_tracked and vm.captures_backward and not is_in_transform(vm):
        return vm.interpret(_without_gradients, (function, needs, args, kwargs, sets_up))
    if function is CheckpointFunction and _can_follow(vm, ()):
        return vm.interpret(reentrant, (args[0], args[2:]))
    if kwargs or not _can_follow(vm, args) or getattr(function, "boxed_grads_call", False):
        if any(needs) or kwargs:
            note_for_backward(vm, "the graph does not hold the backward of an autograd.Function")
        return vm.interpret(_plain_call, (function, needs, args, kwargs, sets_up))
    forward = partial(_set_up, function) if sets_up else function.forward
    has_vjp = function.vjp is not torch.autograd.Function.vjp
    backward, name = function.vjp if has_vjp else function.backward, f"{function.__name__}.backward"
    return vm.interpret(_tracked_call, (name, forward, backward, needs, args))


def with_registered_backward(
    op: Obj, plain: Model, vm: Machine, /, *args: Obj, **kwargs: Obj
) -> Obj:
    """A call of an operator, with the backward that `register_autograd` gave it, if any."""
    found = custom_gradients.registered(op) if vm.captures_backward else None
    if found is None or not records_gradients(vm):
        return plain(vm, *args, **kwargs)
    args, kwargs = tuple(map(vm.resolve, args)), {k: vm.resolve(x) for k, x in kwargs.items()}
    inputs, named, given = vm.native(found.arguments, args, kwargs)
    _note_untracked(vm, given)
    needs = tuple([bool(_needs(vm, x)) for x in given])
    if not any(needs) or not _can_follow(vm, given):
        return plain(vm, *args, **kwargs)
    forward = partial(_operator_call, found.overload, found.setup, inputs, named)
    backward = found.backward or partial(_refuse_backward, str(found.overload))
    return vm.interpret(
        _tracked_call, (f"the backward of {found.overload}", forward, backward, needs, given)
    )
