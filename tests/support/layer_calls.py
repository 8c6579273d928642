"""Random calls of neural-network operators, with odd sizes, layouts and dtypes, some invalid."""

import torch

aten = torch.ops.aten
MAKERS = {}
_DTYPES = (torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.bool, torch.complex64)


class Draw:
    """The random choices of one call."""

    def __init__(self, chance):
        self.chance, self.pick = chance, lambda *options: chance.choice(options)
        self.dtype = chance.choice(_DTYPES) if self.rarely(0.2) else torch.float32

    def rarely(self, share=0.04):
        return self.chance.random() < share

    def flag(self):
        return self.rarely(0.5)

    def size(self):
        return 0 if self.rarely() else self.pick(1, 1, 2, 3, 4, 5)

    def sizes(self, *counts):
        return [self.size() for _ in range(self.pick(*counts))]

    def ints(self, count, *options):
        return [
            self.pick(0, -1) if self.rarely(0.01) else self.pick(*options) for _ in range(count)
        ]

    def tensor(self, *sizes, dtype=None, exact=False):
        sizes = [max(size, 0) for size in sizes]
        dtype = dtype or self.dtype
        if not exact:
            if sizes and self.rarely():
                sizes[self.chance.randrange(len(sizes))] = self.size()
            if self.rarely(0.02):
                sizes = self.pick([1, *sizes], sizes[1:])
            dtype = self.pick(*_DTYPES) if self.rarely(0.01) else dtype
        dims = list(range(len(sizes)))
        last = dims[:1] + dims[2:] + dims[1:2]
        order = self.pick(dims, dims, last, last, self.chance.sample(dims, len(dims)))
        made = torch.empty_permuted(sizes, order, dtype=dtype).zero_()
        if sizes and self.rarely(0.08):
            return torch.zeros([*sizes[:-1], 2 * sizes[-1]], dtype=dtype)[..., ::2]
        return made

    def maybe(self, *sizes):
        return self.tensor(*sizes) if self.flag() else None

    def indices(self, *sizes):
        return self.tensor(*sizes, dtype=torch.int64)

    def stretchable(self, sizes):
        """Sizes that broadcast to these."""
        return [1 if self.rarely(0.2) else n for n in sizes[self.pick(0, 0, 0, 1, 2) :]]


def maker(function):
    MAKERS[function.__name__] = function
    return function


