from support.control_steps import CONTROL_STEPS
from support.dense_steps import STEPS
from support.fuzzing import judge, reproducer
from support.random_graphs import random_program


def test_random_programs_with_cond_and_vmap():
    inexact = runs = 0
    for seed in range(40):
        program = random_program(seed, [*STEPS, *CONTROL_STEPS * 8], length=(2, 4))
        outcome = judge(program, seed)
        assert not outcome.problem, reproducer(program, seed)
        inexact, runs = inexact + bool(outcome.doubts), runs + outcome.runs
    assert inexact <= 3
    assert runs >= 308


def test_a_query_that_grows_too_complex_is_undecided_and_no_error():
    seed = 9504889
    program = random_program(seed, [*STEPS, *CONTROL_STEPS])
    assert not judge(program, seed).problem
