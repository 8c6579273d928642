"""Random programs over strided nested tensors, and real inputs in random layouts."""

import operator

import torch

aten = torch.ops.aten
DTYPES = [torch.float32] * 6 + [torch.float64, torch.int64, torch.bool]
UNARY = "abs neg relu gelu silu tanh sgn sin sqrt isnan logical_not detach alias clone".split()  # noqa: SIM905
UNARY += "abs_ relu_ gelu_ silu_ tanh_ neg_ zero_ normal_ contiguous contiguous exp".split()  # noqa: SIM905
LIKE = ["empty_like", "ones_like", "zeros_like", "randn_like", "clone"]
QUERIES = ["values", "_nested_tensor_size", "_nested_tensor_storage_offsets", "sym_numel"]


def sizes_of(tensor):
    return tensor._nested_tensor_size().tolist()


def packed(shapes, dtype=torch.float32):
    return torch.nested.nested_tensor([torch.zeros(shape, dtype=dtype) for shape in shapes])


def scattered(rng, shapes, dtype):
    """Components in a layout that is contiguous, nearly so, or arbitrary."""
    plain = packed(shapes, dtype)
    strides = plain._nested_tensor_strides().clone()
    offsets = plain._nested_tensor_storage_offsets().clone()
    style = rng.choice(["plain", "plain", "slack", "gaps", "one stride", "doubled", "wild"])
    if style == "gaps":
        offsets += torch.tensor([rng.randrange(3) for _ in shapes]).cumsum(0)
    elif style == "one stride":
        strides[rng.randrange(len(shapes)), rng.randrange(len(shapes[0]))] = rng.randrange(5)
    elif style == "doubled":
        strides, offsets = strides * 2, offsets * 2
    elif style == "wild":
        strides.apply_(lambda _: rng.randrange(5))
        offsets.apply_(lambda _: rng.randrange(5))
    sizes = plain._nested_tensor_size()
    reach = (offsets + ((sizes - 1) * strides).sum(1) + 1) * (sizes.prod(1) > 0)
    length = int(reach.max()) + (style != "plain") * rng.choice([0, 1, 2, 4, 12])
    return torch._nested_view_from_buffer(torch.zeros(length, dtype=dtype), sizes, strides, offsets)


class Inputs:
    """The specs of a program's inputs."""

    def __init__(self, rng):
        self.allow_empty = rng.random() < 0.25
        self.batch = rng.choice(["b", "b", "b", 1, 2, 3])
        self.dtype = rng.choice(DTYPES)
        dims = ["*n", *rng.choices([4, 4, 2, 1, "d", "*m"], k=rng.choice([0, 1, 1, 1, 2]))]
        if rng.random() < 0.25:
            rng.shuffle(dims)
        self.dims = [dims]
        if rng.random() < 0.4:
            self.dims.append([rng.choice([dim, dim, "*k"]) if dim == "*n" else dim for dim in dims])
        self.any = [rng.random() < 0.35 for _ in self.dims]

    def specs(self):
        dtype = str(self.dtype).removeprefix("torch.")
        return {
            f"x{k}": f"nested[{', '.join(map(str, [self.batch, *dims]))}]@{dtype}" + "@any" * free
            for k, (dims, free) in enumerate(zip(self.dims, self.any))
        }

    def sample(self, rng):
        count = rng.randint(1, 4) if self.batch == "b" else self.batch
        choices = [0, 1, 1, 2, 3, 4] if self.allow_empty else [1, 1, 2, 3, 4]
        columns = {"d": [rng.choice(choices)] * count}
        for name in ("*n", "*m", "*k"):
            regular = [rng.choice(choices)] * count
            columns[name] = regular if rng.random() < 0.3 else rng.choices(choices, k=count)
        if rng.random() < 0.6:
            columns["*k"] = columns["*n"]
        tensors = []
        for dims, free in zip(self.dims, self.any):
            shapes = list(zip(*[columns.get(dim, [dim] * count) for dim in dims]))
            tensors.append(
                scattered(rng, shapes, self.dtype) if free else packed(shapes, self.dtype)
            )
        return tensors


