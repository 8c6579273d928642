"""`export` from specs: one program that equals the model at every size."""

import itertools
import subprocess
import sys
import warnings
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

import shapeproof
from shapeproof.cli import cli
from shapeproof.passes.export import ExportError
from shapeproof.passes.rewriting import InexactWarning
from support.export_judging import judge_export
from support.exports import caller, difference, reloaded
from support.python_programs import random_program

ROWS = {"x": "[b, n, 3]"}


def assert_equal_everywhere(model, program, lengths=(1, 2, 3, 4, 5, 9)):
    call = caller(program)
    for b, n in itertools.product((1, 3), lengths):
        assert difference(model, call, {"x": torch.randn(b, n, 3)}) is None, (b, n)


def uses(program, operator):
    graphs = [module.graph for module in program.graph_module.modules()]
    return any(operator in str(node.target) for graph in graphs for node in graph.nodes)


def pads(x):
    if x.shape[1] % 4:
        x = F.pad(x, (0, 0, 0, 4 - x.shape[1] % 4))
    return x.view(x.shape[0], -1, 4, 3).sum(1)


def chooses(x):
    y = x.cos() if x.shape[1] > 3 else torch.cat([x, x], 1)
    return {"y": y + 1, "count": 2 * x.shape[1], "nothing": None}


def asks_of_data(x):
    scale = x * 2 if x.sum() > 0 else None
    return x + 1 if scale is None else (x + 1) * scale


def writes_through_a_choice(x):
    y = x * 1
    z = y if x.shape[1] > 2 else y + 1
    z += 1
    return y, z


def halves(x):
    while x.shape[1] > 1:
        x = F.avg_pool1d(x.mT, 2).mT
    return x


def shrinks_until_small(x):
    count = 0
    while x.abs().max() > 0.3:
        x, count = x / 2, count + 1
    return x * count


def collects_some(x):
    found = [x[:, 0]]
    for t in range(x.shape[1]):
        if t % 2:
            found.append(x[:, t] + found[-1])
    return torch.stack(found)


