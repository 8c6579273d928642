import pytest
import torch

import shapeproof
from support import dense_cases
from support.case_tools import evaluate, export_case, grid_points, inputs_at, specs_of
from support.dense_cases import CASES


def sizes_at(output, point):
    if "cases" in output:
        (output,) = [case for case in output["cases"] if evaluate(case["when"], point)]
    return output["sizes"]


@pytest.mark.parametrize("saved", [False, True], ids=["live", "saved"])
@pytest.mark.parametrize("build", CASES)
def test_guards_and_outputs_are_the_true_ones(build, saved, tmp_path):
    case = build()
    target = export_case(case)
    if saved:
        torch.export.save(target, tmp_path / "case.pt2")
        target = tmp_path / "case.pt2"
    analysis = shapeproof.analyze(target, specs_of(case), allow_empty=True)
    report = analysis.to_dict()
    assert report["exact"], report["findings"]
    for point in grid_points(case):
        valid = evaluate(case["valid"], dict(point))
        assert all(evaluate(g["condition"], dict(point)) for g in report["guards"]) == valid, point
        assert analysis.accepts(*inputs_at(case, point)) == valid, point
        for output, expected in zip(report["outputs"], case["outputs"]) if valid else ():
            for ours, true in zip(sizes_at(output, dict(point)), expected, strict=True):
                assert true is None or evaluate(ours, dict(point)) == evaluate(true, dict(point))


@pytest.mark.parametrize(
    ("build", "guards"),
    [
        (dense_cases.pad_to_multiple_then_pool, []),
        (dense_cases.unet_skip_concat, ["h % 4 == 0", "w % 4 == 0"]),
        (dense_cases.chunk_into_three, ["n != 4", "n >= 3"]),
        (dense_cases.branch_on_two_known_sizes, ["n % 2 == 0"]),
        (dense_cases.squeeze_then_softmax, ["b != 1"]),
        (dense_cases.batch_norm_then_contiguous_view, ["t == 1"]),
        (dense_cases.broadcast_bias_over_batch, ["b == 1 or c == 1 or b == c"]),
    ],
)
def test_guards_read_as_a_person_would_write_them(build, guards):
    case = build()
    report = shapeproof.analyze(export_case(case), specs_of(case)).to_dict()
    assert sorted(guard["condition"] for guard in report["guards"]) == guards


def test_the_real_dtype_wins_over_the_recorded_one():
    program = export_case(dense_cases.normal_with_mixed_precision())
    assert shapeproof.analyze(program).to_dict()["outputs"][0]["dtype"] == "float16"


@pytest.mark.parametrize(
    ("function", "code"),
    [(lambda x, y: x + y, "broadcast-at-one"), (lambda x, y: x.squeeze(), "rank-changes-at-one")],
)
def test_what_runs_but_is_probably_a_bug_is_a_warning(function, code):
    specs = {"x": "[b, 4]", "y": "[c, 4]"}
    findings = shapeproof.analyze(function, specs).findings
    assert code in [finding.code for finding in findings if finding.severity == "warning"]
    assert not shapeproof.analyze(function, specs, assume=["b == c", "b >= 2"]).findings


@pytest.mark.parametrize(
    ("build", "differs"),
    [
        (dense_cases.single_step_branch, True),
        (dense_cases.contiguous_then_update_in_place, True),
        (dense_cases.contiguous_then_view, True),
        (dense_cases.example_batch_of_one, False),
        (dense_cases.unet_skip_concat, False),
    ],
)
def test_replay_tests_the_graph_against_its_model(build, differs, tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        "from support import dense_cases\n\n"
        "def make():\n"
        f"    case = dense_cases.{build.__name__}()\n"
        "    return case['module'], case['args'], case['dynamic_shapes']\n"
    )
    analysis = shapeproof.analyze(f"{script}:make", replay=True)
    found = [f for f in analysis.findings if f.code == "model-differs" and f.severity == "warning"]
    assert bool(found) == differs
    assert any("not a proof" in note and "could not" not in note for note in analysis.notes)