class Builder:
    """Grows a graph beside one real run of it, so that most calls make sense."""

    def __init__(self, rng, inputs):
        self.rng, self.graph = rng, torch.fx.Graph()
        self.real = {self.graph.placeholder(f"x{k}"): t for k, t in enumerate(inputs)}

    def call(self, op, *args, **kwargs):
        real_args = torch.fx.node.map_arg(args, self.real.__getitem__)
        node = self.graph.call_function(op, args, kwargs)
        self.real[node] = op(*real_args, **kwargs)
        return node

    def nested(self):
        nodes = [n for n, t in self.real.items() if getattr(t, "is_nested", False) and t.size(0)]
        return nodes[-1] if self.rng.random() < 0.6 else self.rng.choice(nodes)

    def dense(self, x, *sizes):
        dtype = self.real[x].dtype if self.rng.random() < 0.95 else torch.float64
        return self.call(aten.ones.default, list(sizes), dtype=dtype)

    def dim(self, x, extra=0):
        ndim = self.real[x].dim() + extra
        dim = self.rng.randrange(min(ndim - 1, int(self.rng.random() < 0.95)), ndim)
        return dim - ndim * self.rng.randrange(2)

    def shape(self, x):
        return sizes_of(self.real[x])[0]

    def partner(self, x):
        """A tensor that is likely to have the same sizes."""
        same = [
            node
            for node, t in self.real.items()
            if getattr(t, "is_nested", False) and sizes_of(t) == sizes_of(self.real[x])
        ]
        return self.rng.choice(same) if self.rng.random() < 0.85 else self.nested()

    def transposed(self, x):
        return self.call(aten.transpose.int, x, -1, -2)

    def pointwise(self, x):
        return self.call(getattr(aten, self.rng.choice(UNARY)).default, x)

    def like(self, x):
        options = self.rng.choice([{}, {"memory_format": torch.contiguous_format}])
        if self.rng.random() < 0.3:
            return self.call(aten.to.dtype, x, self.rng.choice(DTYPES), **options)
        return self.call(getattr(aten, self.rng.choice(LIKE)).default, x, **options)

    def scalar(self, x):
        op = self.rng.choice(
            [aten.add.Tensor, aten.mul.Tensor, aten.div.Scalar, aten.gt.Scalar, aten.fill_.Scalar]
        )
        if self.rng.random() < 0.3:
            op = self.rng.choice([aten.fill_.Tensor, aten.sub.Tensor, aten.mul_.Tensor])
            return self.call(op, x, self.dense(x, *self.rng.choice([(), (), (1,)])))
        return self.call(op, x, self.rng.choice([1, 0.5]))

    def binary(self, x):
        ops = [aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor]
        ops += [aten.add_.Tensor, aten.copy_.default, aten.is_same_size.default]
        ops += [aten.gelu_backward.default]
        return self.call(self.rng.choice(ops), x, self.partner(x))

    def masked(self, x):
        mask = self.call(aten.gt.Scalar, self.partner(x), 0)
        return self.rng.choice(
            [
                lambda: self.call(aten.masked_fill.Scalar, x, mask, 1),
                lambda: self.call(aten.where.self, mask, self.dense(x, *self.shape(x)[1:]), x),
                lambda: self.call(aten.all.dim, mask, self.dim(x), self.rng.random() < 0.7),
            ]
        )()

    def transpose(self, x):
        return self.call(aten.transpose.int, x, self.dim(x), self.dim(x))

    def split(self, x):
        if self.rng.random() < 0.5:
            parts = self.call(aten.chunk.default, x, self.rng.choice([1, 2, 2, 4]), -1)
        else:
            first = self.rng.randint(0, self.shape(x)[-1])
            parts = self.call(
                aten.split_with_sizes.default, x, [first, self.shape(x)[-1] - first], -1
            )
        return self.call(operator.getitem, parts, self.rng.randrange(len(self.real[parts])))

    def narrow(self, x):
        start = self.rng.choice([0, 0, 1, -1])
        return self.call(aten.narrow.default, x, 0, start, self.rng.choice([1, 1, 2]))

    def select(self, x):
        dim = self.rng.randrange(self.real[x].dim())
        return self.call(aten.select.int, x, dim, self.rng.choice([0, 0, 1, -1]))

    def squeeze(self, x):
        if self.rng.random() < 0.5:
            return self.call(aten.squeeze.dim, x, self.dim(x))
        return self.call(aten.unsqueeze.default, x, self.dim(x, 1))

    def reshape(self, x):
        shape, op = self.shape(x), self.rng.choice([aten.view.default, aten.reshape.default])
        if self.rng.random() < 0.15:
            return self.call(aten.reshape_as.default, x, self.partner(x))
        tail = torch.Size(shape[1:]).numel()
        options = [[-1, tail], [-1, 2, tail // 2], [-1, 1, tail], [-1] * len(shape), [-1, tail, 1]]
        options += [[torch.Size(shape).numel()], shape[::-1], [*shape[:1], -1, *shape[2:]]]
        return self.call(op, x, [self.call(aten.sym_size.int, x, 0), *self.rng.choice(options)])

    def linear(self, x):
        weight = self.dense(x, self.rng.choice([1, 2, 4]), self.shape(x)[-1])
        if self.real[x].dim() == 4:
            return self.call(aten.matmul.default, x, self.transposed(weight))
        if self.real[x].dim() == 2:
            return self.call(
                aten.embedding.default,
                weight,
                self.call(aten.zeros_like.default, x, dtype=torch.int64),
            )
        return self.call(aten.linear.default, x, weight)

    def product(self, x):
        op = self.rng.choice([aten.matmul.default, aten.matmul.default, aten.bmm.default])
        if self.rng.random() < 0.15:
            count = self.call(aten.sym_size.int, x, 0)
            return self.call(op, x, self.dense(x, count, self.shape(x)[-1], 2))
        operands = [x, self.transposed(self.partner(x))]
        self.rng.shuffle(operands)
        return self.call(op, *operands)

    def attention(self, x):
        options = self.rng.choice([{}, {}, {"scale": 0.5}, {"dropout_p": 0.5}])
        op = aten.scaled_dot_product_attention.default
        return self.call(op, x, self.partner(x), self.partner(x), **options)

    def along(self, x):
        return self.rng.choice(
            [
                lambda: self.call(aten.softmax.int, x, self.dim(x)),
                lambda: self.call(aten.sum.dim_IntList, x, [-1], True),
                lambda: self.call(aten.dropout.default, x, 0.5, self.rng.random() < 0.5),
            ]
        )()

    def normalise(self, x):
        shape = [max(size, 1) for size in self.shape(x)[-self.rng.choice([1, 1, 2]) :]]
        return self.call(aten.layer_norm.default, x, shape, *[self.dense(x, *shape)] * 2)

    def cat(self, x):
        dim = self.rng.choice([0, *range(2, self.real[x].dim())])
        return self.call(aten.cat.default, [x, self.partner(x)], dim)

    def rebuild(self, x):
        """Through the constructors that take another tensor's metadata."""
        ops = (aten._nested_tensor_size, aten._nested_tensor_strides)
        metadata = [self.call(op.default, x) for op in (*ops, aten._nested_tensor_storage_offsets)]
        if self.rng.random() < 0.5:
            buffer = self.call(aten.values.default, self.partner(x))
            return self.call(aten._nested_view_from_buffer.default, buffer, *metadata)
        if self.rng.random() < 0.5:
            return self.call(
                aten._nested_tensor_from_tensor_list.default, self.call(aten.unbind.int, x)
            )
        padded = self.call(aten.to_padded_tensor.default, self.partner(x), 0.0)
        return self.call(aten._nested_from_padded.default, padded, metadata[0])

    def leave(self, x):
        return self.rng.choice(
            [
                lambda: self.call(getattr(aten, self.rng.choice(QUERIES)).default, x),
                lambda: self.call(aten.to_padded_tensor.default, x, 0.0),
                lambda: self.call(aten.to_padded_tensor.default, x, 0.0, [4] * self.real[x].dim()),
                lambda: self.call(aten.sym_size.int, x, self.dim(x)),
                lambda: self.call(aten.is_contiguous.default, x),
                lambda: self.call(operator.getitem, self.call(aten.unbind.int, x), -1),
            ]
        )()

    STEPS = (
        *(pointwise, pointwise, like, scalar, binary, binary, masked, transpose, transpose, split),
        *(split, narrow, select, squeeze, reshape, reshape, linear, product, attention, along),
        *(along, normalise, cat, rebuild, leave, leave),
    )

    def step(self):
        """Add a call. One that fails in the real run is sometimes kept, and ends the program."""
        before = list(self.graph.nodes)
        try:
            self.rng.choice(self.STEPS)(self, self.nested())
        except (RuntimeError, IndexError, ValueError):
            if self.rng.random() < 0.15:
                return False
            for node in reversed([node for node in self.graph.nodes if node not in before]):
                self.real.pop(node, None)
                self.graph.erase_node(node)
        return True


def random_program(rng):
    """A graph module and its `Inputs`."""
    inputs = Inputs(rng)
    builder = Builder(rng, inputs.sample(rng))
    for _ in range(rng.randint(2, 8)):
        if not builder.step():
            break
    builder.graph.output(list(builder.graph.nodes)[-1])
    return torch.fx.GraphModule(torch.nn.Module(), builder.graph), inputs
