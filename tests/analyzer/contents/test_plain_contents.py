"""A length limit is a guard, even where some contents would get past it."""

import inspect

import pytest
import torch
from torch import nn
from torch.nn.functional import embedding

import shapeproof
from shapeproof.solvers import holds
from support.oracle import guard_texts

TABLE = torch.zeros(16, 2)


def steps(x):
    return torch.arange(x.shape[-1])


def past_padding(ids):
    real = ids.ne(1).int()
    return (real.cumsum(1).type_as(real) * real).long() + 1


def written_positions(mask):
    positions = mask.long().cumsum(-1) - 1
    positions.masked_fill_(mask == 0, 1)
    return positions


def padded_if_need_be(ids):
    if ids.shape[1] % 8:
        ids = nn.functional.pad(ids, (0, -ids.shape[1] % 8), value=1)
    return past_padding(ids)


def runs(function, *args):
    try:
        function(*args)
    except (RuntimeError, IndexError):
        return False
    return True


def assert_limit(analysis, longest, runs_at):
    assert analysis.exact
    assert analysis.verdict == ("proved" if longest is None else "refuted")
    for s in range(1, 40):
        accepted = all(holds(guard.condition, {"b": 2, "s": s}) for guard in analysis.guards)
        assert accepted == runs_at(s) == (longest is None or s <= longest), s


# The index, the input's dtype, an ordinary element of it, and the greatest length that runs.
COUNTED = {
    "ids": (past_padding, "int64", 5, 14),
    "ids padded with 0": (lambda ids: ids.bool().cumsum(1), "int64", 5, 15),
    "ids above the special ones": (lambda ids: (ids > 2).cumsum(1), "int64", 5, 15),
    "ids not equal": (lambda ids: (~(ids == 0) & (ids != 2)).cumsum(1), "int64", 5, 15),
    "ids kept by where": (lambda ids: torch.where(ids != 0, steps(ids), 0), "int64", 5, 16),
    "ids unlike a tensor": (lambda ids: (ids != torch.zeros_like(ids)).cumsum(1), "int64", 5, 15),
    "ids not listed": (lambda ids: (~torch.isin(ids, torch.arange(2))).cumsum(1), "int64", 5, 15),
    "places of a mask": (lambda mask: mask.nonzero()[:, 1], "int64", 1, 16),
    "places under a mask": (lambda mask: steps(mask).expand_as(mask)[mask], "bool", 1, 16),
    "places selected": (lambda mask: steps(mask).masked_select(mask[0]), "bool", 1, 16),
    "separators": (lambda ids: (ids == 3).cumsum(1), "int64", 5, None),
    "the ids themselves": (lambda ids: ids, "int64", 5, None),
    "mask": (lambda mask: mask.cumsum(1) * mask + 1, "int64", 1, 14),
    "mask with any name": (lambda x: x.cumsum(1) * x - 1, "int64", 1, 16),
    "mask compared": (lambda mask: (mask == 1).cumsum(1), "int64", 1, 15),
    "mask written": (written_positions, "int64", 1, 16),
    "mask of bools": (lambda keep: keep.cumsum(1), "bool", 1, 15),
    "mask of floats": (lambda mask: mask.cumsum(1).long(), "float32", 1, 15),
    "mask of padding": (lambda padding: (~padding).cumsum(1), "bool", 0, 15),
    "mask summed": (lambda mask: mask.sum(1), "int64", 1, 15),
    "mask counted down": (lambda mask: 12 - mask.cumsum(1), "int64", 1, 12),
    "mask clamped": (lambda mask: mask.cumsum(1).clamp(0, 15), "int64", 1, None),
    "mask as a number": (lambda mask: torch.arange(mask[0].sum().item()), "int64", 1, 16),
    "mask that selects": (lambda mask: steps(steps(mask)[mask[0]]), "bool", 1, 16),
    "ids padded under an if": (padded_if_need_be, "int64", 5, 14),
    "features": (lambda x: (x != 0).cumsum(1), "float32", 0.3, 15),
    "features in rows": (lambda x: x.ne(-1.0)[..., None].any(-1).sum(1), "float32", 0.3, 15),
    "mask inverted": (lambda mask: (1 - mask).cumsum(1), "int64", 0, 15),
    "mask of bools inverted": (lambda mask: (~mask).cumsum(1) - 1, "bool", 0, 16),
    "padding skipped": (lambda mask: steps(mask) - (1 - mask).cumsum(1), "int64", 1, 16),
    "padding counted": (lambda mask: (1 - mask).sum(1), "int64", 1, None),
    "place of the greatest count": (lambda mask: mask.cumsum(1).argmax(1), "int64", 1, 16),
    "place of the least count": (lambda mask: mask.cumsum(1).argmin(1), "int64", 1, None),
    "offsets": (lambda start: start[:, :1] + steps(start) + 2, "int64", 0, 14),
}


