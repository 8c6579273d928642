"""A slice of tests/sweeps/fuzz_dense.py."""

import pytest
import torch

import shapeproof
from support.dense_steps import STEPS
from support.fuzzing import judge_safely, reproducer
from support.random_graphs import random_program


def test_random_graphs_agree_with_real_runs():
    seeds, inexact, runs = range(200), 0, 0
    for seed in seeds:
        program = random_program(seed, STEPS)
        outcome = judge_safely(program, seed)
        assert not outcome.problem, reproducer(program, seed)
        inexact += bool(outcome.doubts)
        runs += outcome.runs
    # Giving up, or building graphs that never run, must not pass for agreement.
    assert inexact <= 2
    assert runs >= 1439


def test_overlapping_writes_end_what_is_known_of_the_elements():
    def function(x):
        index = torch.arange(x.shape[0])
        index.unfold(0, 3, 2).add_(5)  # Every second element is raised twice.
        return torch.ones(12)[index]

    with pytest.raises(IndexError):
        function(torch.ones(5))
    assert shapeproof.analyze(function, {"x": "[n]"}, ["n == 5"]).verdict != "proved"


def test_a_scatter_that_overwrites_its_own_indices_is_not_proved():
    def function(x):
        index = torch.ones(3, dtype=torch.long)
        return index[::2].scatter_(0, index, 99)

    with pytest.raises(RuntimeError, match="out of bounds"):
        function(None)
    assert shapeproof.analyze(function, {"x": "[n]"}).verdict == "unknown"


def test_index_fill_refuses_to_overlap_its_index_but_not_its_value():
    def by_index(x):
        rows = torch.zeros(len(x), dtype=torch.long)
        return rows.index_fill_(0, rows[:1], 0)

    def by_value(x):
        return x.index_fill_(0, torch.tensor([0]), x[0])

    with pytest.raises(RuntimeError, match="single memory location"):
        by_index(by_value(torch.ones(3)))
    assert shapeproof.analyze(by_index, {"x": "[n]"}).verdict == "refuted"
    assert shapeproof.analyze(by_value, {"x": "[n]"}).verdict == "proved"
