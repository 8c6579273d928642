import pytest

import shapeproof
from support.architectures import CASES, exported
from support.boundaries import assert_passes_keep_results, boundary_points, real_inputs
from support.oracle import disagreements


@pytest.mark.parametrize("name", CASES)
def test_is_exact_and_agrees_with_real_runs(name):
    program = exported(name)
    analysis = shapeproof.analyze(program)
    report = analysis.to_dict()
    assert report["exact"], [doubt.reason for doubt in analysis.doubts]
    assert report["stats"]["fallback_nodes"] == 0
    assert analysis.verdict != "unknown"
    args, kwargs = program.example_inputs
    assert analysis.accepts(*args, **kwargs)
    for point in boundary_points(analysis):
        assert not disagreements(analysis, point, real_inputs(analysis, program, point)), point


@pytest.mark.parametrize("name", CASES)
def test_passes_keep_results(name):
    analysis = shapeproof.analyze(exported(name))
    assert_passes_keep_results(exported(name), analysis, boundary_points(analysis, limit=8))