@pytest.mark.parametrize("name", COUNTED)
def test_plain_contents_set_a_limit(name):
    index, dtype, element, longest = COUNTED[name]
    label = index.__code__.co_varnames[0]

    def look_up(x):
        return embedding(index(x), TABLE)

    look_up.__signature__ = inspect.signature(index)
    analysis = shapeproof.analyze(look_up, {label: f"{dtype}[b, s]"})
    plain = getattr(torch, dtype)
    assert_limit(analysis, longest, lambda s: runs(look_up, torch.full((2, s), element).to(plain)))


@pytest.mark.parametrize(
    ("index", "longest"),
    [
        (lambda x, lengths: (steps(x) < lengths[:, None]).cumsum(1), 15),
        (lambda x, lengths: steps(x).masked_fill(steps(x) >= lengths[:, None], 0), 16),
    ],
)
def test_lengths_are_plain_when_no_row_is_padded(index, longest):
    def look_up(x, lengths):
        return embedding(index(x, lengths), TABLE)

    analysis = shapeproof.analyze(look_up, {"x": "[b, s]", "lengths": "int64[b]"}, replay=True)
    assert_limit(analysis, longest, lambda s: runs(look_up, torch.ones(2, s), torch.full((2,), s)))
    assert analysis.findings[0].replay == "confirmed"


