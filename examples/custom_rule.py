"""Give a custom operator a rule, and check the rule against the real kernel."""

import torch

import shapeproof


@torch.library.custom_op("example::pool_tokens", mutates_args=())
def pool_tokens(x: torch.Tensor, group: int) -> torch.Tensor:
    return x.unflatten(1, (-1, group)).mean(2)


@pool_tokens.register_fake
def _(x, group):
    # Like most fake kernels, it gives the result's shape and checks nothing.
    return x.new_empty(x.shape[0], x.shape[1] // group, x.shape[2])


def pool_tokens_rule(ctx, x, group):
    ctx.require(x.ndim == 3, "it takes [batch, tokens, width]")
    batch, tokens, width = x.shape
    ctx.require(tokens % group == 0, f"the tokens are pooled in groups of {group}")
    return x.new_empty([batch, tokens // group, width])


class Model(torch.nn.Module):
    def forward(self, x):
        return pool_tokens(x, 4).relu()


if __name__ == "__main__":
    inputs = {"x": "[b, s, 16]"}
    print("without a rule:", shapeproof.analyze(Model(), inputs).verdict)

    shapeproof.rule(pool_tokens)(pool_tokens_rule)  # Or as a decorator.
    analysis = shapeproof.analyze(Model(), inputs)
    guards = [guard["condition"] for guard in analysis.to_dict()["guards"]]
    print("with a rule:", analysis.verdict, guards)
    print(shapeproof.crosscheck(Model(), torch.randn(2, 8, 16)))
