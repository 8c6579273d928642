"""`cond` and `vmap` as steps of random programs. Their bodies are dense steps."""

import torch
from torch._functorch import predispatch

from support.dense_steps import RANKED, STEPS
from support.random_graphs import NAMESPACE, Builder, NoOperandError, _try, step_table

CONTROL_STEPS, step = step_table()


def _function(body):
    return eval(f"lambda x, y: ({body},)", dict(NAMESPACE))


def _tracer(*values):
    return next((value.tracer for value in values if isinstance(value, torch.fx.Proxy)), None)


def cond(predicate, then, otherwise, *operands):
    tracer = _tracer(predicate, *operands)
    if tracer is None:
        return _function(then if predicate else otherwise)(*operands)[0]
    graphs = []
    for body in (then, otherwise):
        name = tracer.get_fresh_qualname("branch")
        tracer.root.add_module(name, torch.fx.symbolic_trace(_function(body)))
        graphs.append(tracer.create_proxy("get_attr", name, (), {}))
    arguments = (predicate, *graphs, operands)
    return tracer.create_proxy("call_function", torch.ops.higher_order.cond, arguments, {})[0]


def vmap(body, in_dim, out_dim, x, y):
    tracer = _tracer(x, y)
    if tracer is None:
        return torch.vmap(_function(body), (in_dim, None), out_dim)(x, y)[0]

    def marker(name, *arguments):
        return tracer.create_proxy("call_function", getattr(predispatch, name), arguments, {})

    size = torch.ops.aten.sym_size.int(x, in_dim)
    marker("_vmap_increment_nesting", size, "error")
    (result,) = _function(body)(marker("_add_batch_dim", x, in_dim, 1), y)
    result = marker("_remove_batch_dim", result, 1, size, out_dim)
    marker("_vmap_decrement_nesting")
    return result


NAMESPACE.update(cond=cond, vmap=vmap)


def _body(b, x, y, test=lambda result: True):
    """The source of a dense call on `x` and `y` that runs, and its result."""
    inner = Builder(b.rng)
    for _ in range(12):
        inner.values = {"x": x.clone(), "y": y.clone()}
        try:
            call = b.rng.choice(STEPS)(inner)
        except NoOperandError:
            continue
        # Subgraphs own no constants, and may not write to their operands.
        if "torch.tensor" not in call and "_." not in call:
            result = _try(inner, call)
            if isinstance(result, torch.Tensor) and test(result):
                return call, result
    raise NoOperandError


@step(8)
def branches(b):
    x, y = b.tensor(), b.tensor()
    operands = b.values[x], b.values[y]
    then, first = _body(b, *operands)
    otherwise, _ = _body(b, *operands, lambda t: (t.dtype, t.dim()) == (first.dtype, first.dim()))
    predicate = f"{b.size()} {b.pick('>', '<=', '% 2 ==', '!=')} {b.pick(0, 1, 2, 3)}"
    return f"cond({predicate}, {then!r}, {otherwise!r}, {x}, {y})"


@step(8)
def mapped(b):
    x, y = b.tensor(lambda t: t.numel(), RANKED), b.tensor()
    dim = b.rng.randrange(b.ndim(x))
    body, result = _body(b, b.values[x].select(dim, 0), b.values[y])
    return f"vmap({body!r}, {dim}, {b.rng.randint(0, result.dim())}, {x}, {y})"