UNREAD = {
    "features that were summed": lambda x, mask: (x[..., None].abs().sum(-1) > 0).cumsum(1),
    "an operator without a recipe": lambda x, mask: mask.cumprod(1).cumsum(1),
    "such an operator afterwards": lambda x, mask: torch.lcm(mask.cumsum(1), mask),
    "after vmap": lambda x, mask: torch.vmap(lambda row: row.cumsum(0))(mask),
    "after vmap, of flags": lambda x, mask: torch.vmap(lambda row: (row != 0).sum())(mask),
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_count_that_cannot_be_read_is_never_proved(name):
    def look_up(x, mask):
        return embedding(UNREAD[name](x, mask), TABLE)

    assert not runs(look_up, torch.ones(2, 16), torch.ones(2, 16, dtype=torch.long))
    analysis = shapeproof.analyze(look_up, {"x": "[b, s]", "mask": "int64[b, s]"})
    assert analysis.verdict == "unknown"
    assert "count contents" in analysis.doubts[0].reason


def test_a_count_that_cannot_be_read_is_proved_where_it_must_fit():
    def look_up(x):
        return torch.vmap(lambda row: embedding((row.sin() > 0).cumsum(0), TABLE))(x)

    assert shapeproof.analyze(look_up, {"x": "[b, s]"}).verdict == "unknown"
    assert shapeproof.analyze(look_up, {"x": "[b, s]"}, ["s <= 15"]).verdict == "proved"


@pytest.mark.parametrize(
    "index",
    [
        lambda x, ids: (x.sin() > 0).sum(-1) + (x.sum(-1) * 3).long(),
        lambda x, ids: ids.gather(1, (x.sin() > 0).any(-1).sum(1, keepdim=True) - 1),
        lambda x, ids: x.sin().long()[(x.sin() > 0).all(-1).cumsum(1) < 3],
    ],
)
def test_indices_that_do_not_grow_with_a_count_stay_a_data_condition(index):
    specs = {"x": "[b, s, 4]", "ids": "int64[b, s]"}
    analysis = shapeproof.analyze(lambda x, ids: embedding(index(x, ids), TABLE), specs)
    assert analysis.verdict == "proved"
    assert analysis.data_conditions


# No contents run past these lengths.
SPREAD = {
    "offset": (lambda x, start: start + steps(x), 16),
    "offset with a stride": (lambda x, start: 3 * (steps(x) - start), 6),
    "offset from floats": (lambda x, start: x[:1].long() + steps(x), 16),
    "permuted": (lambda x, start: steps(x)[x.argsort()], 16),
    "permuted twice": (lambda x, start: steps(x)[x.argsort()][x.argsort()], 16),
    "permuted and shifted": (lambda x, start: steps(x).gather(0, x.sort()[1]) + 2, 14),
    "shuffled squares": (lambda x, start: (steps(x) ** 2)[torch.randperm(x.shape[0])], 4),
    "order in a longer list": (lambda x, start: torch.arange(99)[x.argsort()], 16),
    "order in a merged tensor": (lambda x, start: x.argsort() if len(x) > 1 else start[None], 16),
    "order after an offset": (lambda x, start: x.argsort() + start, 16),
}


@pytest.mark.parametrize("name", SPREAD)
def test_indices_that_lie_apart_need_room(name):
    index, longest = SPREAD[name]

    def look_up(x, start):
        return embedding(index(x, start), TABLE)

    analysis = shapeproof.analyze(look_up, {"x": "[s]", "start": "int64[]"})
    assert_limit(analysis, longest, lambda s: runs(look_up, torch.rand(s), torch.tensor(0)))


class Stored(nn.Module):
    def __init__(self, stored, use):
        super().__init__()
        self.register_buffer("stored", stored.clone())
        self.register_buffer("slots", torch.zeros(16))
        self.use = use

    def forward(self, x):
        return self.use(self, x)


def append(m, x):
    places = steps(x) + m.stored
    m.stored.add_(x.shape[0])
    return m.slots.index_copy_(0, places, x).sum()


def prefix(m, x):
    return m.slots[m.stored[: x.shape[0]].long()]


STORED = {
    "a cursor": (torch.tensor(0), append, 16),
    "a cursor that has moved": (torch.tensor(10), append, 6),
    "float positions": (torch.arange(64.0), prefix, 16),
    "float halves": (torch.arange(64.0) / 2, prefix, 32),
    "float tenths": (torch.arange(64.0) * 0.7, prefix, 23),
    "floats in range": (torch.arange(64.0) % 16, prefix, None),
    "a float offset": (torch.tensor(3.0), lambda m, x: m.slots[(steps(x) + m.stored).long()], 13),
}


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("name", STORED)
def test_buffers_count_as_they_stand(name, saved, tmp_path):
    stored, use, longest = STORED[name]
    target = Stored(stored, use)
    if saved:
        dynamic = ({0: torch.export.Dim.AUTO},)
        program = torch.export.export(target, (torch.ones(3),), dynamic_shapes=dynamic)
        torch.export.save(program, target := tmp_path / "model.pt2")
    analysis = shapeproof.analyze(target, {"x": "[s]"}, ["s <= 60"])
    assert_limit(analysis, longest, lambda s: runs(Stored(stored, use), torch.ones(s)))


def positions(ids):
    return embedding(past_padding(ids), TABLE)


@pytest.mark.parametrize(
    ("spec", "assume", "verdict"),
    [
        ("int64[b, s]", ["s <= 14"], "proved"),
        ("int64[b, s]", ["s >= 15"], "refuted"),
        ("int64[b, s]", ["s == 20"], "refuted"),
        ("int64[1, 14]", [], "proved"),
        ("int64[1, 15]", [], "refuted"),
        ("int64[b, s]@values(1, 1)", [], "proved"),
        ("int64[b, s]@values(0, 9)", [], "refuted"),
    ],
)
def test_the_limit_holds_however_the_inputs_are_declared(spec, assume, verdict):
    assert shapeproof.analyze(positions, {"ids": spec}, assume).verdict == verdict


def test_the_note_says_which_contents_fail_and_replay_uses_them():
    def counted(mask):
        return embedding(mask.cumsum(1), TABLE)

    (finding,) = shapeproof.analyze(counted, {"mask": "int64[1, s]"}, replay=True).findings
    assert (finding.counterexample, finding.replay) == ({"s": 16}, "confirmed")
    assert "all of mask is 1; other contents, such as padding, may go further" in finding.notes[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, mask: x[mask.cumsum(0) - 1],
        lambda x, mask: torch.zeros(mask.shape).masked_scatter(mask, x),
        lambda x, mask: torch.zeros(mask.shape)[mask] + x,
    ],
)
def test_a_mask_that_must_suit_another_input_stays_a_data_condition(function):
    analysis = shapeproof.analyze(function, {"x": "[n]", "mask": "bool[s]"})
    assert analysis.data_conditions
    assert all(holds(guard.condition, {"n": 2, "s": 9}) for guard in analysis.guards)


