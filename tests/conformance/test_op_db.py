"""A seeded slice of `tests/sweeps/conformance.py`."""

import random

import pytest

from shapeproof.analyzer.registry import rule
from support.opdb.judging import judge
from support.opdb.recording import entry_names, record
from support.opdb.tally import Tally


def sliced(seed, entries, variants, sizes="static", share=0.5):
    chance, tally = random.Random(seed), Tally(sizes)
    for name in chance.sample(entry_names(), entries):
        for variant in variants:
            for sample in record(name, variant):
                if chance.random() < share:
                    tally.add(variant, sample)
    return tally


def test_samples_are_answered_as_eager_does():
    tally = sliced(0, 70, ("plain", "noncontiguous"))
    assert tally.differing == []
    assert tally.samples["plain"].total() > 400
    assert tally.share("plain", "own") >= 0.85
    assert tally.share("plain", "own", "fallback") >= 0.95


@pytest.mark.parametrize("sizes", ["shared", "distinct"])
def test_symbolic_sizes_and_other_layouts(sizes):
    assert sliced(sizes, 25, ("reversed", "inplace"), sizes, share=0.3).differing == []


def test_error_inputs_are_refused():
    tally = sliced(0, len(entry_names()), ("errors",), share=1)
    assert tally.errors["refused"] > 300
    assert tally.refused_share >= 0.9


@pytest.mark.parametrize(
    "wrong",
    [
        lambda ctx, x: x.new((1, *x.sizes)),
        lambda ctx, x: x.new(x.sizes),
        lambda ctx, x: ctx.call("clone", ctx.call("permute", x, (1, 0))),
        lambda ctx, x: ctx.fail("never"),
    ],
    ids=["rank", "sizes", "aliasing", "refusal"],
)
def test_the_judge_notices_a_wrong_rule(wrong):
    (call,) = next(s.calls for s in record("t", "plain") if len(s.calls[0].args[0].sizes) == 2)
    assert judge.__wrapped__(call).status == "own"
    rule.put("aten.t.default", wrong)
    assert judge.__wrapped__(call).status == "differs"
