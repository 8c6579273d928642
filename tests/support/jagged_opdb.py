"""PyTorch's own samples for jagged operators, analysed as a user's function would be."""

import random
import warnings
from collections import Counter

import torch
from torch.testing._internal.opinfo.definitions.nested import njt_op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

import shapeproof
from support.jagged import disagreement

OPS = [op for op in njt_op_db if op.supports_njt and torch.float32 in op.supported_dtypes("cpu")]


def as_function(op, sample):
    """The call as a function of the sample's tensors alone, and those tensors."""
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors))
        first, args, kwargs = tree_unflatten([given.get(i, v) for i, v in enumerate(leaves)], tree)
        return op.op(first, *args, **kwargs)

    return function, tuple(leaves[i] for i in places)


def outcome(op, sample):
    """`agrees`, `unanswered` or `disagrees`, with the reason."""
    function, tensors = as_function(op, sample)
    try:
        analysis = shapeproof.analyze(function, example_inputs=tensors, allow_empty=True)
    except shapeproof.Error as error:
        return "unanswered", str(error)[:150]
    if not analysis.exact:
        return "unanswered", analysis.doubts[0].reason[:150]
    words = disagreement(analysis, function, tensors)
    return ("disagrees" if words else "agrees"), words


def sweep(ops=OPS, per_op=None, seed=0):
    """Counts of `(outcome, operator, reason)` over all samples, or over `per_op` of each."""
    counts = Counter()
    choice = random.Random(seed)
    for op in ops:
        torch.manual_seed(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            samples = list(op.sample_inputs("cpu", torch.float32, requires_grad=False))
            if per_op is not None and per_op < len(samples):
                samples = choice.sample(samples, per_op)
            for sample in samples:
                kind, reason = outcome(op, sample)
                where = f" [{sample.name}]" if kind == "disagrees" else ""
                counts[kind, op.full_name, reason + where] += 1
    return counts


def totals(counts):
    result = Counter()
    for (kind, _, _), count in counts.items():
        result[kind] += count
    return result
