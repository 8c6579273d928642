"""Small dense modules on which PyTorch's guards mislead, each with its true condition.

`valid` holds exactly where the exported graph runs, and `outputs` gives its output sizes there
(None where they depend on data). `grid` lists the values to try for each symbol.
"""

import torch
import torch.nn.functional as F
from torch import nn

from support.case_tools import make_case, upto

# True guards that torch cannot prove


def pad_to_multiple_then_pool():
    """Named ranges are refused over guards that hold for every padded size."""

    class Net(nn.Module):
        def forward(self, x):
            h, w = x.shape[-2:]
            x = F.pad(x, (0, (8 - w % 8) % 8, 0, (8 - h % 8) % 8))
            half = F.max_pool2d(x, 2)
            quarter = F.max_pool2d(half, 2)
            half = half + F.interpolate(quarter, scale_factor=2.0)
            return (x + F.interpolate(half, scale_factor=2.0))[..., :h, :w]

    return make_case(
        Net(),
        {"h": 19, "w": 21},
        {"x": ["1", "2", "h", "w"]},
        "h >= 1 and w >= 1",
        [["1", "2", "h", "w"]],
        {"h": upto(25), "w": upto(25)},
    )


def quadratic_size_assertion():
    """A polynomial assertion that is true on the whole declared range is refused."""

    class Net(nn.Module):
        def forward(self, x):
            half = x.shape[0] // 2
            torch._check(3 * half * half - 2 * half != 0)
            return x.sin()

    return make_case(
        Net(),
        {"n": 10},
        {"x": ["n"]},
        "True",
        [["n"]],
        {"n": upto(30)},
        eager_valid="n >= 2",
    )


# Guards stricter than the graph


def strided_stem_with_pooling():
    """Heights 1 to 8 work but are rejected; height 0 is accepted and crashes."""
    stem = nn.Sequential(
        nn.Conv2d(3, 4, 7, stride=2, padding=3),
        nn.MaxPool2d(3, stride=2, padding=1),
        nn.Conv2d(4, 4, 3, stride=2, padding=1),
    )

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = stem

        def forward(self, x):
            return self.stem(x)

    return make_case(
        Net(),
        {"b": 2, "h": 40},
        {"x": ["b", "3", "h", "16"]},
        "h >= 1",
        [["b", "4", "(h + 7) // 8", "2"]],
        {"b": upto(2), "h": upto(42)},
    )


def rows_from_flat_multiple():
    """Size 1 is inside the declared range, yet a guard rejects it at run time."""

    class Net(nn.Module):
        def forward(self, packed, scale):
            rows = packed.view(3, -1)
            return rows[0] * scale + rows[2]

    return make_case(
        Net(),
        {"n": 4},
        {"packed": ["3 * n"], "scale": ["n"]},
        "True",
        [["n"]],
        {"n": upto(12)},
    )


def flatten_then_split_by_twenty():
    """A reshape that is valid for every row count is guarded on that count."""

    class Net(nn.Module):
        def forward(self, x):
            return x.reshape(20, -1).relu()

    return make_case(
        Net(),
        {"n": 64},
        {"x": ["n", "40"]},
        "True",
        [["20", "2 * n"]],
        {"n": upto(65)},
    )


def branch_on_two_known_sizes():
    """A membership test on a size specialises that size to the example's."""

    class Net(nn.Module):
        def forward(self, x):
            if x.shape[0] not in (2, 4):
                raise ValueError("two or four views")
            return x.reshape(2, -1, 3).mean(0)

    return make_case(
        Net(),
        {"n": 4},
        {"x": ["n", "3"]},
        "n % 2 == 0",
        [["n // 2", "3"]],
        {"n": upto(12)},
        eager_valid="n == 2 or n == 4",
    )


