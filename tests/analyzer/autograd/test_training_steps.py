"""Whole training steps in Python: views, writes, grad modes and changes of `requires_grad`."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import shapeproof
from support.training import assert_failure_is_seen
from support.training_programs import judge


def test_random_programs_agree_with_real_training_steps():
    outcomes = {seed: judge(seed) for seed in range(150)}
    assert {seed: x for seed, x in outcomes.items() if x not in ("exact", "inexact")} == {}
    assert list(outcomes.values()).count("exact") >= 135


@pytest.mark.parametrize(
    ("seed", "outcome"),
    [
        pytest.param(601486, "inexact", id="a view that is made a leaf, whose base then changes"),
        pytest.param(602157, "exact", id="detach_ of a view of data"),
        pytest.param(1004, "exact", id="a write to what a loop picks by a branch"),
        pytest.param(700295, "inexact", id="a tensor that one side detaches after a write"),
        pytest.param(702137, "exact", id="an input that a Function returns under no_grad"),
        pytest.param(721443, "inexact", id="a write before its target becomes a leaf"),
        pytest.param(721542, "inexact", id="a view from before its base became a leaf"),
        pytest.param(722013, "inexact", id="an item of a list of views from inference mode"),
        pytest.param(731301, "inexact", id="a write under another name to a frozen leaf"),
        pytest.param(731566, "inexact", id="a stale view from no_grad, given to a Function"),
    ],
)
def test_rare_training_steps(seed, outcome):
    assert judge(seed) == outcome


def refreezes_a_leaf(x):
    h = x * x
    x.requires_grad_(False)
    x.mul_(h.sum())
    return x.sum() + h.sum()


def checkpoints_an_inference_tensor(x):
    with torch.inference_mode():
        frozen = x * 2
    return x.sum() + checkpoint(torch.exp, frozen, use_reentrant=False).sum()


def overwrites_an_untracked_view(x):
    h = x * 2
    with torch.no_grad():
        view = h.view_as(h)
    result = view.sin()
    h.relu_()
    return x.sum() + result.sum()


def freezes_a_checkpoint_s_input(x):
    result = checkpoint(torch.sin, x, use_reentrant=True)
    x.requires_grad_(False)
    return result.sum()


@pytest.mark.parametrize(
    "step",
    [
        refreezes_a_leaf,
        checkpoints_an_inference_tensor,
        overwrites_an_untracked_view,
        freezes_a_checkpoint_s_input,
    ],
)
def test_a_step_that_autograd_refuses_is_not_proved(step):
    with pytest.raises(RuntimeError):
        step(torch.ones(3, requires_grad=True)).backward()
    assert shapeproof.analyze(step, {"x": "[n]@requires_grad"}, backward=True).verdict != "proved"


def leaves_inference_mode(x, y):
    with torch.inference_mode(), torch.inference_mode(False):
        h = x.exp()
        h.add_(1)
    return h.sum()


def asks_on_one_side(x, y):
    h = y * 2
    if x.shape[0] % 2:
        h.requires_grad_()
    h.add_(1)
    return x.sum() + h.sum()


def detaches_a_checkpoint(x, y):
    checkpoint(torch.sin, x, use_reentrant=True).detach_()
    return x.sum()


@pytest.mark.parametrize(
    ("step", "trained"),
    [(leaves_inference_mode, [False, False]), (asks_on_one_side, [False, True])],
)
def test_modes_and_requests_for_gradients_hold_only_where_they_are_made(step, trained):
    analysis = shapeproof.analyze(step, {"x": "[n]@requires_grad", "y": "[n]"}, backward=True)
    assert analysis.exact
    assert [analysis.accepts(torch.ones(n), torch.ones(n)) for n in (1, 2)] == trained


def writes_a_merged_early_view(x, y):
    h = y[:] if x.shape[0] > 1 else x * 2
    y[0] = x.sum()
    return h.zero_().sum()


def test_an_early_view_is_not_proved_for_the_other_side_of_its_branch():
    with pytest.raises(RuntimeError, match="leaf"):
        writes_a_merged_early_view(torch.ones(2, requires_grad=True), torch.ones(2))
    specs = {"x": "[n]@requires_grad", "y": "[n]"}
    assert shapeproof.analyze(writes_a_merged_early_view, specs, backward=True).verdict != "proved"


def test_a_checkpoint_s_result_is_not_refused_as_a_view():
    specs = {"x": "[n]@requires_grad", "y": "[n]"}
    detaches_a_checkpoint(torch.ones(2, requires_grad=True), None).backward()
    assert shapeproof.analyze(detaches_a_checkpoint, specs, backward=True).verdict != "refuted"


def test_a_view_that_is_older_than_its_base_s_history_is_not_proved():
    def halves(x):
        out = torch.zeros(2)
        first, second = out[:1], out[1:]
        first.add_(x.sum())
        second.add_(x.sum())
        return out

    assert_failure_is_seen(halves, "[n]@requires_grad")
