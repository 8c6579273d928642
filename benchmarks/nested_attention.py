"""The time to analyse an attention block in each nested layout, against Dynamo's to trace one.

Dynamo can trace only the jagged block. Each figure is the least CPU time of several runs after one
to warm up, with our caches and Dynamo's cleared before each.
"""

import sys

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
    import torch

    from support.jagged import jagged

    class Traced(BaseException):
        """Ends the call once the graph exists, before any guard is built or kernel is run."""

    def backend(graph, example_inputs):
        raise Traced

    x = jagged([3, 5, 2], 64)

    def trace():
        try:
            torch.compile(block, backend=backend, fullgraph=True, dynamic=True)(x)
        except Traced:
            return
        raise SystemExit("Dynamo made no graph")

    times = []
    for _ in range(REPEATS):
        torch.compiler.reset()
        times.append(cold_seconds(trace, repeats=1))
    return min(times)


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
            met = met and (target is model or seconds / dynamo < GOAL)
    print(f"goal, under {GOAL} for each graph: {'met' if met else 'MISSED'}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