def test_an_offset_that_is_subtracted_from_is_not_taken_for_zero():
    analysis = shapeproof.analyze(
        lambda x, end: embedding(end - steps(x), TABLE), {"x": "[s]", "end": "int64[]"}
    )
    assert guard_texts(analysis) == ["s <= 16"]


def test_a_prompt_must_have_room_for_its_images():
    def merged(ids, images):
        torch._check_tensor_all((ids == 99).sum() == 4 * images.shape[0])
        return ids.float().masked_scatter(ids == 99, images)

    analysis = shapeproof.analyze(merged, {"ids": "int64[s]", "images": "[n, 4]"})
    for s, n in [(3, 1), (4, 1), (7, 2), (8, 2)]:
        assert all(holds(g.condition, {"s": s, "n": n}) for g in analysis.guards) == (s >= 4 * n)
    assert "((ids == 99).sum() == 4*n)" in analysis.data_conditions[0].condition


def shifted(x, start):
    return embedding(steps(x) + start, TABLE)


def test_every_declared_value_must_run():
    analysis = shapeproof.analyze(
        shifted, {"x": "[s]", "start": "int64[]@values(1, 4)"}, replay=True
    )
    assert (guard_texts(analysis), analysis.data_conditions) == (["s <= 12"], [])
    assert analysis.findings[0].replay == "confirmed"
    assert analysis.to_dict()["inputs"][1]["values"] == [1, 4]
    accepted = [analysis.accepts(torch.ones(3), torch.tensor(start)) for start in (0, 1, 4, 5)]
    assert accepted == [False, True, True, False]


@pytest.mark.parametrize(("last", "verdict"), [(15, "proved"), (16, "refuted")])
def test_declared_labels_must_be_classes(last, verdict):
    def loss(scores, labels):
        return nn.functional.cross_entropy(scores, labels)

    specs = {"scores": "[b, 16]", "labels": f"int64[b]@values(-100, {last})"}
    assert shapeproof.analyze(loss, specs).verdict == verdict


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("int64[]@values(4, 1)", "no element lies"),
        ("int64[]@values(1)", "two whole numbers"),
        ("int64[]@values(0, n)", "two whole numbers"),
        ("int64[]@values(0, 1)@values(0, 1)", "repeated"),
        ("[]@values(0, 1)", "for integers"),
        ("uint8[]@values(0, 256)", "from 0 to 255"),
    ],
)
def test_bad_values_are_refused(spec, words):
    with pytest.raises(shapeproof.Error, match=words):
        shapeproof.analyze(shifted, {"x": "[s]", "start": spec})
