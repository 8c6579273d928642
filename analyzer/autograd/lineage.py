"""Of which tensor autograd takes each view to be a view.

Shared storage does not tell that: a detached alias shares it too, and starts a lineage of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...solvers import Bool
from ..core.steps import Step
from ..core.values import Holder, LongList, holders_in
from .conditions import UNSURE, both, either
from .flow import Flow, link_holds, places, reads_data

SEVERAL_VIEWS = ("aten.split", "aten.split_with_sizes", "aten.chunk", "aten.unbind")
# Their results share memory with the operand, and autograd does not know them for its views.
UNTIED = ("aten.detach", "aten.data", "aten.unsafe_", "aten._unsafe_")


class Origin(NamedTuple):
    base: Holder
    when: Bool = True
    is_view: bool = False  # If not, it is the base itself under another name.
    split_at: int | None = None  # The step on the way that made several views at once,
    untracked_at: int | None = None  # and that which made one without gradients.


def only_passes_on(step: Step) -> bool:
    takes_item = step.op == "operator.getitem" and isinstance(step.args[0], LongList)
    return step.is_link or takes_item


def _inherited(step: Step, source: Holder, result: Holder) -> Bool:
    """Where the result of a step is its operand again, or a view of that."""
    if step.is_link:
        return link_holds(step)
    if only_passes_on(step):
        return True
    if isinstance(result, LongList):
        return step.name in SEVERAL_VIEWS or (step.name == "aten.tensor_split" and UNSURE)
    shared = dict(places(source))
    return either(when for storage, when in places(result) if storage in shared)


class Lineage:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._origins: dict[Holder, dict[Origin, Bool]] = {}
        for position, step in enumerate(flow.steps):
            if step.op.startswith(UNTIED) or reads_data(step):
                continue
            for result in set(holders_in(step.result)) - {*step.operands}:
                for origin in list(self._handed_on(position, step, result)):
                    known, key = self._origins.setdefault(result, {}), origin._replace(when=True)
                    known[key] = either((known.get(key, False), origin.when))

    def _handed_on(self, position: int, step: Step, result: Holder) -> Iterator[Origin]:
        views = not only_passes_on(step) and not step.name.endswith("_")
        for source in step.operands:
            there = _inherited(step, source, result)
            for origin in self.of(source) if there is not False else ():
                if views and not self._flow.is_recorded(step):
                    origin = origin._replace(untracked_at=position)
                elif step.name in SEVERAL_VIEWS:
                    origin = origin._replace(split_at=position)
                yield origin._replace(
                    when=both(origin.when, there), is_view=origin.is_view or views
                )

    def of(self, value: Holder) -> Sequence[Origin]:
        """It is its own base too, which matters where it is no view."""
        found = self._origins.get(value, {})
        return [Origin(value), *[origin._replace(when=when) for origin, when in found.items()]]
