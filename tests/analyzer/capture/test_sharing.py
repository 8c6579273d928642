"""Tensors that are one object, or share memory, on one side of a branch or after a copy."""

import copy
import weakref

import numpy as np
import pytest
import torch

import shapeproof
from support.live import assert_exact


def zeros():
    return torch.zeros(3, dtype=torch.long)


def picks(rows):
    return torch.ones(4)[rows]


def shares_on_one_side(x):
    if len(x) > 3:
        first = zeros()
        second = first[:]
    else:
        first, second = zeros(), zeros()
    second.add_(100)
    return picks(first)


def shares_on_the_other_side(x):
    if len(x) > 3:
        first, second = zeros(), zeros()
    else:
        first = zeros()
        second = first[:]
    first.add_(100)
    second.sub_(100)
    return picks(first)


def reshapes_what_one_side_names_twice(x):
    if len(x) > 3:
        first = second = zeros()
    else:
        first, second = zeros(), zeros()
    second.unsqueeze_(0)
    return first[2]


def marks_what_may_be_its_operand(x):
    rows = torch.zeros(2, len(x) // 4 + 1).t()
    rows.contiguous().row = 0
    return picks(getattr(rows, "row", 9))


def asks_for_a_gradient_under_another_name(x):
    first = torch.zeros(3)
    second = first if len(x) > 3 else torch.zeros(3)
    second.requires_grad_()
    return picks(9 * first.requires_grad)


def changes_a_side_s_need(wanted):
    def function(x):
        first, other = (torch.zeros(3, requires_grad=not wanted) for _ in range(2))
        second = first if len(x) > 3 else other
        first.requires_grad_(wanted)
        return picks(9 * (second.requires_grad == wanted))

    return function


def copies_views_together(x):
    rows = zeros()
    first, second = copy.deepcopy([rows, rows[:]])
    first.add_(len(x))
    return picks(second)


def writes_under_a_legacy_tensor(x):
    array = np.zeros(3, dtype=np.int64)
    rows = torch.LongTensor(array)
    array[0] = 9
    return picks(rows)


@pytest.mark.parametrize(
    "function",
    [
        shares_on_one_side,
        shares_on_the_other_side,
        reshapes_what_one_side_names_twice,
        marks_what_may_be_its_operand,
        asks_for_a_gradient_under_another_name,
        changes_a_side_s_need(True),
        changes_a_side_s_need(False),
        copies_views_together,
        writes_under_a_legacy_tensor,
    ],
)
def test_what_is_not_followed_is_unknown(function):
    with pytest.raises(IndexError):
        function(torch.ones(5))
    assert shapeproof.analyze(function, {"x": "[n]"}).verdict == "unknown"


def after_a_branch(use):
    def function(x):
        first = torch.zeros(3)
        return use(first, first if len(x) > 3 else torch.zeros(3))

    return function


def marks(first, second):
    second.row = 9
    return picks(getattr(first, "row", 0))


def reads_a_mark(first, second):
    first.row = 9
    return picks(getattr(second, "row", 0))


def replaces_data(first, second):
    second.data = torch.zeros(1)
    return first[2]


def is_a_member(first, second):
    return picks(9 * (second in {first: 1}))


def looks_up(first, second):
    return picks({first: 9}.get(second, 0))


@pytest.mark.parametrize("use", [marks, reads_a_mark, replaces_data, looks_up, is_a_member])
def test_a_merged_tensor_is_the_object_of_its_side(use):
    assert_exact(after_a_branch(use))


def copies_shallowly(x):
    rows = zeros()
    copy.copy(rows).add_(len(x))
    return picks(rows)


def copies_one_tensor_twice(x):
    first, second = copy.deepcopy([zeros()] * 2)
    first.add_(len(x))
    return picks(second)


def copies_gaps(x):
    return copy.deepcopy(x[::2]).view(-1)


def copies_what_is_no_leaf(x):
    weight = torch.ones(2, requires_grad=True)
    return copy.deepcopy(weight * 2 if len(x) > 3 else weight)


@pytest.mark.parametrize(
    "function", [copies_shallowly, copies_one_tensor_twice, copies_gaps, copies_what_is_no_leaf]
)
def test_copies(function):
    assert_exact(function)


def test_a_weak_reference_outlives_a_join():
    class Settings:
        row = 2

    def function(x):
        settings = Settings()
        found = weakref.ref(settings)
        if len(x) > 5:
            x = x[:2]
        return x[found().row]

    assert_exact(function)