def casts(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = x @ x.mT
    with torch.no_grad():
        x.mul_(2)
    return y, x.unbind(1)[-1]


def rounds(x):
    n = x.shape[1]
    return torch.tensor([round(n * 0.5), int(n * 1.3 // 1), n**-0.5]) / x.max().item()


def routes(x):
    rows = F.pad(x.flatten(0, 1), (0, 1))
    ends = torch.tensor([x.shape[1] // 2, rows.shape[0]], dtype=torch.int32)
    return F.grouped_mm(rows, torch.arange(32.0).view(2, 4, 4), offs=ends)


def accumulates(x):
    sums = [x[:, 0]]
    for t in range(1, x.shape[1]):
        sums.append(x[:, t] + sums[-1])
    return torch.stack(sums, 1)


def counts_down(x):
    return x * torch.tensor(list(range(x.shape[1]))[::-1])[:, None]


def branches_on_a_transpose(x):
    y = (x + 1).mT
    y += 1
    z = y.cos()  # Its sizes are the same, and PyTorch cannot take one number as two operands.
    return y.cumsum(1) if x.sum() > 0 else z[:, :1] * y


def asks_if_a_choice_is_contiguous(x):
    y = x.repeat(1, 2, 1) if x.shape[1] < 4 else (x.mT.contiguous() + 1).mT
    return y + 1 if y.contiguous() is y else y - 1


def sums_later_rows(x):
    total = x[0] * 1
    for row in range(2, x.shape[0]):  # It makes no turn at the program's example.
        total = total + x[row]
    return total


def asserts_on_one_side(x):
    count = int((x > 0).sum())
    if x.shape[0] > 3:
        assert 0 <= count < x.shape[0] - 3
        return x * 2
    return x + count


def picks_on_one_side(x):
    picked = x[x > 0] * 2 if x.sum() > 0 else None
    y = x + 1
    return y if picked is None else y + picked.sum()


def pins_a_count(x):
    count = int((x[0, 0].abs() >= 0).sum())
    assert count == 3
    return x[..., :count] * count


def folds_picks_twice(x):
    picked = x[x > -9]
    return picked.reshape(3, -1) + picked.reshape(3, -1)


def turns_only_where_it_fails(x):
    while x.shape[1] < 4:
        x = torch.cat([x, x.new_ones(len(x), 2, 3)], 1)
    return x.unflatten(1, (-1, 4))


def fills(x):
    out = torch.zeros_like(x.mT.contiguous().mT)
    for t in range(x.shape[1]):
        out[:, t] = x[:, t] + out[:, t - 1]
    return out


def fills_under_a_view(x):
    out = torch.zeros_like(x)
    last = out[:, -1]
    for t in range(x.shape[1]):
        out[:, t] = x[:, t] + 1
    return out, last


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.lstm = nn.GRUCell(3, 4), nn.LSTM(4, 2, 2, batch_first=True)

    def forward(self, x):
        h, states = x.new_zeros(x.shape[0], 4), []
        for t in range(x.shape[1]):
            h = self.cell(x[:, t], h)
            states.append(h)
        return self.lstm(torch.stack(states, 1)), states[-1]


class Picks(nn.Module):
    """The side that is not taken would fail, so PyTorch must not trace it for autograd."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        h = self.layer(x)
        return h.topk(3, 1).values if x.shape[1] > 4 else h


def has_a_side_for_one_size(x):
    if x.shape[1] == 1:
        return (x * 2).reshape(len(x), 3).cumsum(1)[:, None] + x.reshape(len(x), 1, 3)
    return x.flip(1)


MODELS = [
    pads,
    chooses,
    asks_of_data,
    writes_through_a_choice,
    halves,
    shrinks_until_small,
    collects_some,
    casts,
    rounds,
    accumulates,
    asks_if_a_choice_is_contiguous,
    branches_on_a_transpose,
    sums_later_rows,
    picks_on_one_side,
    pins_a_count,
    fills_under_a_view,
    folds_picks_twice,
    turns_only_where_it_fails,
    Recurrent(),
    Picks(),
    lambda x: x[x > 0].sum() + x.nonzero().shape[0],
    lambda x: x.squeeze() * 2,
    lambda x: torch.cat([part.softmax(1) for part in x.split(4, 1)], 1),
    lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=x.shape[1] > 2),
    lambda x: torch.cond(x.sum() > 0, lambda: x + 1, lambda: x - 1),
]


@pytest.mark.parametrize("model", MODELS)
def test_a_loaded_program_equals_its_model(model):
    assert_equal_everywhere(model, reloaded(shapeproof.export(model, inputs=ROWS)))


@pytest.mark.parametrize("lowered", [reloaded, lambda program: program.run_decompositions()])
def test_an_assertion_on_one_side_says_nothing_of_the_other(lowered):
    call = lowered(shapeproof.export(asserts_on_one_side, inputs=ROWS)).module()
    for x in (torch.ones(1, 2, 3), -torch.ones(5, 1, 3)):
        torch.testing.assert_close(call(x), asserts_on_one_side(x))
    with pytest.raises(RuntimeError):
        call(torch.ones(5, 1, 3))


def test_a_program_has_ranges_only_for_symbols_that_loading_finds():
    program = shapeproof.export(accumulates, inputs=ROWS)
    assert set(map(str, reloaded(program).range_constraints)) == set(
        map(str, program.range_constraints)
    )


def counts_in_a_tensor(x):
    start = torch.tensor(0), x * 2
    return torch.while_loop(lambda i, y: i < x.shape[1], lambda i, y: (i + 1, y + x), start)[1]


def scans(x):
    last, rows = scan(lambda c, row: (c + row, {"sum": c + row}), x[0] * 0, x)
    return rows["sum"] - last


@pytest.mark.filterwarnings("ignore:.*whether a loop ends")
@pytest.mark.parametrize(
    ("model", "plain"),
    [  # Each call of the model itself would be compiled.
        (counts_in_a_tensor, lambda x: x * (2 + x.shape[1])),
        (scans, lambda x: x.cumsum(0) - x.sum(0)),
        (
            lambda x: map_rows(lambda row, k: row.cumsum(0) * k, x, x.max()),
            lambda x: x.cumsum(1) * x.max(),
        ),
    ],
)
def test_pytorchs_own_loops_are_exported(model, plain):
    assert_equal_everywhere(plain, reloaded(shapeproof.export(model, inputs=ROWS)))


def test_sides_that_differ_only_in_sizes_need_no_cond():
    assert not uses(shapeproof.export(pads, inputs=ROWS), "cond")
    assert uses(shapeproof.export(chooses, inputs=ROWS), "cond")


@pytest.mark.parametrize(
    "model",
    [
        pads,
        chooses,
        routes,
        accumulates,
        counts_down,
        branches_on_a_transpose,
        fills,
        fills_under_a_view,
        has_a_side_for_one_size,
    ],
)
def test_a_program_can_be_decomposed(model):
    assert_equal_everywhere(model, shapeproof.export(model, inputs=ROWS).run_decompositions())


def test_a_branch_takes_tensors_that_inductor_can_lay_out_in_only_one_way():
    graph = shapeproof.export(branches_on_a_transpose, inputs=ROWS).graph
    (branch,) = graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond)
    operands = [node.meta["val"] for node in branch.args[-1]]
    assert [x.stride() for x in operands if isinstance(x, torch.Tensor)] == [(1,), (1,)]


def test_a_loop_does_not_copy_what_it_has_collected():
    call = shapeproof.export(accumulates, inputs=ROWS).module()
    with torch.profiler.profile(record_shapes=True) as profile:
        call(torch.randn(2, 9, 3))
    copied = [event.input_shapes[0] for event in profile.events() if event.name == "aten::copy_"]
    assert copied.count([2, 3]) >= 8
    assert copied.count([2, 8, 3]) <= 1


def test_a_size_that_decomposing_fixes_is_not_taken_for_another():
    layer = nn.GRU(3, 2, batch_first=True)
    program = shapeproof.export(lambda x: layer(x)[0], inputs=ROWS).run_decompositions()
    for n in (1, 6):
        found = difference(lambda x: layer(x)[0], caller(program), {"x": torch.randn(2, n, 3)})
        assert found is None or found[0] == "rejects-a-run"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (torch.ones(1, 3, 4, 8), r"h >= 5, where h is input.shape\[2\]"),
        (torch.ones(1, 3, 8, 7), r"w % 2 == 0, where w is input.shape\[3\] \(as declared\)"),
        (torch.ones(0, 3, 8, 8), "b >= 1"),
        (torch.ones(1, 3, 8, 8, 1), "4 dims in input"),
        (torch.ones(1, 3, 8, 8).double(), "dtype"),
    ],
)
def test_other_inputs_are_refused_in_the_users_names(given, words):
    specs = {"input": "[b, 3, h, w]"}
    program = shapeproof.export(nn.Conv2d(3, 1, 5), inputs=specs, assume="w % 2 == 0")
    with pytest.raises(RuntimeError, match=words):
        program.module()(given)


def test_an_assumption_admits_an_empty_size():
    specs = {"old": "[past]", "new": "[s]", "mask": "[past + s]"}

    def step(old, new, mask):
        return torch.cat([old, new]) * mask

    call = shapeproof.export(step, inputs=specs, assume="past >= 0").module()
    assert call(torch.ones(0), torch.ones(2), torch.ones(2)).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="s >= 1"):
        call(torch.ones(2), torch.ones(0), torch.ones(2))
    with pytest.raises(RuntimeError, match=r"mask.shape\[0\] == "):
        call(torch.ones(2), torch.ones(1), torch.ones(1))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight, self.norm = self.first.weight, nn.BatchNorm1d(3)
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        before, self.seen = self.seen, self.seen + x.shape[0]
        return self.norm(self.second(self.first(x))), before


def test_a_program_has_the_models_weights_and_a_state_of_its_own():
    model = Stateful()
    program = shapeproof.export(model, inputs={"x": "[b, 3]"}).module()
    for b in (2, 5):
        x = torch.randn(b, 3)
        torch.testing.assert_close(program(x), model(x))
    torch.testing.assert_close(dict(program.state_dict()), dict(model.state_dict()))
    assert program.seen == 7


def test_python_state_is_not_dropped_silently():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.warns(InexactWarning, match="`calls`"):
        shapeproof.export(Counting(), inputs=ROWS)


def test_optional_arguments_go_by_name_and_objects_become_dicts():
    @dataclass
    class Result:
        total: torch.Tensor

    def model(batch, count=1):
        return Result(batch["x"][:count].sum())

    program = reloaded(shapeproof.export(model, inputs={"batch_x": "[n]", "count": "int(k)"}))
    assert program.module()({"x": torch.ones(5)}, count=3) == {"total": 3}


def test_an_object_gives_its_tensors_and_its_symbolic_numbers():
    class Cache:
        def __init__(self, x):
            self.keys, self.window, self.length = x[:, -4:], 4, x.shape[1]

    def model(x):
        return Cache(x)

    call, x = caller(shapeproof.export(model, inputs=ROWS)), torch.randn(2, 6, 3)
    torch.testing.assert_close(call(x=x), {"keys": x[:, 2:], "length": 6})
    assert difference(model, call, {"x": x}) is None
    assert difference(model, lambda x: call(x=x) | {"length": 5}, {"x": x})[0] == "wrong-values"


def test_an_object_that_is_returned_can_be_passed_again():
    class Cache:
        def __init__(self):
            self.keys, self.window, self.length = torch.ones(1), 3, 1

    def step(x, cache):
        cache.keys = torch.cat([cache.keys, x])[-cache.window :]
        cache.length += x.shape[0]
        return cache

    specs = {"x": "[s]", "cache.keys": "[kept]", "cache.length": "int(past)"}
    call = shapeproof.export(step, inputs=specs, example_inputs=(torch.ones(1), Cache())).module()
    cache = {"keys": torch.zeros(1), "length": 1}
    for x in (torch.tensor([1.0]), torch.tensor([2.0, 3.0])):
        cache = call(x, cache)
    torch.testing.assert_close(cache, {"keys": torch.tensor([1.0, 2.0, 3.0]), "length": 4})


def test_jagged_inputs_keep_their_own_form():
    def attend(x):
        heads = x.unflatten(-1, (2, 4)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).flatten(-2)
        return (mixed + x).to_padded_tensor(0.0) / x.values().shape[0]

    program = shapeproof.export(attend, inputs={"x": "jagged[b, *j, 8]"}, assume="max(j) <= 5")
    call = reloaded(program).module()

    def jagged(*lengths):
        return torch.nested.nested_tensor([torch.randn(n, 8) for n in lengths], layout=torch.jagged)

    for x in (jagged(1), jagged(2, 5, 1)):
        torch.testing.assert_close(call(x), attend(x))
    with pytest.raises(RuntimeError, match=r"max\(j\) <= 5"):
        call(jagged(6, 1))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda x: (x, x) if x.shape[1] > 2 else x, "assume `n [<>]= [23]`"),
        (lambda x: x.unbind(1), "a list of n items"),
        (lambda x: [{"row": row} for row in x], "returns a list whose length is symbolic"),
        (lambda x: x + x.data_ptr(), r"test_programs.py:\d+"),
        (lambda x: x @ torch.ones(4, 4), r"test_programs.py:\d+"),
    ],
)
def test_what_cannot_be_one_program_is_refused(model, words):
    with pytest.raises(ExportError, match=words):
        shapeproof.export(model, inputs=ROWS)


def test_random_python_programs_keep_their_values():
    with warnings.catch_warnings(action="ignore"):
        outcomes = [judge_export(random_program(seed)) for seed in (2, 3, 4, 10)]
    assert [outcome.reason for outcome in outcomes if outcome.status == "wrong"] == []
    assert sum(outcome.status == "exact" for outcome in outcomes) >= 3


def test_the_command_writes_a_program_that_runs_alone(tmp_path):
    source, output = tmp_path / "net.py", tmp_path / "net.pt2"
    source.write_text(text := "import torch\nnet = torch.nn.Conv1d(1, 1, 3)\n")
    command = ["export", f"{source}:net", "--input", "input=[b, 1, n]", "-o"]
    assert CliRunner().invoke(cli, [*command, str(source)]).exit_code == 2
    assert source.read_text() == text
    assert "it needs n >= 3" in CliRunner().invoke(cli, [*command, str(output)]).output
    checked = shapeproof.analyze(output)
    assert (checked.verdict, checked.to_dict()["notes"]) == ("proved", [])
    script = (
        "import sys, torch; sys.modules['shapeproof'] = None\n"
        f"print(torch.export.load({str(output)!r}).module()(torch.ones(1, 1, 3)).shape)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "[1, 1, 1]" in ran.stdout


def test_check_points_here_when_an_export_is_too_strict():
    def notes(model, **limits):
        sizes = {"input": {2: torch.export.Dim("n", **limits)}}
        program = torch.export.export(model, (torch.ones(2, 1, 9),), dynamic_shapes=sizes)
        return " ".join(shapeproof.analyze(program).to_dict()["notes"])

    assert "`shapeproof export`" in notes(nn.Conv1d(1, 1, 3), min=4)
    assert "`shapeproof export`" not in notes(nn.ReLU(), max=64)
