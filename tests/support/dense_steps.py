"""The dense operators of which random programs are made."""

import torch

from support.random_graphs import listed, step_table

STEPS, step = step_table()
RANKED = range(1, 6)


@step(5)
def arange(b):
    return b.pick(
        *[f"aten.arange.default({b.size()})"] * 3,
        f"aten.arange.start({b.number()}, {b.size()})",
        f"aten.arange.start_step({b.size()}, {b.number()}, {b.pick(-1, -2)})",
        f"aten.arange.start_step({b.number()}, {b.size()}, {b.pick(2, 3)})",
    )


@step(2)
def factory(b):
    dtype = b.pick("torch.int64", "torch.int64", "torch.float32", "torch.bool")
    sizes = listed([b.size() for _ in range(b.pick(1, 1, 2))])
    return b.pick(
        f"aten.ones.default({sizes}, dtype={dtype})",
        f"aten.zeros_like.default({b.tensor()}, dtype={dtype})",
        f"aten.full.default({sizes}, {b.number()}, dtype={dtype})",
        f"aten.new_zeros.default({b.tensor()}, {sizes}, dtype={dtype})",
    )


@step(2)
def constant(b):
    """Adding a symbolic zero keeps the tracer from folding what follows."""
    rows = [[b.rng.randint(-1, 5) for _ in range(4)] for _ in range(b.pick(1, 2))]
    return f"aten.add.Tensor(torch.tensor({b.pick(rows, rows[0])}), {b.size()} * 0)"


@step(4)
def reorder(b):
    x = b.tensor()
    order = b.rng.sample(range(b.ndim(x)), b.ndim(x))
    return b.pick(
        f"aten.transpose.int({x}, {b.dim(x)}, {b.dim(x)})",
        f"aten.permute.default({x}, {order})",
        *[f"aten.unsqueeze.default({x}, {b.dim(x, 1)})"] * 2,
        f"aten.squeeze.dim({x}, {b.dim(x)})",
    )


@step(5)
def part(b):
    x = b.tensor(ndim=RANKED)
    dim, start, end = b.dim(x), b.pick(None, b.number(), 1), b.pick(None, b.number(), -1)
    return b.pick(
        *[f"aten.slice.Tensor({x}, {dim}, {start}, {end}, {b.pick(1, 1, 1, 2)})"] * 5,
        *[f"aten.select.int({x}, {dim}, {b.number(-2, 2)})"] * 2,
        f"aten.narrow.default({x}, {dim}, {b.number(-2, 2)}, {b.number(0, 3)})",
        f"aten.chunk.default({x}, {b.pick(2, 3)}, {dim})[{b.pick(0, 1)}]",
        f"aten.split.Tensor({x}, {b.pick(1, 2, 3)}, {dim})[{b.pick(0, 1)}]",
        f"aten.unfold.default({x}, {dim}, {b.pick(1, 2, 3)}, {b.pick(1, 2)})",
        f"aten.diagonal.default({x}, {b.pick(-1, 0, 1)}, {dim}, {b.dim(x)})",
    )


@step(4)
def reshape(b):
    x = b.tensor(ndim=RANKED)
    sizes, dim = b.sizes_of(x), b.rng.randrange(b.ndim(x))
    target = b.pick(
        [-1],
        [*sizes[:dim], -1],
        [-1, *sizes[dim + 1 :]],
        [*sizes[:dim], b.pick(2, 3), -1, *sizes[dim + 1 :]],
        sizes[::-1],
        [b.size(), -1],
    )
    return f"aten.{b.pick('view', 'reshape')}.default({x}, {listed(target)})"


@step(2)
def expand(b):
    x = b.tensor()
    sizes = [b.size() if size == 1 else -1 for size in b.values[x].shape]
    return f"aten.expand.default({x}, {listed([b.size()] * b.pick(0, 1) + sizes)})"


@step(3)
def rearrange(b):
    x, widths = b.tensor(ndim=RANKED), listed([b.number(-1, 2), b.number(-1, 2)])
    return b.pick(
        f"aten.flip.default({x}, [{b.dim(x)}])",
        f"aten.roll.default({x}, [{b.number()}], [{b.dim(x)}])",
        f"aten.repeat.default({x}, {[b.pick(1, 1, 2) for _ in range(b.ndim(x) + b.pick(0, 1))]})",
        f"aten.repeat_interleave.self_int({x}, {b.pick(2, 3)}, {b.dim(x)})",
        f"aten.constant_pad_nd.default({x}, {widths}, {b.pick(0, 1)})",
        f"aten.{b.pick('tril', 'triu')}.default({x}, {b.pick(-1, 0, 1)})",
        f"aten.clone.default({x})",
        f"aten.contiguous.default({x})",
    )


