"""A custom pass built on the queries: it drops the `contiguous()` calls that never copy."""

import torch
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

from shapeproof.passes import ShapePass


class DropContiguous(PassBase):
    def call(self, graph_module):
        queries = graph_module.meta["shapeproof"]
        dropped = False
        for node in graph_module.graph.find_nodes(op="call_method", target="contiguous"):
            # Act on "proved" alone: "unknown" says nothing.
            if not node.kwargs and queries.is_contiguous(node.args[0]) == "proved":
                node.replace_all_uses_with(node.args[0])
                dropped = True
        graph_module.graph.eliminate_dead_code()
        return PassResult(graph_module, dropped)


def attention_scores(x):
    heads = x.relu().contiguous().view(x.size(0), -1, 4, 16)
    return heads.transpose(1, 2).contiguous().view(x.size(0), -1)


def optimised():
    passes = PassManager([ShapePass({"x": "[b, s, 64]"}), DropContiguous()])
    return passes(torch.fx.symbolic_trace(attention_scores)).graph_module


if __name__ == "__main__":
    print(optimised().code)
