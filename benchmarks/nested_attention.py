"""The time to analyse an attention block in each nested layout, against Dynamo's to trace one.

Dynamo can trace only the jagged block, and on the CPU it breaks the graph at the attention call.
Each figure is the least CPU time of several runs, with our caches and Dynamo's cleared before each.
"""

import sys
from functools import partial

from _measure import cold_seconds

import shapeproof

GOAL = 0.1
REPEATS = 7


def blocks():
    import torch.nn.functional as F

    from support.jagged_attention import JaggedAttention

    class StridedAttention(JaggedAttention):
        def heads(self, t):
            return t.reshape(t.size(0), -1, 8, 8).transpose(1, 2).contiguous()

        def forward(self, x):
            q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
            y = F.scaled_dot_product_attention(self.heads(q), self.heads(k), self.heads(v))
            return x + self.out(y.transpose(1, 2).contiguous().view(x.size(0), -1, 64))

    return {"jagged": JaggedAttention(), "nested": StridedAttention()}


def dynamo_seconds(block):
    """The first call under a backend that compiles nothing, less a later call."""
    import torch

    from support.jagged import jagged

    x, times = jagged([3, 5, 2], 64), []
    for _ in range(REPEATS):
        torch.compiler.reset()
        call = partial(torch.compile(block, backend="eager", dynamic=True), x)
        times.append(cold_seconds(call, repeats=1))
    return min(times) - cold_seconds(call)


def analysis_seconds(target, layout):
    def analyse():
        verdict = shapeproof.analyze(target, inputs={"x": f"{layout}[b, *j, 64]"}).verdict
        if verdict != "proved":
            raise SystemExit(f"the {layout} block is {verdict}")

    return cold_seconds(analyse, REPEATS)


def main():
    from torch.fx import symbolic_trace

    models = blocks()
    dynamo = dynamo_seconds(models["jagged"])
    print(f"Dynamo traces the jagged block in {1000 * dynamo:.1f} ms")
    met = True
    for layout, model in models.items():
        for what, target in (("FX graph", symbolic_trace(model)), ("module, with capture", model)):
            seconds = analysis_seconds(target, layout)
            print(
                f"{layout} {what}: {1000 * seconds:.1f} ms, {seconds / dynamo:.3f} of Dynamo's time"
            )
            met = met and seconds / dynamo < GOAL
    print(f"goal, under {GOAL} for each: {'met' if met else 'MISSED'}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
