"""DTensors and parallel models, against real runs on each of four fake ranks."""

import itertools

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

import shapeproof
from support import sharded_opdb
from support.sharding import WORLD, as_rank, observed, placed, predicted


def assert_agrees(build, name, symbols, grid, make, **mesh_options):
    """`build(mesh)` gives the code, and `make(mesh, sizes)` its input."""
    points = list(itertools.product(*grid))
    truth = {point: [] for point in points}
    for rank in reversed(range(WORLD)):
        with as_rank(rank, **mesh_options) as mesh:
            code = build(mesh)
            if rank == 0:
                example = make(mesh, points[-1])
                spec = f"{str(example.dtype)[6:]}[{', '.join(symbols)}]"
                analysis = shapeproof.analyze(code, {name: spec}, example_inputs=example)
                assert analysis.exact, analysis.doubts
                accepted = {point: analysis.accepts(make(mesh, point)) for point in points}
            for point in points:
                try:
                    truth[point].insert(0, observed(code(make(mesh, point))))
                except Exception:
                    truth[point].insert(0, None)
    for point in points:
        assert accepted[point] == (None not in truth[point]), point
        said = [predicted(analysis, rank, **dict(zip(symbols, point))) for rank in range(WORLD)]
        if accepted[point] and said[0] is not None:
            assert said == truth[point], point
    return analysis


FUNCTIONS = {
    "flatten": (Shard(0), lambda x: x.view(-1)),
    "unflatten": (Shard(1), lambda x: x.view(len(x), -1, 2)),
    "reduce": (Shard(0), lambda x: (x * 2).sum(1)),
    "greatest of an empty shard": (Shard(0), lambda x: x.amax(0).full_tensor()),
    "product": (Shard(1), lambda x: (x @ x.T).full_tensor()),
    "move": (Shard(0), lambda x: x.redistribute(placements=[Shard(-1)])),
    "scatter": (Partial(), lambda x: x.redistribute(placements=[Shard(1)]).to_local().view(-1)),
    "local row": (Shard(0), lambda x: x.to_local()[0]),
    "plain operand": (Shard(0), lambda x: x + torch.ones(x.shape[1])),
    "branch": (Shard(0), lambda x: x.t() if x.placements[0].is_shard(0) and len(x) > 4 else x.T),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_calls_on_symbolic_sizes(name):
    placement, function = FUNCTIONS[name]
    grid = [(1, 3, 4, 5, 8), (1, 6, 8)]
    assert_agrees(
        lambda mesh: function, "x", "nk", grid, lambda m, n: placed(torch.ones(n), m, placement)
    )


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))


def tensor_parallel(mesh):
    return parallelize_module(mlp(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def sequence_parallel(mesh):
    plan = {
        "0": SequenceParallel(),
        "1.0": ColwiseParallel(input_layouts=Shard(1)),
        "1.2": RowwiseParallel(output_layouts=Shard(1)),
    }
    return parallelize_module(nn.Sequential(nn.LayerNorm(8), mlp()), mesh, plan)


def in_half_precision(mesh):
    model, policy = mlp(), MixedPrecisionPolicy(torch.bfloat16)
    fully_shard(model[0], mesh=mesh, mp_policy=policy)
    return fully_shard(model, mesh=mesh, mp_policy=policy)


def plain(mesh, sizes):
    return torch.ones(sizes)


@pytest.mark.parametrize("build", [tensor_parallel, sequence_parallel, in_half_precision])
def test_parallel_models(build):
    analysis = assert_agrees(build, "input", "bsd", [(1, 5), (1, 4), (2, 8)], plain)
    assert [str(guard.condition) for guard in analysis.guards] == ["d == 8"]
    assert analysis.outputs[0].dtype.name == (
        "bfloat16" if build is in_half_precision else "float32"
    )


def test_data_and_tensor_parallel_together():
    def build(mesh):
        return fully_shard(tensor_parallel(mesh["tp"]), mesh=mesh["dp"])

    assert_agrees(build, "input", "bd", [(1, 3), (4, 8)], plain, shape=(2, 2), names=("dp", "tp"))


def test_a_tensor_parallel_llama_block():
    from transformers import LlamaConfig, LlamaModel

    def build(mesh):
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 4}
        model = LlamaModel(LlamaConfig(vocab_size=8, num_hidden_layers=1, **sizes)).eval()
        columns = ["mlp.gate", "mlp.up", *[f"self_attn.{name}" for name in "qkv"]]
        plan = {f"{name}_proj": ColwiseParallel() for name in columns}
        plan |= {f"{name}_proj": RowwiseParallel() for name in ("self_attn.o", "mlp.down")}
        parallelize_module(model.layers[0], mesh, plan)
        return lambda ids: model(ids).last_hidden_state

    def tokens(mesh, sizes):
        return torch.zeros(sizes, dtype=torch.long)

    assert assert_agrees(build, "ids", "bs", [(1, 2, 5), (1, 3, 8)], tokens).verdict == "proved"


def test_a_fully_sharded_model_is_left_as_it_was():
    with as_rank() as mesh:
        model = fully_shard(mlp(), mesh=mesh)
        weight = model[0].weight
        assert shapeproof.analyze(model, {"input": "[b, 8]"}).verdict == "proved"
        assert model[0].weight is weight and isinstance(weight, DTensor)
        model(torch.ones(2, 8)).sum().backward()
        assert weight.grad is not None


def test_another_placement_is_not_accepted():
    with as_rank() as mesh:
        rows = placed(torch.ones(8, 4), mesh, Shard(0))
        analysis = shapeproof.analyze(lambda x: x + 1, {"x": "[n, 4]"}, example_inputs=rows)
        assert analysis.accepts(rows) and not analysis.accepts(torch.ones(8, 4))
        assert not analysis.accepts(placed(torch.ones(8, 4), mesh, Replicate()))
        assert analysis.to_dict()["outputs"][0]["placements"] == ["S(0)"]


def test_a_rank_that_squeezes_its_own_shard_gets_no_wrong_answer():
    counts = sharded_opdb.sweep([op for op in sharded_opdb.OPS if op.name == "squeeze_copy"], 1)
    assert counts and not [key for key in counts if key[0] == "wrong"]


def test_a_slice_of_the_operator_samples():
    names = {"mv", "cat", "softmax", "argmax", "squeeze", "expand", "nn.functional.conv1d"}
    counts = sharded_opdb.sweep([op for op in sharded_opdb.OPS if op.full_name in names], 1)
    assert not [key for key in counts if key[0] == "wrong"]
    found = sharded_opdb.totals(counts)
    assert found["runs, agrees"] > 3 * found["runs, unanswered"]
