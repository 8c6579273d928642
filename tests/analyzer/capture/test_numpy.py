"""NumPy and `math` on sizes, against real runs."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from shapeproof import analyze
from support.live import assert_exact, doubts_of

TABLE = np.linspace(0, 1, 15, dtype=np.float32).reshape(5, 3)


def sinusoids(x):
    rows, columns = x.shape
    grid = np.stack(np.meshgrid(np.arange(columns, dtype=np.float32), np.arange(rows)), axis=0)
    omega = np.arange(4, dtype=np.float64)
    omega /= 4.0
    angles = np.einsum("m,d->md", grid[0].reshape(-1), 1.0 / 10000**omega)
    table = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
    return torch.from_numpy(table).float() + x.reshape(-1, 1)


def interleaved(x):
    angles = np.arange(x.shape[0])[:, None] / np.power(100, np.arange(x.shape[1]) // 2)
    angles[:, 0::2] = np.sin(angles[:, 0::2])
    angles[:, 1::2] = np.cos(angles[:, 0::2])
    return torch.FloatTensor(angles)


def padded_to_windows(x):
    rows, columns = (np.ceil(np.array(x.shape) / 3) * 3).astype(int)
    return F.pad(x, (0, columns - x.shape[1], 0, rows - x.shape[0])).view(-1, 2, 9)


def written_table(x):
    sizes = np.array(x.shape)
    sizes[0] -= 2
    return x.new_ones(sizes.tolist())


def branching(x):
    side = np.sqrt(x.numel())
    return x.reshape(int(side), int(side)) if side.is_integer() or side > 4 else x[2]


def through_numpy(x):
    array = x.detach().cpu().numpy()
    return torch.from_numpy(array[1:] @ array[:2].T)


FUNCTIONS = {
    "prod": lambda x: x.view(np.prod(x.shape) // 3, 3),
    "prod of a list": lambda x: x.view(-1, int(np.prod([x.shape[1], 2]))),
    "ceil": lambda x: x[: int(np.ceil(x.shape[0] / 3))].view(2, -1),
    "log2": lambda x: x.new_ones(2 ** int(np.ceil(np.log2(x.shape[0])))) + x[:, 0],
    "scale": lambda x: x / np.sqrt(x.shape[1]),
    "scale first": lambda x: np.sqrt(x.shape[1]) * x,
    "float bound": lambda x: x[: len(range(np.floor(len(x) / 2)))] if len(x) > 2 else x,
    "range": lambda x: torch.stack([x[i] for i in range(np.minimum(len(x) - 1, 2))]),
    "list index": lambda x: x.view([1, 2, 3][np.clip(len(x), 0, 3)], -1),
    "type": lambda x: x[2] if isinstance(np.prod(x.shape), int) else x[3],
    "dtype": lambda x: torch.tensor(np.sqrt(len(x))),
    "math": lambda x: x[math.ceil(np.divide(len(x), 2))] * math.sqrt(np.prod(x.shape)),
    "max": lambda x: x.new_ones(max(np.prod(x.shape), 3)).view(2, -1),
    "size": lambda x: x.new_ones(torch.Size(np.array(x.shape) - 2)),
    "star": lambda x: x.reshape(*(np.array(x.shape) // [2, 1]), 2),
    "all": lambda x: x if np.all(np.array(x.shape) % 2 == 0) else x[4],
    "cumsum": lambda x: x.flatten().tensor_split(np.cumsum(x.shape).tolist())[1].view(2, -1),
    "text": lambda x: {"1": x, "2": x[1:]}[f"{np.minimum(len(x), 3)}"],
    "tensor of sizes": lambda x: torch.as_tensor(np.array([x.shape, x.shape])),
    "constant table": lambda x: x[:, :1] + torch.from_numpy(TABLE[: len(x)]),
    "constant row": lambda x: torch.tensor(TABLE[len(x)]),
    "index": lambda x: x[np.arange(0, x.shape[1] + 1, 2)],
    "mask": lambda x: x * torch.from_numpy(np.triu(np.ones((len(x), len(x))), k=1) == 0),
    "zeros": lambda x: torch.from_numpy(np.zeros((len(x) - 2, 3), dtype="uint8")),
    "linspace": lambda x: torch.tensor(np.linspace(0, 1, x.shape[1])) + x.T,
    "tile": lambda x: torch.from_numpy(np.tile(np.arange(len(x)), (2, 1)).repeat(2, axis=1)),
    "pad": lambda x: torch.from_numpy(np.pad(x.numpy(), ((0, len(x) - 3), (1, 1)))),
    "reversed": lambda x: torch.from_numpy(np.arange(len(x))[::-1]) if len(x) > 2 else x,
    "reversed copy": lambda x: x[torch.from_numpy(np.arange(x.shape[1])[::-1].copy())],
    "with a tensor": lambda x: x * np.arange(len(x)),
    "with a constant": lambda x: x + TABLE[0, :2],
    "reduced": lambda x: torch.tensor(x.numpy()[2:].max(axis=0)),
    "permutation": lambda x: x[np.random.permutation(len(x))],
    "noise": lambda x: x + torch.from_numpy(np.random.randn(*x.shape[::-1])),
    "mixup": lambda x: x * np.random.beta(1, 1) + x[np.random.randint(len(x))],
    **{f.__name__: f for f in (sinusoids, interleaved, padded_to_windows, written_table)},
    **{f.__name__: f for f in (branching, through_numpy)},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_real_runs(name):
    assert_exact(FUNCTIONS[name])


@pytest.mark.parametrize("name", ["sinusoids", "tile", "pad", "linspace", "with a tensor", "mask"])
def test_the_graph_computes_the_same(name):
    x = torch.rand(4, 4)
    captured = analyze(FUNCTIONS[name], {"x": "[n, m]"}).program.source
    torch.testing.assert_close(captured(x), FUNCTIONS[name](x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.from_numpy(np.fft.rfftfreq(len(x))),
        lambda x: torch.from_numpy(np.ones(x.shape, order="F")).view(-1),
        lambda x: torch.from_numpy(np.linalg.inv(x.numpy())),
    ],
)
def test_other_functions_are_unknown(function):
    assert doubts_of(function)


def test_no_generator_moves():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    analyze(FUNCTIONS["noise"], {"x": "[n, n]"})
    assert (np.random.get_state()[1] == before[0]).all()
    assert np.random.get_state()[2] == before[1]


def changes_the_array(convert, first=lambda x: 0):
    def function(x):
        array = np.array([first(x), 0])
        tensor = convert(array)
        array[1] = 5
        return x[tensor]

    return function


def changes_the_tensor(convert):
    def function(x):
        array = np.zeros(3, dtype=np.int64)
        convert(array[1:]).add_(4)
        return x[int(array[1])]

    return function


@pytest.mark.parametrize("convert", [torch.from_numpy, torch.as_tensor])
def test_a_write_across_shared_memory_is_not_missed(convert):
    table = changes_the_array(convert, lambda x: len(x) - 1)
    for function in (changes_the_array(convert), table, changes_the_tensor(convert)):
        with pytest.raises(IndexError):
            function(torch.ones(3, 1))
        assert "shares with NumPy" in doubts_of(function)[0][0]


def test_a_write_in_a_branch_is_not_missed_by_another_view():
    def function(x):
        array = np.zeros(4, dtype=np.int64)
        tail = array[1:]
        if len(x) > 5:
            array[2] = 100
        return x[int(tail[1])]

    assert "another view" in doubts_of(function)[0][0]


def test_a_copy_of_an_array_does_not_change_with_it():
    assert_exact(changes_the_array(torch.tensor))
    assert_exact(changes_the_tensor(torch.tensor))


def test_a_tensor_may_change_once_its_array_is_no_longer_used():
    assert_exact(lambda x: x[torch.from_numpy(np.zeros(2, dtype=np.int64)).add_(3)])