@step(3)
def join(b):
    x = b.tensor(ndim=RANKED)
    parts = listed([x, *[b.like(x) for _ in range(b.pick(1, 1, 2))]])
    return f"aten.{b.pick('cat', 'cat', 'stack')}.default({parts}, {b.dim(x)})"


@step(4)
def binary(b):
    name = b.pick("add.Tensor", "sub.Tensor", "mul.Tensor", "minimum.default", "maximum.default")
    x = b.tensor()
    return f"aten.{name}({x}, {b.tensor(lambda t: t.dtype == b.values[x].dtype)})"


@step(7)
def integer_arithmetic(b):
    x, divisor = b.integers(), b.pick(2, 3, -2, b.size())
    return b.pick(
        *[f"aten.{b.pick('add', 'sub', 'mul')}.Tensor({x}, {b.number()})"] * 4,
        f"aten.rsub.Scalar({x}, {b.number()})",
        f"aten.{b.pick('neg', 'abs', 'sign', 'bitwise_not')}.default({x})",
        f"aten.{b.pick('remainder', 'fmod')}.Scalar({x}, {divisor})",
        f"aten.div.Tensor_mode({x}, {divisor}, rounding_mode={b.pick('floor', 'trunc')!r})",
        f"aten.floor_divide.default({x}, {b.integers()})",
        f"aten.clamp.default({x}, {b.pick(None, 0, b.number())}, {b.number()})",
        f"aten.bitwise_and.Scalar({x}, {b.pick(1, 3, 6)})",
        f"aten.mul.Tensor({x}, {b.pick(40, 100)})",
    )


@step(3)
def cast(b):
    dtype = b.pick(
        *["int64"] * 4, "float32", "float32", "uint8", "int8", "int32", "bool", "float16"
    )
    return f"aten.to.dtype({b.tensor()}, torch.{dtype})"


@step(3)
def float_arithmetic(b):
    x = b.tensor(lambda t: t.dtype != torch.bool)
    return b.pick(
        f"aten.{b.pick('mul', 'div', 'add')}.Tensor({x}, {b.pick(0.5, 0.7, 1.5, 3.0)})",
        f"aten.{b.pick('relu', 'floor', 'ceil', 'round', 'sqrt', 'log')}.default({x})",
        f"aten.to.dtype(aten.mul.Tensor({x}, {b.pick(0.5, 0.7, 1.3)}), torch.int64)",
    )


@step(3)
def compare(b):
    name, x = b.pick("lt", "le", "gt", "ge", "eq", "ne"), b.tensor()
    return b.pick(
        f"aten.{name}.Scalar({x}, {b.number(0, 3)})", f"aten.{name}.Tensor({x}, {b.tensor()})"
    )


@step(3)
def choose(b):
    mask, x = b.mask(), b.tensor()
    return b.pick(
        f"aten.where.self({mask}, {x}, {b.tensor()})",
        f"aten.masked_fill.Scalar({x}, {mask}, {b.pick(0, 1, -1)})",
        f"aten.{b.pick('logical_and', 'logical_or', 'logical_xor')}.default({mask}, {b.mask()})",
        f"aten.bitwise_not.default({mask})",
    )


@step(4)
def reduce(b):
    x = b.tensor()
    dim, keep = b.dim(x), b.pick(True, False)
    return b.pick(
        f"aten.sum.dim_IntList({x}, [{dim}], {keep})",
        f"aten.{b.pick('sum', 'max', 'min', 'any', 'all')}.default({x})",
        f"aten.{b.pick('amax', 'amin')}.default({x}, [{dim}], {keep})",
        f"aten.argmax.default({x}, {dim}, {keep})",
        *[f"aten.cumsum.default({x}, {dim})"] * 2,
        f"aten.sort.default({x}, {dim})[{b.pick(0, 1)}]",
        f"aten.topk.default({x}, {b.number(1, 3)}, {dim})[{b.pick(0, 1)}]",
    )


@step(5)
def write(b):
    x = b.tensor()
    other = b.tensor(lambda t: t.dtype == b.values[x].dtype)
    return b.pick(
        *[f"aten.{b.pick('add_', 'mul_')}.Tensor({x}, {b.number()})"] * 3,
        f"aten.add_.Tensor({x}, {other})",
        *[f"aten.copy_.default({x}, {b.tensor()})"] * 2,
        f"aten.fill_.Scalar({x}, {b.number()})",
        f"aten.zero_.default({x})",
        f"aten.clamp_.default({x}, 0, {b.number(0, 3)})",
    )


