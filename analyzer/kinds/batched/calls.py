"""Calls on batched tensors: the ordinary rule runs on one example."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ....solvers import Bool, Size, all_of, any_of, eq, ge, le, ne, not_, symbol_name
from ...core.context import Context, UnsupportedError
from ...core.effects import Requirement
from ...core.elements import Elements, origin
from ...core.forms import Layout, make_form
from ...core.scope import DeadPath
from ...core.values import Argument, Dense, FakeValue, LongList, Storage, Unknown, Value, tensors_in
from ...ir.dtypes import INT64
from ...ir.trees import map_leaves
from ...rules.control.quantifying import for_all
from ...rules.pointwise.kernels import is_pointwise
from .placement import Placement
from .refusals import refuse
from .value import Batch, Batched, Level, batches_of

# Their second operand gives only sizes or a dtype.
_BY_TEMPLATE = (
    "aten.to.other",
    "aten.type_as.",
    "aten.expand_as.",
    "aten.view_as.",
    "aten.reshape_as.",
)
# They reach into the storage, or size their results by data, in ways that the whole batch decides.
_NOT_PER_EXAMPLE = frozenset(
    "as_strided as_strided_ as_strided_scatter as_strided_copy set_ resize_ resize_as_ bincount "  # noqa: SIM905
    "_reshape_alias new_empty_strided lstm gru rnn_tanh rnn_relu".split()
)
_RUN_ON_EMPTY_BATCHES = frozenset(
    "sym_size sym_numel sym_stride dim select slice transpose t permute unsqueeze expand detach "  # noqa: SIM905
    "alias clone to _to_copy contiguous matmul mm linear _assert_tensor_metadata".split()
)
# An integer divisor of 0 is an error only if some example is there to be divided.
_DIVISIONS = frozenset(("div", "divide", "floor_divide", "fmod", "remainder"))


class _Parts(NamedTuple):
    """A batched result as dense tensors, in which form the sides of a split merge."""

    physical: Dense
    one: Dense
    batches: frozenset[Batch]


def _with_one_layout(ctx: Context, value: Batched) -> Batched:
    physical = value.physical
    if len(physical.form.layouts) == 1:
        return value
    layout = ctx.layout(physical)._replace(when=True)
    form = make_form(physical.dtype, physical.device, physical.sizes, (layout,), True)
    narrowed = Dense(form, (ctx.storage(physical),), physical.elements, physical.seen)
    return Batched(narrowed, value.batches, value.one)


class _Call:
    def __init__(
        self,
        ctx: Context,
        op: str,
        args: Sequence[Argument],
        kwargs: Mapping[str, Argument],
        batches: tuple[Batch, ...],
    ) -> None:
        self._ctx, self._op, self._batches = ctx, op, batches
        self._args, self._kwargs = tuple(args), kwargs
        self._narrowed: dict[Batched, Batched] = {}

    def _narrow(self, value: Batched) -> Batched:
        if value not in self._narrowed:
            self._narrowed[value] = _with_one_layout(self._ctx, value)
        return self._narrowed[value]

    def run(self) -> object:
        ctx, self._narrowed = self._ctx, {}
        given = map_leaves((self._args, tuple(self._kwargs.values())), Batched, self._narrow)
        args, values = map_leaves(given, Batched, lambda x: x.one)
        if self._op == "aten.expand.default" and len(args) > 1 and len(args[1]) > args[0].ndim:
            # PyTorch adds the new dims by a view, which gives those of size 1 other strides.
            ones = (1,) * (len(args[1]) - args[0].ndim)
            viewed = ctx.apply_rule("aten.view.default", (args[0], (*ones, *args[0].sizes)), {})
            args = (viewed, *args[1:])
        count = len(ctx.written)
        result = ctx.resolve(ctx.apply_rule(self._op, args, dict(zip(self._kwargs, values))))
        if not all(type(tensor) in (Dense, Unknown) for tensor in tensors_in(result)):
            raise UnsupportedError("under vmap, it makes a tensor that is not dense")
        for original, operand in self._narrowed.items():
            if operand.one in ctx.written[count:]:
                self._finish_write(original, operand, list(tensors_in(given)))
            if ctx.rebound is operand.one:
                ctx.rebound = original
        placement = Placement(ctx, self._op, (*given[0], *given[1]), self._batches)
        shared = {s for x in tensors_in(given) if type(x) is Dense for s in x.storages}
        return map_leaves(result, (Dense, LongList), lambda x: self._placed(x, placement, shared))

    def _finish_write(self, original: Batched, target: Batched, operands: Sequence[Value]) -> None:
        ctx, physical = self._ctx, target.physical
        strides = physical.form.layouts[0].strides
        apart = [any_of(ne(step, 0), le(b.size, 1)) for b, step in zip(target.batches, strides)]
        if not self._op.startswith(
            ("aten.fill_", "aten.zero_", "aten.masked_fill_", "aten.index_")
        ):
            ctx.require(
                any_of(physical.is_empty, all_of(*apart)),
                "the target's examples share their memory",
            )
        storage = physical.storages[0]
        if any(x is not target and storage in x.dense_parts()[0].storages for x in operands):
            ctx.doubt("under vmap, it writes to a tensor that shares memory with another operand")
        elements = ctx.elements(target.one)
        ctx.store(original.physical, origin([elements], physical.dtype))
        if not elements.depth:
            original.set_elements(elements, ctx.clock)

    def _placed(self, value: object, placement: Placement, shared: set[Storage]) -> object:
        if type(value) is LongList:
            return LongList(
                value.length, lambda i: _joined(self._placed(value.item(i), placement, shared), ())
            )
        if type(value) is not Dense or not self._batches:
            return value
        if self._ctx.storage(value) in shared:
            if all(shared.isdisjoint(x.physical.storages) for x in self._narrowed.values()):
                return value
            raise UnsupportedError("a batched operand shares memory with one that is not")
        for original, operand in self._narrowed.items():
            if value is operand.one:
                return _Parts(original.physical, original.one, frozenset(operand.batches))
        return self._whole(value, placement)

    def _whole(self, one: Dense, placement: Placement) -> _Parts:
        """All examples of a result, in the layout of this path."""
        ctx = self._ctx
        layout, storage = ctx.layout(one), ctx.storage(one)
        viewed = [x for x in self._narrowed.values() if storage in x.physical.storages]
        if not viewed:
            batches, physical = self._batches, placement.of(one)
            physical = physical.viewed(physical.sizes, lambda x: x._replace(open_when=True))
        else:
            batches = viewed[0].batches
            sizes = (*[batch.size for batch in batches], *one.sizes)
            strides = (*self._batch_strides(viewed, one), *layout.strides)
            whole = Layout(strides, layout.offset, layout.capacity, True, lazy=layout.lazy)
            physical = Dense(make_form(one.dtype, one.device, sizes, (whole,), True), (storage,))
        physical.elements = origin([ctx.elements(one)], one.dtype)
        physical.seen = ctx.clock
        holder = one.new(one.sizes)
        holder.elements, holder.seen = ctx.elements(one), ctx.clock
        return _Parts(physical, holder, frozenset(batches))

    def _batch_strides(self, viewed: Sequence[Batched], one: Dense) -> list[Size]:
        options = {x.physical.form.layouts[0].strides[: len(x.batches)] for x in viewed}
        if len(options) > 1:
            raise UnsupportedError("it views one of several batched tensors in the same memory")
        old, new = viewed[0].dtype.itemsize, one.dtype.itemsize
        strides = options.pop()
        for stride in strides:
            self._ctx.require(
                eq(stride * old % new, 0), "the examples must start at whole elements"
            )
        return [stride * old // new for stride in strides]


def _joined(result: object, operands: Sequence[Batched]) -> FakeValue:
    def wrap(value: _Parts) -> Batched:
        same = [operand for operand in operands if operand.physical is value.physical]
        return same[0] if same else Batched(value.physical, tuple(sorted(value.batches)), value.one)

    joined: FakeValue = map_leaves(result, _Parts, wrap)
    return joined


def _for_every_example(
    ctx: Context, run: Callable[[], object], levels: Sequence[Level], empty: Bool
) -> object:
    """Run a call whose requirements need not hold where the batch is `empty`.

    Its operands' elements may be known as functions of the example's number at the `levels`.
    """
    outcome = ctx.attempt(run)
    if outcome is None:
        raise DeadPath
    indices = {str(symbol_name(level.number)) for level in levels}
    effects = for_all(ctx, outcome.effects, True, indices) if indices else outcome.effects
    effects = [
        e._replace(when=all_of(not_(empty), e.when))
        if outcome.alive and isinstance(e, Requirement) and e.kind != "definition"
        else e
        for e in effects
    ]
    ctx.commit([outcome._replace(effects=effects)], lambda _: True)
    if not outcome.alive:
        raise DeadPath
    return outcome.value


def _one_hot(ctx: Context, x: Batched, num_classes: Size) -> FakeValue:
    """Under vmap it is a comparison, which takes any class."""
    ctx.require(x.dtype is INT64, "the classes must be int64, not {}", x.dtype.name)
    ctx.require(ge(num_classes, 1), "there must be a class")
    classes = ctx.call("arange.default", num_classes, device=x.device)
    hits = ctx.call("eq.Tensor", ctx.call("unsqueeze", x, -1), classes)
    result: FakeValue = ctx.call("to.dtype", hits, INT64)
    return result


def call_per_example(
    ctx: Context,
    op: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    levels: Sequence[Level] = (),
    batches: tuple[Batch, ...] | None = None,
) -> FakeValue:
    """New results have the `batches`: by default, all that the operands have."""
    if op.startswith(_BY_TEMPLATE) and len(args) > 1 and type(args[1]) is Batched:
        args = (args[0], args[1].one.new(args[1].sizes), *args[2:])
    tensors = list(tensors_in((args, kwargs)))
    if not all(type(tensor) in (Dense, Batched) for tensor in tensors):
        raise UnsupportedError("it mixes batched tensors with another kind")
    operands = [tensor for tensor in tensors if isinstance(tensor, Batched)]
    if batches is None:
        batches = tuple(sorted({batch for x in operands for batch in batches_of(x)}))
    name = op.split(".")[1]
    if operands:
        refuse(ctx, name, op, args, kwargs)
    if name in ("tril", "triu", "tril_", "triu_") and any(x.ndim < 2 for x in operands):
        raise UnsupportedError("vmap takes the batch for the rows of the matrix")
    along_dim = name.startswith(("index_", "scatter", "gather")) and "put" not in name
    if along_dim and len(args) > 2 and getattr(args[2], "ndim", 1) == 0:
        ctx.doubt(f"vmap gives aten.{name} other sizes than eager does when the index has no dims")
    if name == "one_hot":
        return _one_hot(ctx, *args, **kwargs)
    if name in _NOT_PER_EXAMPLE or op == "aten.repeat_interleave.self_Tensor":
        ctx.doubt(f"vmap does not simply run aten.{name} on each example")
    if name in ("cat", "concat", "concatenate", "hstack"):
        skipped = any_of(*[x.one.is_empty for x in operands if x.ndim == 1])
        ctx.doubt("under vmap, cat drops the batch of an empty vector", skipped)
    if name == "index":
        hollow = any_of(*[x.one.is_empty for x in operands])
        ctx.doubt("under vmap, indexing with empty tensors can misplace the batch", hollow)
    followed = any(type(x.one.elements) is not Elements for x in operands)
    broadcasts = is_pointwise(op) and all(x.ndim for x in operands)
    divides = name in _DIVISIONS and not any(x.dtype.is_float for x in operands)
    empty: Bool = False
    if followed or divides or not (broadcasts or name in _RUN_ON_EMPTY_BATCHES):
        empty = ctx.facts.simplify(any_of(*[eq(batch.size, 0) for batch in batches]))
        ctx.doubt("what vmap does with an empty batch differs by operator", empty)
    run = _Call(ctx, op, args, kwargs, batches).run
    numbered = levels if followed else ()
    if numbered or empty is not False:
        return _joined(_for_every_example(ctx, run, numbered, empty), operands)
    return _joined(ctx.explore(run), operands)
