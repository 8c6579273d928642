"""What a loop over a size shares with the code round it: memory, objects, and its turn to run."""

import re

import pytest
import torch

import shapeproof
from support.live import assert_exact, doubts_of


def zeros():
    return torch.zeros(3, dtype=torch.long)


def writes_after_no_turn(x):
    rows = carried = zeros()
    for _ in range(len(x) - 1):
        carried = carried + 1
    carried.add_(100)
    return torch.ones(5)[rows]


def writes_to_what_a_late_turn_picks(x):
    rows, carried = zeros(), zeros()
    for turn in range(len(x)):
        carried = rows if turn > 8 else carried + 1
    carried.add_(100)
    return torch.ones(5)[rows]


def writes_in_the_next_turn(x):
    rows, carried = zeros(), zeros()
    for _ in range(len(x) - 8):
        carried.add_(100)
        carried = rows
    return torch.ones(5)[rows]


def writes_to_a_collected_view(x):
    rows = zeros()
    views = [rows[:2] for _ in range(len(x) - 9)]
    for view in views:
        view.add_(100)
    return torch.ones(5)[rows]


def compares_a_carried_tensor(x):
    carried = x
    for turn in range(len(x)):
        carried = carried + 1 if turn < 9 else x
    return torch.ones(5)[7] if carried is x else carried


def changes_what_a_generator_reads(x):
    count = [0]
    for seen in (count[0] for _ in range(len(x))):
        count[0] += 1
        torch.ones(9)[seen]
    return x


def reads_what_a_generator_changes(x):
    left = [len(x)]

    def counting_down():
        for turn in range(len(x)):
            left[0] -= 1
            yield turn

    for _ in counting_down():
        torch.ones(9)[left[0]]
    return x


def changes_a_class_under_a_generator(x):
    class Counter:
        count = 0

    def seen():
        return Counter.count

    for count in (seen() for _ in range(len(x))):
        Counter.count += 1
        torch.ones(9)[count]
    return x


def runs_in_a_generator_s_mode(x):
    def without_gradients():
        with torch.no_grad():
            yield from range(len(x))

    weight = torch.ones(2, requires_grad=True)
    for turn in without_gradients():
        if turn > 8 and not (weight * 2).requires_grad:
            weight[2]
    return x


@pytest.mark.parametrize(
    ("function", "crashing"),
    [
        (writes_after_no_turn, 1),
        (writes_to_what_a_late_turn_picks, 10),
        (writes_in_the_next_turn, 10),
        (writes_to_a_collected_view, 10),
        (compares_a_carried_tensor, 10),
        (changes_what_a_generator_reads, 10),
        (reads_what_a_generator_changes, 10),
        (changes_a_class_under_a_generator, 10),
        (runs_in_a_generator_s_mode, 10),
    ],
)
def test_a_crash_is_not_proved_away(function, crashing):
    with pytest.raises(IndexError):
        function(torch.ones(crashing))
    assert shapeproof.analyze(function, {"x": "[n]"}).verdict != "proved"


def test_a_tensor_that_every_turn_renews_shares_nothing():
    def function(x):
        rows = carried = zeros()
        for _ in range(len(x)):
            carried = carried + 1
        carried.add_(100)
        return x[rows + 2]

    assert_exact(function)


def doubled_rows(x):
    for turn in range(len(x)):
        yield x[turn] * 2


def test_a_generator_is_exact_beside_changes_that_it_cannot_see():
    def function(x):
        total, count = torch.zeros(2), 0
        for row in doubled_rows(x):
            total.add_(row)
            count += 1
        return total[count - 2]

    assert_exact(function)


def test_no_program_runs_a_generator_ahead_of_the_writes_that_it_reads():
    def function(x):
        for row in doubled_rows(x := x.clone()):
            x.add_(row)
        return x

    with pytest.raises(shapeproof.Error, match="generator that loops over a size"):
        shapeproof.export(function, inputs={"x": "[n]"})


def test_a_callback_of_c_code_is_not_blamed_for_meeting_a_stand_in():
    def function(x):
        return re.sub("a", lambda found: str(x.shape), "a") and x

    assert "symbolic" in doubts_of(function)[0][0]