def op(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


@maker
def products(d):
    b, n, k, m = d.sizes(4)
    batch, t = d.sizes(0, 1, 2), d.tensor
    return d.pick(
        lambda: ("matmul", t(*d.stretchable(batch), n, k), t(*d.stretchable(batch), k, m)),
        lambda: ("matmul", t(*batch, k), t(k)),
        lambda: ("matmul", t(k), t(*batch, k, m)),
        lambda: ("linear", t(*batch, k), t(m, k), d.maybe(m)),
        lambda: ("linear", t(*batch, k), t(m, k), t(*d.stretchable([*batch, m]))),
        lambda: ("addmm", t(*d.stretchable([n, m])), t(n, k), t(k, m)),
        lambda: ("baddbmm", t(*d.stretchable([b, n, m])), t(b, n, k), t(b, k, m)),
        lambda: ("addbmm", t(*d.stretchable([n, m])), t(b, n, k), t(b, k, m)),
        lambda: ("addmv", t(*d.stretchable([n])), t(n, k), t(k)),
        lambda: ("addr", t(*d.stretchable([n, m])), t(n), t(m)),
        lambda: ("outer", t(n), t(m)),
        lambda: ("inner", t(*batch, k), t(m, k)),
        lambda: ("tensordot", t(*batch, n, k), t(k, m, n), [-1, -2], [0, 2]),
        lambda: ("bilinear", t(*batch, n), t(*batch, k), t(m, n, k), d.maybe(m)),
    )()


@maker
def einsum(d):
    sizes = dict(zip("abcdE", d.sizes(5)))
    hidden, terms, tensors = d.sizes(0, 0, 1, 2), [], []
    for _ in range(d.pick(1, 2, 2, 2, 3)):
        letters = d.chance.sample("abcdEa", d.pick(1, 2, 3, 4))
        lead = d.stretchable(hidden)
        terms.append(("..." if lead else "") + "".join(letters))
        tensors.append(d.tensor(*lead, *[sizes[letter] for letter in letters]))
    kept = [
        letter for letter in d.chance.sample("abcdE", d.pick(1, 3, 4)) if letter in "".join(terms)
    ]
    output = d.pick("", "->" + "".join(kept), "->..." + "".join(kept))
    return "einsum", ",".join(terms) + output, tensors


@maker
def convolution(d):
    rank, groups, inner, outer = d.pick(1, 2, 2, 3), d.pick(1, 1, 2), d.size(), d.size()
    x = d.tensor(*d.sizes(1, 1, 1, 0), groups * inner, *d.sizes(rank))
    kernel, bias = d.ints(rank, 1, 1, 2, 3), d.maybe(groups * outer)
    stride, pad, dilation = d.ints(rank, 1, 1, 2), d.ints(rank, 0, 1, 2), d.ints(rank, 1, 1, 1, 2)
    if d.rarely(0.3):
        name = f"conv_transpose{rank}d" + (".input" if rank > 1 else "")
        weight, extra = d.tensor(groups * inner, outer, *kernel), d.ints(rank, 0, 0, 0, 1)
        return name, x, weight, bias, stride, pad, extra, groups, dilation
    weight = d.tensor(groups * outer, inner, *kernel)
    if d.rarely(0.2):
        named = d.pick("same", "valid")
        return f"conv{rank}d.padding", x, weight, bias, [1] * rank, named, dilation, groups
    return f"conv{rank}d", x, weight, bias, stride, pad, dilation, groups


@maker
def pooling(d):
    rank = d.pick(1, 2, 2, 3)
    x, wide = d.tensor(*d.sizes(rank + 1, rank + 2, rank + 2)), max(rank, 2)
    window = d.ints(rank, 1, 2, 3), d.ints(d.pick(0, rank), 1, 2, 3, 4), d.ints(rank, 0, 0, 1)
    maximum, output = d.pick(f"max_pool{rank}d", f"max_pool{rank}d_with_indices"), d.sizes(rank)
    samples = d.tensor(*[1, *x.shape[:-wide]][-2:], wide)
    return d.pick(
        (maximum, x, *window, d.ints(rank, 1, 1, 2), d.flag()),
        (maximum, x, *window),
        (f"avg_pool{rank}d", x, *window, d.flag()),
        (f"adaptive_avg_pool{rank}d", x, d.pick(output, [1] * rank)),
        (f"adaptive_max_pool{rank}d", x, output),
        (f"fractional_max_pool{wide}d", x, d.ints(wide, 1, 2), d.ints(wide, 1, 2), samples),
        ("max_unpool2d", x, d.indices(*x.shape), d.sizes(2)),
        ("max_unpool3d", x, d.indices(*x.shape), d.sizes(3), [1] * 3, [0] * 3),
    )


@maker
def normalisation(d):
    sizes = d.sizes(2, 3, 4, 4, 5)
    x, channels, tail = d.tensor(*sizes), sizes[1], sizes[-d.pick(1, 2) :]
    affine, running = (
        (d.maybe(channels), d.maybe(channels)),
        (d.tensor(channels), d.tensor(channels)),
    )
    dim = d.pick(0, 1, -1, len(sizes) - 1)
    lengths = d.tensor(*[n if i == dim else 1 for i, n in enumerate(sizes)])
    running = (None, None) if d.rarely(0.2) else running
    return d.pick(
        ("batch_norm", x, *affine, *running, d.flag(), 0.1, 1e-5, True),
        ("instance_norm", x, *affine, *running, d.flag(), 0.1, 1e-5, True),
        ("layer_norm", x, tail, d.maybe(*tail), d.maybe(*tail)),
        ("rms_norm", x, tail, d.maybe(*tail)),
        ("group_norm", x, d.pick(1, 2, channels), *affine),
        ("_weight_norm", x, lengths, dim),
        (d.pick("softmax.int", "log_softmax.int", "_safe_softmax"), x, dim),
    )


@maker
def padding(d):
    rank = d.pick(1, 2, 2, 3)
    x = d.tensor(*d.sizes(rank + 1, rank + 2, rank + 2))
    pad = d.ints(2 * rank, *d.pick((0, 1, 2), (0, 0, 1, 2, -1, -2), (0, -1)))
    return "pad", x, pad, d.pick("constant", "reflect", "replicate", "circular")


@maker
def resampling(d):
    names = ["upsample_nearest{}d", "_upsample_nearest_exact{}d"]
    rank = d.pick(1, 2, 2, 3)
    names += [
        ["upsample_linear1d"],
        ["upsample_bilinear2d", "upsample_bicubic2d", "_upsample_bilinear2d_aa"],
        ["upsample_trilinear3d"],
    ][rank - 1]
    name, x = d.pick(*names).format(rank), d.tensor(*d.sizes(rank + 2))
    size, scales = (
        (d.sizes(rank), None)
        if d.flag()
        else (None, [d.pick(0.7, 1.0, 1.5, 2.0) for _ in range(rank)])
    )
    n, wide = d.size(), max(rank, 2)
    return d.pick(
        *[(f"{name}.vec", x, size, *([] if "nearest" in name else [False]), scales)] * 3,
        (
            "grid_sampler",
            d.tensor(n, *d.sizes(wide + 1)),
            d.tensor(n, *d.sizes(wide), wide),
            d.pick(0, 1, 2),
            0,
            False,
        ),
        ("affine_grid_generator", d.tensor(n, wide, wide + 1), [n, *d.sizes(wide + 1)], False),
    )


@maker
def attention(d):
    (b, h, s, t, e), grouped = d.sizes(5), d.rarely(0.3)
    lead, shared = d.pick(
        *[([b, 2 * h], [b, h if grouped else 2 * h])] * 4, ([h], [h]), ([b, h], [1, h])
    )

    def operand(*sizes):
        if len(sizes) == 4 and d.flag():
            return torch.empty_permuted(
                sizes, d.pick((0, 2, 1, 3), (2, 0, 1, 3)), dtype=d.dtype
            ).zero_()
        return d.tensor(*sizes)

    mask = (
        d.tensor(*d.stretchable([*lead, s, t]), dtype=d.pick(torch.bool, d.dtype))
        if d.flag()
        else None
    )
    operands = operand(*lead, s, e), operand(*shared, t, e), operand(*shared, t, d.pick(e, e, e, 2))
    return (
        "scaled_dot_product_attention",
        *operands,
        mask,
        d.pick(0.0, 0.0, 0.0, 0.5),
        d.rarely(0.2),
        {"enable_gqa": grouped},
    )


@maker
def rearranging(d):
    x, (n, c, h, w) = d.tensor(*d.sizes(3, 4, 4, 5)), d.sizes(4)
    patch = d.ints(2, 1, 2), d.ints(2, 1, 2), d.ints(2, 0, 1), d.ints(2, 1, 2)
    return d.pick(
        (d.pick("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"), x, *d.ints(1, 1, 2)),
        ("pixel_shuffle", d.tensor(n, 4 * c, h, w), 2),
        ("pixel_unshuffle", d.tensor(n, c, 2 * h, 2 * w), 2),
        ("im2col", x, *patch),
        ("col2im", d.tensor(n, 2 * c, h * w), [h + 1, w], [2, 1], [1, 1], [0, 0], [1, 1]),
        ("glu", x, d.pick(-1, 1)),
        ("prelu", x, d.tensor(d.pick(1, x.shape[1]))),
    )


@maker
def losses(d):
    sizes, mode = d.sizes(0, 1, 2, 3, 4), d.pick(0, 0, 1, 2)
    x, same, other = d.tensor(*sizes), d.tensor(*sizes), d.tensor(*d.stretchable(sizes))
    x, other = (other, x) if d.rarely(0.15) else (x, other)
    return d.pick(
        (d.pick("mse_loss", "smooth_l1_loss", "huber_loss"), x, other, mode),
        (d.pick("l1_loss", "kl_div", "soft_margin_loss"), x, other, mode),
        ("binary_cross_entropy", x, same, d.pick(None, other), mode),
        (
            "binary_cross_entropy_with_logits",
            x,
            same,
            d.pick(None, other),
            d.pick(None, other),
            mode,
        ),
        ("poisson_nll_loss", x, other, d.flag(), d.flag(), 1e-8, mode),
        ("hinge_embedding_loss", x, other, 1.0, mode),
        ("margin_ranking_loss", x, same, other, 0.0, mode),
        ("cosine_embedding_loss", x, same, d.tensor(*sizes[:-1]), 0.0, mode),
        ("triplet_margin_loss", x, same, other, 1.0, 2.0, 1e-6, d.flag(), mode),
        ("cosine_similarity", x, other, d.pick(0, -1)),
        ("cdist", x, other, d.pick(1.0, 2.0), d.pick(None, 1)),
        ("pdist", x),
    )


@maker
def class_losses(d):
    sizes, mode, (n, c, t) = d.sizes(1, 2, 2, 3, 4, 5), d.pick(0, 1, 2), d.sizes(3)
    x, weight = d.tensor(*sizes), d.maybe(sizes[:2][-1])
    target = d.indices(*(sizes[:1] + sizes[2:] if len(sizes) > 1 else []))
    lengths = [d.pick(t, t, 1, 2) for _ in range(n)], [d.pick(0, 1, 2) for _ in range(n)]
    labels = d.indices(*d.pick([n, 2], [sum(lengths[1])]))
    return d.pick(
        (
            "cross_entropy_loss",
            x,
            d.pick(target, d.tensor(*sizes)),
            weight,
            mode,
            -100,
            d.pick(0.0, 0.1),
        ),
        ("nll_loss_nd", x, target, weight, mode),
        ("multi_margin_loss", x, target, 1, 1, weight, mode),
        ("multilabel_margin_loss", x, d.indices(*sizes), mode),
        ("ctc_loss.IntList", d.tensor(t, n, c), labels, *lengths, 0, mode),
    )


@maker
def recurrent(d):
    kind, gates = d.pick(("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    (steps, batch), width, hidden = d.sizes(2), d.pick(1, 3), d.pick(1, 2, 3)
    biased, layers, directions, batch_first = d.flag(), d.pick(1, 2), d.pick(1, 2), d.flag()
    d.dtype = d.pick(torch.float32, torch.float64)

    def weights(features):
        sizes = [
            (gates * hidden, features),
            (gates * hidden, hidden),
            *[(gates * hidden,)] * 2 * biased,
        ]
        return [d.tensor(*shape, exact=True) for shape in sizes]

    def state(*sizes):
        made = [d.tensor(*sizes, exact=True) for _ in range(2)]
        return made if kind == "lstm" else made[0]

    if d.flag():
        return f"{kind}_cell", d.tensor(batch, width), state(batch, hidden), *weights(width)
    widths = [width] * directions + [directions * hidden] * directions * (layers - 1)
    x = d.tensor(*((batch, steps) if batch_first else (steps, batch)), width, exact=True)
    options = biased, layers, 0.0, False, directions == 2, batch_first
    return (
        f"{kind}.input",
        x,
        state(len(widths), batch, hidden),
        [w for n in widths for w in weights(n)],
        *options,
    )


@maker
def transformer(d):
    (b, s, g), e, t = d.sizes(3), 4, d.tensor
    x, projections = t(b, s, e), (t(3 * e, e), t(3 * e), t(e, e), t(e))
    kind, sizes = d.pick((None, None), (0, (s, s)), (1, (b, s)), (2, (b, 2, s, s)))
    mask = sizes and t(*sizes, dtype=torch.bool)
    layer = d.flag(), d.flag(), 1e-5, t(e), t(e), t(e), t(e), t(3, e), t(3), t(e, 3), t(e)
    ends = torch.full((g,), s, dtype=torch.int32)
    return d.pick(
        (
            "_native_multi_head_attention",
            x,
            x,
            x,
            e,
            2,
            *projections,
            mask,
            d.flag(),
            d.flag(),
            kind,
        ),
        ("_transformer_encoder_layer_fwd", x, e, 2, *projections, *layer, mask, kind),
        ("_grouped_mm", t(s, 8), t(g, 8, d.pick(8, 3)), ends),
        ("_grouped_mm", t(g, s, 8), t(g, 8, 8)),
    )


@maker
def gradients(d):
    x = d.tensor(*d.sizes(2, 3))
    return d.pick(
        ("slice.Tensor", x, 1, 1, 4, 2),
        ("select.int", x, -1, 1),
        ("diagonal", x, d.pick(0, 1)),
        ("unfold", x, 0, 2, 1),
        ("embedding", x, d.indices(*d.sizes(0, 1, 2))),
    )


@maker
def foreach(d):
    shapes = [d.sizes(0, 1, 2, 3) for _ in range(d.pick(1, 2))]
    x, y, z = ([d.tensor(*sizes) for sizes in shapes] for _ in range(3))
    binary = d.pick("add", "sub", "mul", "div", "maximum", "clamp_max", "pow")
    suffix = d.pick("", "_")
    return d.pick(
        (f"_foreach_{d.pick('sqrt', 'neg', 'abs', 'zero', 'reciprocal')}{suffix}", x),
        (f"_foreach_{binary}{suffix}.List", x, y),
        (f"_foreach_{binary}{suffix}.Scalar", x, 2.5),
        (f"_foreach_{binary}{suffix}.ScalarList", x, [2, 2]),
        (f"_foreach_mul{suffix}.Tensor", x, d.tensor()),
        (f"_foreach_lerp{suffix}.Scalar", x, y, 0.5),
        (f"_foreach_{d.pick('addcmul', 'addcdiv')}{suffix}.Scalar", x, y, z, 2),
        (f"_foreach_copy{suffix}", x, y),
        (d.pick("_foreach_norm.Scalar", "_foreach_max"), x),
    )
