"""Fake values: what the analysis holds in place of tensors.

A node's value is a `FakeValue`, in which several results are a tuple.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from ...solvers import Bool, Real, Size, all_of, eq, product
from ...solvers.terms.equations import PartialPoint
from ...solvers.terms.expr import cached
from ...solvers.terms.walk import Point
from ..ir.dtypes import DType
from ..ir.graph import Graph
from ..ir.trees import Alternatives, leaves
from .elements import DATA, Elements
from .form_text import Json, dense_dict, dense_spec
from .forms import Form, Layout, Sizes, contiguous_strides, is_empty, make_form

if TYPE_CHECKING:
    from torch import Tensor

next_serial = count().__next__


class Storage:
    """The identity of a buffer, which views share. Its length is in each view's `Layout`."""

    __slots__ = ("origin", "peers", "serial", "writes")

    def __init__(self, origin: str = "") -> None:
        self.origin = origin  # The input that owns it, if any.
        self.serial = next_serial()
        self.writes: tuple[tuple[int, Elements], ...] = ()  # When, and what was written.
        self.peers: tuple[Storage, ...] = ()  # It may be one of these, so writes reach them too.

    def may_be(self, others: Iterable[Storage]) -> Storage:
        """Tie it to these and their peers, where no condition says which of them it is."""
        known = {self, *self.peers}
        for other in dict.fromkeys([x for one in others for x in (one, *one.peers)]):
            if other not in known:
                self.peers, other.peers = (*self.peers, other), (*other.peers, self)
        return self


class Value:
    """A tensor of any kind. Those of a `Kind` are its to handle in calls and merges."""

    __slots__ = ()
    kind: ClassVar[str]  # Its folder under `kinds`. Dense and unknown tensors have none.
    sees_python_calls = False  # If so, its kind gets calls before they are lowered.

    def python_type(self) -> type | None:
        """Its class in a real run, if that is not `torch.Tensor`."""
        return None

    def dense_parts(self) -> Sequence[Dense]:
        """The dense tensors that hold this one's data, for tracking aliases."""
        return ()

    def to_dict(self) -> dict[str, Json]:
        """The JSON form. `repr` gives the text form."""
        raise NotImplementedError

    def at(self, point: Mapping[str, int]) -> Value:
        """The value with some integer symbols replaced by numbers."""
        return self

    # The rest is for kinds that can be a graph's input.

    def completed(self, point: Point) -> PartialPoint:
        """The point, with a value for whatever else an example of this input needs."""
        return dict(point)

    def measure(self, real: Tensor, point: PartialPoint) -> list[tuple[Size, int]] | None:
        """The equations that a real tensor sets for this value's symbols; None if it cannot fit.

        What is not an integer, such as a list of lengths, goes straight into `point`.
        """
        raise NotImplementedError

    def example(self, point: Point) -> Tensor:
        """A real tensor that this value stands for at a point."""
        raise NotImplementedError

    def text_at(self, point: Point) -> str:
        """That tensor in words, for a counterexample."""
        raise NotImplementedError


