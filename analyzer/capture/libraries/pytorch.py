"""Which of PyTorch's functions become nodes, and models of those that cannot be interpreted."""

from __future__ import annotations

import copy
import inspect
import types
from functools import partial

import torch

from ...ir.live_values import to_torch
from ...lowering.functions import handler_of
from ...torch_private import capturing, frontend, graphs, scripts
from ..python.attributes import get_attribute
from ..python.iteration import is_iterator
from ..python.machine import Machine, Model, models, name_of
from ..python.operators import truth
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import NumPyValue, Obj, is_tensor, real_type
from .arrays import tensor_of
from .control import operator_model
from .gradients import transform_model
from .modes import default_device, global_state_model
from .own_backward import with_registered_backward
from .recording import record
from .scripts import script_model

# Their public functions stay whole in the graph, since the rules' memo then serves them.
_FUNCTIONAL = ("torch.nn.functional", "torch.functional")
_PLAIN_CLASSES = (torch.device, torch.finfo, torch.iinfo, torch.Generator)


def _operator(function: Obj, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    if vm.settings and kwargs.get("device") is None and (device := default_device(vm)):
        kwargs = kwargs | {"device": device} if capturing.is_factory(function) else kwargs
    result = record(vm, function, args, kwargs)
    if function is torch.as_tensor and args and is_tensor(result):
        vm.loans.lend(vm.resolve(args[0]), vm.recorder.value_of(result))
    return result


def _whole(function: Obj, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    """What the rules cannot follow as one call is interpreted."""
    given = map(vm.resolve, (*args, *kwargs.values()))
    if any(callable(value) or is_iterator(value) for value in given):
        return NotImplemented
    if vm.lifetimes is not None and function is torch.nn.functional.multi_head_attention_forward:
        return NotImplemented  # Its variables hold as much as a layer's do.
    return record(vm, function, args, kwargs, if_known=True)


def _unwrapped(inner: Obj, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    return vm.call(inner, args, kwargs)


def _unfollowed(reason: str, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    raise Unfollowed(reason)


@models.family
def _of_pytorch(function: Obj) -> Model | None:
    if (inner := capturing.python_behind(function)) is not None:
        return partial(_unwrapped, inner)
    if scripts.is_script(function):
        return script_model(function)
    kind = type(function)
    is_operator = graphs.is_overload(function) or graphs.is_overload_packet(function)
    if is_operator or frontend.custom_operator(function) is not None:
        return partial(with_registered_backward, function, partial(_operator, function))
    if graphs.is_higher_order(function):
        reason = f"it calls the operator `{function.name()}` itself"
        return operator_model(function) or partial(_unfollowed, reason)
    if kind not in (types.FunctionType, types.BuiltinFunctionType):
        is_legacy = kind is type(torch.FloatTensor) or function is torch.Tensor
        return partial(_legacy_constructor, function) if is_legacy else None
    module = getattr(function, "__module__", None) or ""
    if module.partition(".")[0] != "torch" and not module.startswith("shapeproof.passes"):
        return None
    if module in capturing.TRANSFORM_HOMES:
        return transform_model(function)
    if kind is types.BuiltinFunctionType:
        known = handler_of(function) is not None and name_of(function) not in frontend.NO_EFFECT
        return partial(_operator, function) if known else global_state_model(function)
    is_public = module in _FUNCTIONAL and function.__name__[0].isalpha()  # Nor `<listcomp>`.
    return partial(_whole, function) if is_public or handler_of(function) is not None else None


def _legacy_constructor(kind: Obj, vm: Machine, /, *args: Obj, **kwargs: Obj) -> Obj:
    dtype = torch.get_default_dtype() if kind is torch.Tensor else kind.dtype
    if kind is not torch.Tensor and kind.is_sparse:
        parts = [getattr(vm.recorder.value_of(vm.resolve(x)), "dtype", None) for x in args[:2]]
        if kwargs or kind.is_cuda or list(map(to_torch, parts)) != [torch.int64, dtype]:
            raise Unfollowed("it gives a sparse tensor type other than indices and values")
        return record(vm, torch.sparse_coo_tensor, args, {})
    model = record(vm, torch.empty, (0,), {"dtype": dtype, **kwargs})
    if len(args) == 1 and is_tensor(source := vm.resolve(args[0])):
        return record(vm, "view_as", (source, source), {})
    if len(args) == 1 and real_type(source).__name__ == "ndarray":
        made = record(vm, "new_tensor", (model, source), {})
        if getattr(source, "dtype", None) == str(dtype).removeprefix("torch."):
            vm.loans.lend(source, made.value)
        return made
    return vm.tensor_method(model, "new", args, {})


@models(torch.from_numpy)
def _from_numpy(vm: Machine, array: Obj) -> Obj:
    """The graph gets a copy, since the journal puts the array back as it was."""
    array = vm.resolve(array)
    vm.loans.require_alike((array,))
    if isinstance(array, NumPyValue) and array.number is None:
        tensor = tensor_of(vm, array)
    else:
        tensor = vm.native(torch.from_numpy, copy.copy(array))
    vm.loans.lend(array, vm.recorder.value_of(tensor))
    return tensor


@models(*capturing.MAKE_SUBCLASS)
def _make_subclass(vm: Machine, kind: type, data: Obj, needs_gradient: Obj = False) -> Obj:
    if kind not in (torch.nn.Parameter, torch.Tensor):
        raise Unfollowed(f"it makes a {kind.__name__}, a subclass of tensors")
    made = record(vm, "detach", (data,), {})
    made.kind = kind
    if vm.concrete(needs_gradient):
        vm.tensor_method(made, "requires_grad_", (), {})
    return made


models(torch.is_tensor)(lambda vm, obj: issubclass(real_type(vm.resolve(obj)), torch.Tensor))


@models(capturing.module_call())
def _call_module(vm: Machine, module: Obj, /, *args: Obj, **kwargs: Obj) -> Obj:
    if vm.reads is not None:
        vm.reads.attribute(type(module), "_orig_mod")
    module = (
        frontend.uncompiled(module)
        if any("_orig_mod" in table for table in capturing.module_tables(vars(module))[-1:])
        else module
    )
    if (with_hooks := capturing.call_with_hooks(module)) is not None:
        return vm.call(with_hooks, (module, *args), kwargs)
    return vm.call(get_attribute(vm, module, "forward"), args, kwargs)


def _check(error: type[Exception], vm: Machine, condition: Obj, message: Obj = None) -> None:
    if not vm.decide(truth(vm, condition), raises=True):
        words = vm.call(message) if callable(message) else message
        raise Raised(error(vm.call(str, (words or "the check must hold",))))


for _name, _error in capturing.CHECKS.items():
    models(_name)(partial(_check, _error))


@models.written_as(*capturing.IDLE_GENERATORS)
def _round_a_block(*args: Obj, **kwargs: Obj) -> Obj:
    yield


@models(inspect.signature)
def _signature(vm: Machine, function: Obj, **options: Obj) -> Obj:
    return vm.native(inspect.signature, vm.resolve(function), **options)


@models.written_as(torch.compile)
def _compile(model: Obj = None, **options: Obj) -> Obj:
    return (lambda function: function) if model is None else model
