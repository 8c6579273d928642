import pytest

from support.control_steps import CONTROL_STEPS
from support.dense_steps import STEPS
from support.fuzzing import judge, reproducer
from support.random_graphs import random_program


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_with_cond_and_vmap(seed):
    program = random_program(seed, [*STEPS, *CONTROL_STEPS * 8], length=(2, 4))
    assert not judge(program, seed).problem, reproducer(program, seed)