@step(4)
def write_to_part(b):
    x, end = b.tensor(ndim=RANKED), b.pick(None, -1, 3)
    view = b.pick(
        f"aten.slice.Tensor({x}, {b.dim(x)}, {b.number(-2, 2)}, {end}, {b.pick(1, 2)})",
        f"aten.select.int({x}, {b.dim(x)}, {b.pick(0, 1, -1)})",
        f"aten.diagonal.default({x})",
        f"aten.view.default({x}, [-1])",
    )
    return f"aten.{b.pick('add_.Tensor', 'fill_.Scalar')}({view}, {b.number()})"


@step(7)
def look_up(b):
    x, index = b.tensor(ndim=RANKED), b.indices()
    skipped = [None] * b.rng.randrange(b.ndim(x))
    return b.pick(
        f"aten.embedding.default({x}, {index})",
        f"aten.index_select.default({x}, {b.dim(x)}, {index})",
        f"aten.gather.default({x}, {b.dim(x)}, {index})",
        *[f"aten.index.Tensor({x}, {listed([*skipped, index])})"] * 2,
        f"aten.index.Tensor({x}, {listed([index, *skipped[1:], b.indices()])})",
        f"aten.take.default({x}, {index})",
        f"aten.one_hot.default({index}, {b.pick(-1, 5, b.size())})",
    )


@step(3)
def put(b):
    x, index, form = b.tensor(ndim=RANKED), b.indices(), b.pick("", "_")
    values = b.tensor(lambda t: t.dtype == b.values[x].dtype)
    return b.pick(
        f"aten.index_put{form}.default({x}, [{index}], {values}, {b.pick(True, False)})",
        f"aten.scatter{form}.value({x}, {b.dim(x)}, {index}, {b.pick(0, 1)})",
        f"aten.scatter_add{form}.default({x}, {b.dim(x)}, {index}, {values})",
        f"aten.index_{b.pick('add', 'copy')}{form}.default({x}, {b.dim(x)}, {index}, {values})",
        f"aten.index_fill{form}.int_Scalar({x}, {b.dim(x)}, {index}, 1)",
    )


@step(2)
def resample(b):
    """Indices as interpolation and frame sampling compute them."""
    steps, scale = f"aten.arange.default({b.size()})", f"({b.size()} / {b.size()})"
    centres = f"aten.add.Tensor({steps}, {b.pick(0.0, 0.5)})"
    return b.pick(
        f"aten.to.dtype(aten.mul.Tensor({centres}, {scale}), torch.int64)",
        f"aten.to.dtype(aten.linspace.default(0, {b.size()} - 1, {b.number(1, 4)}), torch.int64)",
        f"aten.sub.Tensor(aten.unsqueeze.default({steps}, 1), {b.indices((1, 2))})",
    )


@step(2)
def by_contents(b):
    x = b.tensor()
    whole = b.values[x].dtype != torch.bool and not b.values[x].is_floating_point()
    return b.pick(
        f"aten.nonzero.default({x})",
        f"aten.index.Tensor({x}, [{b.mask(RANKED)}])",
        f"aten.masked_select.default({x}, {b.mask()})",
        f"aten._unique2.default({x}, True, True, True)[{b.pick(0, 1, 2)}]",
        *[f"aten.item.default(aten.{b.pick('sum', 'max')}.default({x}))"] * 2 * whole,
        *[f"aten.bincount.default({x})", f"aten.repeat_interleave.Tensor({x})"] * whole,
    )


@step(3)
def layer(b):
    x = b.tensor(lambda t: t.dtype == torch.float32, (2, 3, 4))
    kernel, stride, padding = b.pick(1, 2, 3), b.pick(1, 2), b.pick(0, 1)
    channels = b.values[x].shape[-3] if b.ndim(x) > 2 else 1
    weight = f"aten.new_ones.default({x}, [2, {channels}, {kernel}, {kernel}])"
    window = f"[{kernel}, {kernel}], [{stride}, {stride}], [{padding}, {padding}]"
    return b.pick(
        f"aten.conv2d.default({x}, {weight}, None, [{stride}, {stride}], [{padding}, {padding}])",
        f"aten.{b.pick('max', 'avg')}_pool2d.default({x}, {window})",
        f"aten.matmul.default({x}, {b.floats(RANKED)})",
        f"aten.softmax.int({x}, {b.dim(x)})",
    )