class Dense(Value):
    """A strided tensor. The Python object stands for the tensor object: `x.add_(1)` returns `x`."""

    __slots__ = ("dtype", "elements", "form", "seen", "sizes", "storages", "twins")

    def __init__(
        self,
        form: Form,
        storages: tuple[Storage, ...],
        elements: Elements | None = None,
        seen: int = 0,
    ) -> None:
        self.form, self.sizes, self.dtype = form, form.sizes, form.dtype
        self.storages = storages  # One for each layout.
        self.elements = (
            elements  # None until the call that makes it returns; see `Context.elements`.
        )
        self.seen = seen  # `elements` accounts for the writes up to this one.
        self.twins: tuple[Dense, ...] = ()  # Objects that this one is, at some sizes.

    @property
    def device(self) -> str:
        return self.form.device

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def numel(self) -> Size:
        return product(self.form.sizes)

    @property
    def is_empty(self) -> Bool:
        return is_empty(self.form.sizes)

    @property
    def has_one_element(self) -> Bool:
        return all_of(*[eq(size, 1) for size in self.form.sizes])

    def new(self, sizes: Sequence[Size], dtype: DType | None = None) -> Dense:
        """A fresh contiguous tensor on the same device, by default of the same dtype."""
        return new_dense(sizes, dtype or self.form.dtype, self.form.device)

    def viewed(
        self,
        sizes: Sequence[Size],
        relayout: Callable[[Layout], Layout],
        dtype: DType | None = None,
    ) -> Dense:
        """A view of the same storage, with each possible layout mapped."""
        form = self.form
        layouts = tuple(map(relayout, form.layouts))
        new = make_form(dtype or form.dtype, form.device, tuple(sizes), layouts, form.settled)
        return Dense(new, self.storages)

    def dense_parts(self) -> Sequence[Dense]:
        return (self,)

    def to_dict(self) -> dict[str, Json]:
        return dense_dict(self.form, self.elements)

    def __repr__(self) -> str:
        return dense_spec(self.form, self.elements)


class Unknown(Value):
    """The result of an operator about which nothing is known, not even its rank."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Json]:
        return {"unknown": True}

    def __repr__(self) -> str:
        return "?"


class Cases(Alternatives["FakeValue"]):
    """Values that could not merge, as ranks or lengths differ. Exactly one condition holds."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "; ".join(f"{value} when {when}" for when, value in self.options)


class LongList:
    """A list whose length is symbolic. `operator.getitem` makes its items on demand."""

    __slots__ = ("item", "length")

    def __init__(self, length: Size, item: Callable[[Size], FakeValue]) -> None:
        self.length, self.item = length, item

    def __repr__(self) -> str:
        return f"a list of {self.length} tensors"


Holder: TypeAlias = Value | LongList
Scalar: TypeAlias = Size | Bool | Real | float | complex
FakeValue: TypeAlias = (
    "Value | Cases | LongList | Scalar | str | DType | tuple[FakeValue, ...] | None"
)
Argument: TypeAlias = "FakeValue | Graph | slice | tuple[Argument, ...] | Mapping[str, Argument]"


@cached
def _gapless_form(
    sizes: Sizes, dtype: DType, device: str, strides: Sizes | None, open_when: Bool
) -> Form:
    strides = contiguous_strides(sizes) if strides is None else strides
    layout = Layout(strides, 0, product(sizes) * dtype.itemsize, open_when)
    return make_form(dtype, device, sizes, (layout,), True)


def new_dense(
    sizes: Sequence[Size],
    dtype: DType,
    device: str,
    strides: Sizes | None = None,
    open_when: Bool = False,
) -> Dense:
    """A tensor in a fresh storage that it fills without gaps; contiguous by default."""
    return Dense(_gapless_form(tuple(sizes), dtype, str(device), strides, open_when), (Storage(),))


def placed_dense(
    sizes: Sequence[Size], dtype: DType, device: str, layout: Layout, storage: Storage | None = None
) -> Dense:
    """A tensor with any layout, in a given storage or a fresh one."""
    form = make_form(dtype, str(device), tuple(sizes), (layout,), True)
    return Dense(form, (storage or Storage(),))


def as_data(tensor: Dense) -> Dense:
    """Mark a new tensor's elements as coming from inputs, weights or randomness."""
    tensor.elements = DATA
    return tensor


def tensors_in(value: object) -> Iterator[Value]:
    """The tensors in arguments or results, however they are packed."""
    return iter(leaves(value, Value))


def storages_in(value: object) -> list[Storage]:
    """Those that its tensors may lie in. A list of symbolic length has none of its own."""
    parts = [part for tensor in tensors_in(value) for part in tensor.dense_parts()]
    return [storage for part in parts for storage in part.storages]


def holders_in(value: object) -> list[Holder]:
    """The tensors, and the lists of symbolic length that stand for tensors."""
    return leaves(value, (Value, LongList))
