"""Custom operators for tests. Importing this module defines them, once."""

import torch
from torch import Tensor
from torch.library import custom_op

ops = torch.ops.shapeproof_tests
_library = torch.library.Library("shapeproof_tests", "FRAGMENT")


@custom_op("shapeproof_tests::pairs", mutates_args=())
def pairs(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2).sum(-1)


@pairs.register_fake
def _(x):
    torch._check(x.shape[-1] % 2 == 0)
    return x.new_empty(*x.shape[:-1], x.shape[-1] // 2)


@custom_op("shapeproof_tests::at_most_four", mutates_args=())
def at_most_four(x: Tensor) -> Tensor:
    return x[:4].clone()


@at_most_four.register_fake
def _(x):
    return x.new_empty(4) if x.shape[0] > 4 else torch.empty_like(x)


@custom_op("shapeproof_tests::positives", mutates_args=())
def positives(x: Tensor) -> Tensor:
    return x[x > 0]


@positives.register_fake
def _(x):
    count = torch.library.get_ctx().new_dynamic_size()
    torch._check(count <= x.numel())
    return x.new_empty(count)


@custom_op("shapeproof_tests::shift_", mutates_args=("x",))
def shift_(x: Tensor, by: int) -> None:
    x.add_(by)


@custom_op("shapeproof_tests::shifted", mutates_args=())
def shifted(x: Tensor) -> Tensor:
    return x + 100


shifted.register_fake(torch.zeros_like)


@custom_op("shapeproof_tests::misdescribed", mutates_args=())
def misdescribed(x: Tensor) -> Tensor:
    return torch.cat([x, x])


misdescribed.register_fake(torch.empty_like)


@custom_op("shapeproof_tests::undescribed", mutates_args=())
def undescribed(x: Tensor) -> Tensor:
    return x.clone()


_library.define("composite(Tensor x, Tensor w) -> Tensor")
_library.impl("composite", lambda x, w: (x @ w).t(), "CompositeImplicitAutograd")
_library.define("with_meta(Tensor x) -> Tensor")
_library.impl("with_meta", lambda x: x.repeat(2), "CPU")
_library.impl("with_meta", lambda x: x.new_empty(2 * x.shape[0]), "Meta")