def broadcast_bias_over_batch():
    """Two dynamic batch sizes are merged, so a broadcast batch of 1 is rejected."""

    class Net(nn.Module):
        def forward(self, x, bias):
            return x + bias

    return make_case(
        Net(),
        {"b": 3, "c": 3},
        {"x": ["b", "4"], "bias": ["c", "4"]},
        "b == c or b == 1 or c == 1",
        [["c if b == 1 else b", "4"]],
        {"b": upto(5), "c": upto(5)},
    )


def keep_first_five_columns():
    """A clamping slice is guarded to the example's side; the suggested fix fails."""

    class Net(nn.Module):
        def forward(self, x):
            return x[:, :5] * 2

    return make_case(
        Net(),
        {"t": 9},
        {"x": ["2", "t"]},
        "True",
        [["2", "min(t, 5)"]],
        {"t": upto(12)},
    )


def example_batch_of_one():
    """An example batch of 1 is specialised although no operator depends on it."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.proj = nn.Linear(4, 2)

        def forward(self, x):
            return self.proj(x).relu()

    return make_case(
        Net(),
        {"b": 1},
        {"x": ["b", "4"]},
        "True",
        [["b", "2"]],
        {"b": upto(6)},
    )


def chunk_into_three():
    """Every size from 5 up works, yet the suggested fix is the constant 9."""

    class Net(nn.Module):
        def forward(self, x):
            first, second, third = x.chunk(3)
            return first + 1, second + 2, third + 3

    return make_case(
        Net(),
        {"n": 9},
        {"x": ["n"]},
        "n == 0 or n == 3 or n >= 5",
        [["(n + 2) // 3"], ["(n + 2) // 3"], ["n - 2 * ((n + 2) // 3)"]],
        {"n": upto(20)},
    )


def unet_skip_concat():
    """Ten guards stand for 'multiples of 4', and they reject the valid size 4."""

    class Net(nn.Module):
        def forward(self, x):
            half = F.max_pool2d(x, 2)
            quarter = F.max_pool2d(half, 2)
            half = torch.cat([half, F.interpolate(quarter, scale_factor=2.0)], 1)
            return torch.cat([x, F.interpolate(half, scale_factor=2.0)], 1)

    return make_case(
        Net(),
        {"h": 16, "w": 24},
        {"x": ["1", "2", "h", "w"]},
        "h >= 4 and w >= 4 and h % 4 == 0 and w % 4 == 0",
        [["1", "6", "h", "w"]],
        {"h": upto(21), "w": upto(21)},
    )


# Sizes that torch accepts and should not


def squeeze_then_softmax():
    """Batch 1 is accepted, but the squeeze drops it and the graph crashes."""

    class Net(nn.Module):
        def forward(self, x):
            return x.mean((2, 3), keepdim=True).squeeze().softmax(1)

    return make_case(
        Net(),
        {"b": 3},
        {"x": ["b", "5", "2", "2"]},
        "b != 1",
        [["b", "5"]],
        {"b": upto(6)},
    )


def single_step_branch():
    """Length 1 is accepted and silently takes the multi-step branch."""

    class Net(nn.Module):
        def forward(self, x):
            if x.shape[0] > 1:
                return x - x.mean(0)
            return x + 0

    return make_case(
        Net(),
        {"t": 4},
        {"x": ["t", "3"]},
        "True",
        [["t", "3"]],
        {"t": upto(6)},
        matches_eager="t != 1",
    )


def learned_positions_by_arange():
    """Lengths beyond the position table are accepted and then crash."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.positions = nn.Embedding(16, 4)

        def forward(self, x):
            return x + self.positions(torch.arange(x.shape[1]))

    return make_case(
        Net(),
        {"b": 2, "t": 5},
        {"x": ["b", "t", "4"]},
        "t <= 16",
        [["b", "t", "4"]],
        {"b": upto(2), "t": upto(20)},
    )


def contiguous_then_view():
    """The contiguous call is dropped, and strided inputs pass the guards."""

    class Net(nn.Module):
        def forward(self, x):
            return x.contiguous().view(-1) * 2

    return make_case(
        Net(),
        {"n": 3, "m": 5},
        {"x": ["n", "m"]},
        "True",
        [["n * m"]],
        {"n": upto(4), "m": upto(4)},
    )


