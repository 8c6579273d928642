"""The checks that an operator makes of the tensor that it writes, by its `write_traits`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....solvers import any_of
from ...core.context import Context
from ...core.values import Dense
from ...ir.dtypes import Category
from ...torch_private.out_overloads import is_generated
from ..pointwise.kernels import is_pointwise
from ..shared.operands import require_castable
from ..shared.overlap import (
    is_expanded,
    require_no_overlap,
    require_no_partial_overlap,
    require_not_expanded,
    spans_meet,
    warn_of_any_shared_element,
    warn_of_shared_elements,
)
from ..shared.write_traits import (
    BLIND,
    IRREGULAR_OUT,
    JOINS,
    KEEPS_DTYPE,
    REFUSES_EXPANDED,
    REFUSES_OVERLAP,
    SCATTERS,
    TAKES_DTYPE,
    UNCHECKED,
)


def _require_apart(ctx: Context, target: Dense, operand: Dense) -> None:
    """For an operand that may be an index. Eager misses an overlap where either has gaps."""
    require_no_overlap(ctx, target, operand)
    if operand.dtype.is_integer:
        ctx.doubt("it may overwrite its own indices as it goes", spans_meet(ctx, target, operand))


class Writer(NamedTuple):
    """An in-place or `out=` operator, and the functional one that it goes with."""

    op: str
    functional: str
    in_place: bool

    @property
    def name(self) -> str:
        return self.functional.split(".")[1]

    @property
    def copies(self) -> bool:
        return not self.in_place and is_generated(self.op) and is_pointwise(self.functional)

    @property
    def is_irregular(self) -> bool:
        return self.op in IRREGULAR_OUT

    @property
    def takes_dtype(self) -> bool:
        return self.functional in TAKES_DTYPE

    @property
    def is_pointwise(self) -> bool:
        """One pointwise kernel reads the operands and writes the target."""
        return is_pointwise(self.functional) and not self.copies

    def check_dtype(self, ctx: Context, result: Dense, target: Dense) -> None:
        made, wanted = result.dtype, target.dtype
        if made is wanted:
            return
        if self.name in ("abs", "absolute") and not self.in_place and wanted.kind >= made.kind:
            ctx.doubt("its target has another dtype, which only suits a complex operand")
        elif self.copies or self.functional in KEEPS_DTYPE:
            ctx.fail("the result is {}, and the target is {}", made.name, wanted.name)
        elif self.is_pointwise or self.functional in JOINS:
            require_castable(ctx, made, wanted)
        else:
            ctx.doubt(f"whether {self.op} writes a {made} result to a {wanted} tensor is not known")

    def check_overlap(self, ctx: Context, target: Dense, operands: Sequence[Dense]) -> None:
        """State what it requires of a target that it writes while it reads the operands."""
        if target.device == "meta":
            return
        op = self.functional
        shared = [operand for operand in operands if ctx.same_storage(target, operand)]
        if self.copies:
            require_not_expanded(ctx, target)
        elif self.name == "masked_fill":
            for mask in shared[:1] if operands[0] in shared else ():
                require_no_partial_overlap(ctx, target, mask)
        elif self.name == "index_fill" and self.in_place and operands[0] in shared:
            _require_apart(ctx, target, operands[0])  # It reads its value before it writes.
        elif self.is_pointwise:
            self._check_pointwise(ctx, target, shared)
        elif op in JOINS or op in SCATTERS or op in REFUSES_OVERLAP:
            if op in REFUSES_EXPANDED or op not in REFUSES_OVERLAP:
                require_not_expanded(ctx, target)
            for operand in shared:
                if op in SCATTERS and not self.in_place and operand is operands[0]:
                    require_no_partial_overlap(ctx, target, operand)
                else:
                    (require_no_overlap if op in JOINS else _require_apart)(ctx, target, operand)
        elif op in UNCHECKED or op in REFUSES_EXPANDED or op in BLIND:
            if op in REFUSES_EXPANDED:
                require_not_expanded(ctx, target)
            elif op in BLIND:
                ctx.doubt(f"{self.op} writes to an expanded tensor", is_expanded(ctx, target))
            for operand in shared:
                warn_of_any_shared_element(ctx, target, operand)
        else:
            unsure = any_of(is_expanded(ctx, target), *[spans_meet(ctx, target, x) for x in shared])
            ctx.doubt(f"whether {self.op} takes a target that overlaps is not known", unsure)

    def _check_pointwise(self, ctx: Context, target: Dense, shared: Sequence[Dense]) -> None:
        if self.name == "nan_to_num" and target.dtype.kind < Category.FLOAT and self.in_place:
            return  # It has nothing to replace.
        if self.name not in ("threshold", "threshold_backward"):
            require_not_expanded(ctx, target)
            for operand in shared:
                require_no_partial_overlap(ctx, target, operand)
        for operand in dict.fromkeys([target, *shared] if self.in_place else shared):
            warn_of_shared_elements(ctx, target, operand)
