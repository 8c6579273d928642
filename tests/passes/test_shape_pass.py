import copy
import runpy
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.infra.pass_manager import PassManager

import shapeproof
from shapeproof.passes import ShapePass, guard_function
from support import case_tools, dense_cases
from support.command import shapeproof as command
from support.programs import export


def pipeline(x, y):
    swapped = x.transpose(0, 1)
    flat = swapped.reshape(-1)
    pairs = flat.view(-1, 2)
    return x + y, pairs


@pytest.fixture(scope="module")
def queries():
    shapes = ShapePass({"x": "[n, m]", "y": "[n, m]"}, assume=["n <= 10", "m <= n"])
    result = PassManager([shapes])(torch.fx.symbolic_trace(pipeline))
    assert not result.modified
    assert copy.deepcopy(result.graph_module).meta["shapeproof"] is shapes.queries
    values = {node.name: node.meta.get("shapeproof") for node in result.graph_module.graph.nodes}
    assert repr(values["reshape"]) == "float32[m*n]"
    return shapes.queries


def test_a_condition_may_rely_on_earlier_nodes_only(queries):
    assert queries.prove("m * n <= 100") == "proved"
    assert queries.prove("m * n % 2 == 0") == "refuted"
    assert queries.prove("m * n % 2 == 0", before="view") == "refuted"
    assert queries.prove("m * n % 2 == 0", before="add") == "proved"
    with pytest.raises(shapeproof.Error, match="not a symbol"):
        queries.prove("k > 0")


def test_shapes_layouts_aliases_and_bounds(queries):
    assert (queries.same_shape("x", "add"), queries.same_shape("x", "transpose")) == (
        "proved",
        "refuted",
    )
    assert (queries.is_contiguous("add"), queries.is_contiguous("transpose")) == (
        "proved",
        "refuted",
    )
    aliases = [queries.may_alias("x", other) for other in ("transpose", "reshape", "add", "y")]
    assert aliases == ["proved", "proved", "refuted", "unknown"]
    assert queries.bounds("n - m") == (0, 9)


def test_fake_tensors_over_a_new_shape_env():
    module = torch.fx.symbolic_trace(pipeline)
    ShapePass({"x": "[n, 4]", "y": "[n, 4]"}, fill_val=True)(module)
    values = {node.name: node.meta.get("val") for node in module.graph.nodes}
    n = values["x"].shape[0].node.expr
    assert values["view"].shape[0].node.expr == 2 * n and values["transpose"].stride() == (1, 4)
    assert values["transpose"].untyped_storage()._cdata == values["x"].untyped_storage()._cdata
    with values["x"].fake_mode:
        assert torch.cat([values["x"], values["add"]]).shape[0].node.expr == 2 * n


@pytest.mark.parametrize("capture", ["export", "make_fx"])
def test_filled_values_equal_pytorchs_and_add_no_guard(capture):
    def function(x):
        return x[1:].t().sum(1), x.nonzero(), x.shape[0] * 2

    x = torch.ones(5, 6)
    module = (
        export(function, x).graph_module
        if capture == "export"
        else make_fx(function, tracing_mode="symbolic")(x)
    )
    tensors = [
        node for node in module.graph.nodes if isinstance(node.meta.get("val"), torch.Tensor)
    ]
    env = tensors[0].meta["val"].fake_mode.shape_env
    before, guards = [node.meta["val"] for node in tensors], len(env.guards)
    ShapePass(fill_val=True)(module)
    assert len(env.guards) == guards
    for node, old in zip(tensors, before):
        new = node.meta["val"]
        assert new is not old and new.dtype == old.dtype
        assert "nonzero" in node.name or str((new.shape, new.stride())) == str(
            (old.shape, old.stride())
        )


def test_the_example_pass_drops_only_what_never_copies():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "drop_contiguous.py"))
    module = example["optimised"]()
    assert module.code.count(".contiguous()") == 1
    x = torch.randn(2, 3, 64)
    assert torch.equal(module(x), example["attention_scores"](x))


@pytest.mark.parametrize(
    "build", [dense_cases.unet_skip_concat, dense_cases.rows_from_flat_multiple]
)
def test_the_guard_function_stands_alone_and_agrees(build):
    case = build()
    source = guard_function(
        case_tools.export_case(case), inputs=case_tools.specs_of(case), allow_empty=True
    )
    assert "import" not in source
    exec(source, namespace := {})
    for point in case_tools.grid_points(case):
        inputs = [x.numpy() for x in case_tools.inputs_at(case, point)]
        assert namespace["accepts"](*inputs) == case_tools.evaluate(case["valid"], point)
    with pytest.raises(ValueError, match="must"):
        namespace["check"](*[torch.ones(7) for _ in case["inputs"]])


def test_the_guard_function_command(tmp_path):
    torch.export.save(export(lambda x: x.view(-1, 3), torch.ones(12)), tmp_path / "m.pt2")
    exec(command("guard-function", tmp_path / "m.pt2").out, namespace := {})
    assert namespace["why_not"](torch.ones(4)) == "the graph needs x_0 % 3 == 0"