def contiguous_then_update_in_place():
    """The contiguous call is dropped, so a strided input is silently overwritten."""

    class Net(nn.Module):
        def forward(self, x):
            return x.contiguous().add_(1).relu()

    return make_case(
        Net(),
        {"n": 3, "m": 5},
        {"x": ["n", "m"]},
        "True",
        [["n", "m"]],
        {"n": upto(4), "m": upto(4)},
    )


# Data-dependent sizes


def nested_threshold_counts():
    """The third check follows from the first two, but export fails without it."""

    class Net(nn.Module):
        def forward(self, x):
            few, some, many = ((x > limit).sum().item() for limit in (1, 0, -1))
            torch._check(few <= some)
            torch._check(some <= many)
            torch._check(few <= many)
            return x * 2 if few <= many else x

    return make_case(
        Net(),
        {"n": 8},
        {"x": ["n"]},
        "True",
        [["n"]],
        {"n": upto(12)},
    )


def best_of_filtered_scores():
    """Nothing records that the reduction needs at least one selected score."""

    class Net(nn.Module):
        def forward(self, scores):
            kept = scores[scores >= scores.mean()]
            return kept.sort(descending=True).values[:3], kept.max()

    return make_case(
        Net(),
        {"n": 8},
        {"scores": ["n"]},
        "n >= 1",
        [[None], []],
        {"n": upto(12)},
    )


def route_tokens_by_counts():
    """Splitting by counts and joining again loses the original row count."""

    class Net(nn.Module):
        def forward(self, x):
            expert = x.argmax(1)
            counts = (expert[:, None] == torch.arange(3)).sum(0).tolist()
            parts = x[expert.argsort()].split(counts)
            return torch.cat([part * (i + 1) for i, part in enumerate(parts)])

    return make_case(
        Net(),
        {"n": 8},
        {"x": ["n", "3"]},
        "True",
        [["n", "3"]],
        {"n": upto(12)},
    )


# Fake metadata that differs from eager mode


def batch_norm_then_contiguous_view():
    """Wrong strides drop a needed copy, so the graph crashes on its own example."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            y = self.norm(x.transpose(1, 2)).transpose(1, 2)
            return y.contiguous().view(-1)

    return make_case(
        Net(),
        {"b": 2, "t": 3},
        {"x": ["b", "t", "4"]},
        "b == 0 or t <= 1",
        [["4 * b * t"]],
        {"b": upto(4), "t": upto(6)},
        eager_valid="True",
    )


def normal_with_mixed_precision():
    """The recorded dtype is float32; the real output is float16."""

    class Net(nn.Module):
        def forward(self, x):
            return torch.normal(x.half(), torch.zeros_like(x))

    return make_case(
        Net(),
        {"n": 4},
        {"x": ["n"]},
        "True",
        [["n"]],
        {"n": upto(5)},
    )


# Needless or unexplained recompilation under torch.compile(dynamic=True)


def square_first_image():
    """A square first image ties height to width, and the next one recompiles."""

    class Net(nn.Module):
        def forward(self, x):
            return x.relu()

    return make_case(
        Net(),
        {"h": 8, "w": 8},
        {"x": ["1", "3", "h", "w"]},
        "True",
        [["1", "3", "h", "w"]],
        {"h": upto(9), "w": upto(9)},
    )


def python_loop_over_steps():
    """Every length recompiles, and the logged reason does not name the loop."""

    class Net(nn.Module):
        def forward(self, x):
            state = x[0]
            for step in range(1, x.shape[0]):
                state = (state + x[step]).tanh()
            return state

    return make_case(
        Net(),
        {"t": 4},
        {"x": ["t", "20"]},
        "t >= 4",
        [["20"]],
        {"t": upto(10)},
        eager_valid="t >= 1",
        matches_eager="t == 4",
    )


CASES = [f for f in list(globals().values()) if getattr(f, "__module__", None) == __name__]
