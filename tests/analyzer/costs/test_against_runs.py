"""The figures beside what real runs hold and count."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import shapeproof
from support.census import costs, suites
from support.census.running import prepare
from support.memory import measure

SEQUENCES = {"x": "[b, s, 32]"}
POINTS = ({"b": 1, "s": 1}, {"b": 1, "s": 9}, {"b": 5, "s": 70})


class Wrapped(nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run = run
        self.up, self.down, self.norm = nn.Linear(32, 96), nn.Linear(96, 32), nn.LayerNorm(32)

    def forward(self, x):
        return self.run(self, x)


def block(m, x):
    return x + m.down(F.gelu(m.up(m.norm(x))))


def heads(m, x):
    return [part.unflatten(-1, (4, 8)).transpose(1, 2) for part in m.up(x).chunk(3, -1)]


def fused(m, x):
    return F.scaled_dot_product_attention(*heads(m, x), is_causal=True).transpose(1, 2).flatten(2)


def masked(m, x):
    mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool)
    return F.scaled_dot_product_attention(*heads(m, x), mask)


def dropping(m, x):
    return F.scaled_dot_product_attention(*heads(m, x), dropout_p=0.5)


def by_hand(m, x):
    q, k, v = heads(m, x)
    return (q @ k.transpose(-1, -2) / 3).softmax(-1) @ v


def by_einsum(m, x):
    q, k, v = heads(m, x)
    return torch.einsum("bhqk,bhkd->bqhd", torch.einsum("bhqd,bhkd->bhqk", q, k).softmax(-1), v)


def with_loss(m, x):
    logits = m.up(x).flatten(0, 1)
    return F.cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long)), logits


def checkpointed(m, x):
    for _ in range(4):
        x = checkpoint(block, m, x, use_reentrant=False)
    return x


def reentrant(m, x):
    x = m.norm(x)
    for _ in range(3):
        x = checkpoint(block, m, x, use_reentrant=True)
    return x


def mixed(m, x):
    with torch.autocast("cpu", torch.bfloat16):
        return block(m, block(m, x))


def partly_frozen(m, x):
    with torch.no_grad():
        x = block(m, x)
    return block(m, x)


def in_place(m, x):
    h = m.up(x)
    h[..., :32] += m.norm(x)
    return m.down(F.silu(h, inplace=True))


def branching(m, x):
    h = m.up(x)
    if x.shape[1] % 4:
        h = F.pad(h, (0, 0, 0, 4 - x.shape[1] % 4))
    return m.down(h.relu())


RUNS = (block, fused, masked, dropping, by_hand, by_einsum, with_loss, checkpointed)
RUNS += (mixed, partly_frozen, in_place, branching)


def assert_agrees(cost, point, real, tolerance):
    figures = cost.at(**point)
    assert figures["flops"] == real.flops, point
    assert figures["peak_bytes"] == pytest.approx(real.peak_bytes, rel=tolerance), point
    formulas = cost.to_dict()
    assert {key: eval(formulas[key], {}, dict(point)) for key in figures} == figures


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("run", RUNS)
def test_layers(run, backward):
    model = Wrapped(run)
    cost = shapeproof.cost(model, SEQUENCES, backward=backward)
    for point in POINTS:
        real = measure(model, torch.rand(point["b"], point["s"], 32), backward=backward)
        assert_agrees(cost, point, real, 0.1 if backward else 0.02)


@pytest.mark.parametrize("backward", [False, True])
def test_convolutions(backward):
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding="same"), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=4), nn.GroupNorm(2, 8), nn.Dropout(0.1)),
        *(nn.ConvTranspose2d(8, 4, 2, 2, groups=2), nn.AdaptiveAvgPool2d(1)),
    )
    cost = shapeproof.cost(model, {"input": "[b, 3, h, w]"}, backward=backward)
    for b, h, w in ((2, 8, 8), (3, 33, 20)):
        real = measure(model, torch.rand(b, 3, h, w), backward=backward)
        assert_agrees(cost, {"b": b, "h": h, "w": w}, real, 0.05)


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("product", [F.linear, lambda x, w: x @ w.t()], ids=["linear", "matmul"])
def test_rows_are_copied_for_a_product_only_if_the_weight_asks_for_a_gradient(product, asks):
    model = Wrapped(lambda m, x: product(x.transpose(0, 1), m.up.weight)).requires_grad_(asks)
    real = measure(model, torch.rand(5, 70, 32))
    assert_agrees(shapeproof.cost(model, SEQUENCES), {"b": 5, "s": 70}, real, 0)


def test_attention_counts_once_where_open_strides_pick_its_kernel():
    def attends(x, w):
        rows = (x.flatten(2).transpose(1, 2) @ w[:, :, 0, 0]).transpose(1, 2).reshape(x.shape)
        query = F.conv2d(rows + x, w, padding=1).flatten(2).transpose(1, 2)[:, None]
        return F.scaled_dot_product_attention(query, query, query)

    cost = shapeproof.cost(attends, {"x": "[b, 8, h, w]", "w": "[8, 8, 3, 3]"})
    for b, h, w in itertools.product((1, 2), (1, 3), (1, 4)):
        real = measure(attends, torch.rand(b, 8, h, w), torch.rand(8, 8, 3, 3))
        assert cost.at(b=b, h=h, w=w)["flops"] == real.flops


def test_a_reentrant_checkpoint_runs_all_of_its_region_again():
    model = Wrapped(reentrant)
    cost = shapeproof.cost(model, SEQUENCES, backward=True)
    assert_agrees(
        cost, {"b": 5, "s": 70}, measure(model, torch.rand(5, 70, 32), backward=True), 0.1
    )


def depthwise(x, w):
    wide = (x + 1).transpose(1, 2).view(len(x), 8, 4, -1)
    return F.gelu(F.conv2d(wide, w, padding=1, groups=8).flatten(2).transpose(1, 2))


def test_a_leaf_that_the_call_makes_is_held_to_the_end():
    weight = nn.Parameter(torch.ones(64, 64))

    def function(x):
        return weight.tanh().sum() + (torch.zeros_like(x).requires_grad_() * 2).sum()

    figures = shapeproof.cost(function, {"x": "[n, 8]"}, backward=True).at(n=64)
    real = measure(function, torch.ones(64, 8), backward=True)
    assert figures["peak_bytes"] == pytest.approx(real.peak_bytes, rel=0.02)


def test_a_result_whose_layout_is_open_counts_once():
    cost = shapeproof.cost(depthwise, {"x": "[b, 4 * n, 8]", "w": "[8, 1, 3, 3]"})
    for b in (1, 2):
        real = measure(depthwise, torch.ones(b, 20, 8), torch.ones(8, 1, 3, 3))
        assert_agrees(cost, {"b": b, "n": 5}, real, 0)


def named(x):
    a = x + 1
    b = a + 1
    c = b + 1
    return c + 1


def rebound(x):
    x = x + 1
    x = x + 1
    x = x + 1
    return x + 1


def deleted(x):
    a = x + 1
    b = a + 1
    del a
    c = b + 1
    return c + 1


def listed(x):
    states = [x]
    for _ in range(5):
        states.append(states[-1] + 1)
    return states[-1].clone()


class Box:
    pass


def boxed(x):
    box = Box()
    box.unread = x + 1
    return rebound(x), box


def unread_after_a_branch(x):
    unread = x + 1  # noqa: F841
    if len(x) > 4:
        also = x + 2  # noqa: F841
    return rebound(x)


@pytest.mark.parametrize(
    ("function", "copies"),
    [(named, 4), (rebound, 2), (deleted, 3), (listed, 6), (boxed, 3), (unread_after_a_branch, 4)],
)
def test_python_holds_a_tensor_until_its_last_reference_goes(function, copies):
    cost = shapeproof.cost(function, {"x": "[n]"})
    assert cost.exact
    assert cost.at(n=10)["peak_bytes"] == copies * 40
    assert all(
        cost.at(n=n)["peak_bytes"] == measure(function, torch.ones(n)).peak_bytes for n in (2, 10)
    )


class Rebinding(nn.Module):
    def forward(self, x):
        x = x + 1
        x = x + 1
        return x + 1


def test_a_module_holds_its_argument_whoever_calls_it():
    first, second = Rebinding(), Rebinding()

    def run(x):
        for _ in range(4):
            x = first(x)
        return second(x.repeat(4))

    peak = shapeproof.cost(run, {"x": "[n]"}).at(n=10)["peak_bytes"]
    assert peak == measure(run, torch.ones(10)).peak_bytes


def test_a_graph_holds_a_tensor_until_its_last_use():
    assert (
        shapeproof.cost(torch.fx.symbolic_trace(named), {"x": "[n]"}).at(n=10)["peak_bytes"] == 80
    )


def growing(x, w):
    out = []
    for i in range(x.shape[0]):
        out.append((x[: i + 1] @ w).sum(0))
    return torch.stack(out)


def test_a_loop_sums_its_flops_over_the_turns():
    cost = shapeproof.cost(growing, {"x": "[n, 8]", "w": "[8, 16]"})
    for n in (1, 2, 30):
        real = measure(growing, torch.ones(n, 8), torch.ones(8, 16))
        assert repr(cost.at(n=n)["flops"]) == repr(real.flops)
    assert cost.at(n=30)["peak_bytes"] == pytest.approx(real.peak_bytes, rel=0.1)
    assert repr(cost.at(n=30)["peak_bytes"]).startswith("about")


def test_a_loop_keeps_the_variables_that_it_does_not_read_and_drops_what_it_replaces():
    def function(x):
        wide = x.repeat(10, 1)
        state = wide * 2
        for row in x:
            state = state + row
        return state

    cost = shapeproof.cost(function, {"x": "[n, 8]"})
    assert cost.at(n=9)["peak_bytes"] == measure(function, torch.ones(9, 8)).peak_bytes


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.cell = nn.Linear(8, 32), nn.Linear(32, 32)

    def forward(self, x):
        x, out = self.first(x), []
        state = x[0] * 0
        for step in x:
            state = torch.tanh(self.cell(state) + step)
            out.append(state)
        return torch.stack(out)


def test_what_a_loop_saves_adds_up_over_its_turns():
    model = Recurrent()
    figures = shapeproof.cost(model, {"x": "[n, b, 8]"}, backward=True).at(n=200, b=16)
    real = measure(model, torch.ones(200, 16, 8), backward=True)
    assert figures["flops"] == real.flops
    assert figures["peak_bytes"] == pytest.approx(real.peak_bytes, rel=0.3)
    assert repr(figures["peak_bytes"]).startswith("about")


def routed(x, counts, w):
    return torch.cat([part @ w for part in x.split(counts.tolist())])


def test_shares_that_data_decides_add_up_to_exact_flops():
    cost = shapeproof.cost(routed, {"x": "[n, 8]", "counts": "int64[3]", "w": "[8, 4]"})
    real = measure(routed, torch.ones(10, 8), torch.tensor([1, 2, 7]), torch.ones(8, 4))
    assert repr(cost.at(n=10)["flops"]) == repr(real.flops)
    assert real.peak_bytes <= cost.at(n=10)["peak_bytes"] <= 3 * real.peak_bytes


def test_a_stock_model():
    result = costs.judge(prepare(suites.text()["LlamaForCausalLM"]))
    assert result["outcome"] == "right", result


def test_a_training_step_whose_outputs_are_not_seen_has_no_figures():
    model = Wrapped(lambda m, x: [{"row": row * 2} for row in m.up(x)])
    with pytest.raises(shapeproof.Error, match="no output is seen"):
        shapeproof.cost(model, SEQUENCES, backward=True).at(b=4, s=5)


def test_the_peak_is_an_estimate_if_training_starts_from_a_long_list():
    model = Wrapped(lambda m, x: m.up(x).unbind())
    figures = shapeproof.cost(model, SEQUENCES, backward=True).at(b=4, s=5)
    assert repr(figures["peak_bytes"]).startswith("about")
    assert figures["flops"] == measure(model, torch.rand(4, 5, 32), backward=True).flops
