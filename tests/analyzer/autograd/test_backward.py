"""What the gradients of operators require, along each route to a graph."""

import pytest
import torch
from torch import nn

import shapeproof
from support.control import codes, export, finding
from support.training import assert_failure_is_seen, assert_trains_alike, trains


def overwrites_an_operand(x, w):
    h = x + 1
    y = h @ w
    h.mul_(2)
    return y


def overwrites_at_some_sizes(x, w):
    h = (x @ w).exp()
    h.t().reshape(-1).add_(1)
    return h


def writes_without_gradients(x, w):
    h = (x @ w).sigmoid()
    with torch.no_grad():
        h.clamp_(0, 1)
    return h


def fills_a_buffer(x, w):
    out = torch.zeros(x.shape[0], w.shape[1])
    out[:] = (x @ w) // 2
    return out


def rounds_without_gradients(x, w):
    with torch.no_grad():
        steps = w // 2
    return x @ (w + steps)


def writes_through_data(x, w):
    h = (x @ w).exp()
    h.data[0].add_(1)
    return h


def uses_a_chunk_of_a_changed_base(x, w):
    h = x @ w
    part = h.chunk(1)[0]
    if len(x) > 1:
        h.add_(1)
    return part * 2


def fills_a_chunk(x, w):
    out = torch.zeros(2, 2)
    out.chunk(2)[0].add_(w.sum())
    return out


def writes_to_each_row(x, w):
    h = x @ w
    for row in h:
        row.relu_()
    return h


def makes_a_leaf_of_what_it_wrote(x, w):
    return (x @ w).exp_().detach().requires_grad_() * 2


def first_row(x):
    return torch.zeros(1, x.shape[1], dtype=torch.int64)


PROGRAMS = [
    (writes_through_data, ""),
    (uses_a_chunk_of_a_changed_base, "backward-inplace"),
    (fills_a_chunk, "backward-inplace"),
    (writes_to_each_row, "backward-inplace"),
    (makes_a_leaf_of_what_it_wrote, ""),
    (lambda x, w: (x @ w).unbind()[0].add_(1), "backward-inplace"),
    (lambda x, w: x @ w.unsqueeze_(0), "backward-inplace"),
    (lambda x, w: (x @ w).exp().unsqueeze_(0), "backward-overwritten"),
    (lambda x, w: (x @ w).unsqueeze_(0).exp(), ""),
    (lambda x, w: (x @ w).requires_grad_(False) + w.sum(), "backward-inplace"),
    (lambda x, w: (x @ w).detach().requires_grad_().requires_grad_(False) + w.sum(), ""),
    (lambda x, w: x.scatter(0, first_row(x), w.t()), "backward-fails"),
    (lambda x, w: x.clone().scatter_add_(0, first_row(x), w.t()), "backward-fails"),
    (lambda x, w: (x * w.sum()).scatter(0, first_row(x), x), ""),
    (lambda x, w: x.scatter_reduce(0, first_row(x), w.t(), "sum"), "backward-fails"),
    (lambda x, w: x.scatter_reduce(0, first_row(x), w.t(), "mean"), "backward-fails"),
    (lambda x, w: x.scatter_reduce(0, first_row(x), w.t(), "amax", include_self=False), ""),
    (lambda x, w: x.scatter_reduce(0, first_row(x), w.t(), "prod"), ""),
    (lambda x, w: nn.functional.leaky_relu_(x @ w, -0.5), "backward-fails"),
    (lambda x, w: nn.functional.elu_(x @ w, -1.0), "backward-fails"),
    (lambda x, w: nn.functional.celu_(x @ w, -1.0), "backward-fails"),
    (lambda x, w: nn.functional.leaky_relu_(x @ w, 0.2), ""),
    (lambda x, w: torch.mm(x, w, out=x.new_empty(0)), "backward-inplace"),
    (lambda x, w: (x @ w).relu_().softmax(0), ""),
    (lambda x, w: (x @ w).topk(1)[0].div_(2), ""),
    (lambda x, w: (lambda y, at: y + at.add_(1))(*(x @ w).max(0)), "backward-overwritten"),
    (lambda x, w: (lambda y, at: y + at.add_(1))(*(x @ w).sort()), "backward-overwritten"),
    (lambda x, w: (x @ w).relu().add_(1), "backward-overwritten"),
    (lambda x, w: (x @ w).add_(1).mul_(w[0]), ""),
    (overwrites_an_operand, "backward-overwritten"),
    (overwrites_at_some_sizes, "backward-overwritten"),
    (writes_without_gradients, "backward-overwritten"),
    (lambda x, w: (x @ w) // 2, "backward-missing"),
    (lambda x, w: (x @ w).detach() // 2 + x @ w, ""),
    (lambda x, w: ((x @ w) // 2 > 0) * (x @ w), ""),
    (fills_a_buffer, "backward-missing"),
    (rounds_without_gradients, ""),
    (lambda x, w: x @ w.t().mul_(2).t(), "backward-inplace"),
    (lambda x, w: (x @ w).chunk(1)[0].add_(1), "backward-inplace"),
    (lambda x, w: torch.vmap(lambda row: (row @ w).tanh())(x), ""),
    (lambda x, w: torch.vmap(lambda row: (row @ w).tanh().add_(1))(x), "backward-overwritten"),
    (lambda x, w: (x @ w) // 2 if x.shape[0] > 2 else x @ w, "backward-missing"),
]


@pytest.mark.parametrize(("function", "code"), PROGRAMS)
def test_guards_match_eager_training(function, code):
    analysis = assert_trains_alike(function, "[n, k]", "[k, m]@requires_grad")
    assert {found for found in codes(analysis) if "backward" in found} == {code} - {""}


@pytest.mark.parametrize("reduce", ["amin", "prod"])
def test_some_reductions_compare_the_whole_source_with_the_index(reduce):
    def function(x, source):
        return x.scatter_reduce(0, x.long() * 0, source, reduce)

    analysis = assert_trains_alike(function, "[n, k]@requires_grad", "[n + 1, k]")
    assert finding(analysis, "backward-fails").counterexample["n"] == 2


# Each takes two matrices of one shape. What it saves decides whether a later write breaks it.
CALLS = """
    a*b; a/b; a+b; a**b; a**2; 2**a; a.abs(); a.exp(); a.log(); a.sqrt(); a.rsqrt(); a.tanh();
    F.gelu(a); F.silu(a); F.leaky_relu(a); F.hardtanh(a); F.relu6(a); F.softplus(a); a.clamp(0,1);
    a.maximum(b); a.lerp(b,b); a.addcmul(a,b); a.addcdiv(b,b); a.where(a>1,b); a.fmod(b);
    a.masked_fill(b>1,0); a.sum(0); a.mean(); a.amax(0); a.max(); a.logsumexp(0); a.prod(); a.var();
    a.std(); a.cumsum(0); a.cumprod(0); a.softmax(0); a.log_softmax(0); a.mm(b); a.mv(b[0]); a@b;
    a[0].dot(b[0]); a[0].outer(b[0]); F.linear(a,b); F.linear(a[None],b,b[0]); a.addmm(a,b);
    torch.cat([a,b]); a.flip(0); a.roll(1); a.tril(); a.repeat(2,1); a.diag();
    F.glu(a); F.layer_norm(a,(4,),b[0],b[1]); F.batch_norm(a,None,None,b[0],b[1],True);
    F.conv1d(a[None],b[None]); F.max_pool2d(a[None],2); F.avg_pool2d(a[None],2); a.clone();
    F.interpolate(a[None,None],scale_factor=2); F.interpolate(a[None,None],(3,3),mode='bilinear');
    F.embedding(b.long(),a); a[b.long()]; a.gather(0,b.long()); a.index_select(0,b[0].long());
    torch.linalg.vector_norm(a); a.scatter_add(0,b.long(),b);
    a.index_add(0,b[0].long(),b); F.prelu(a,b[0]); F.pixel_shuffle(a[:,None],2); a.trace();
    F.dropout(a); a.masked_select(b>-1); a[b>-1]; a.repeat_interleave(b[0].long()*0+2,0)
"""


@pytest.mark.parametrize("call", [call.strip() for call in CALLS.split(";")])
def test_saved_tensors_match_eager(call):
    operation = eval(f"lambda a, b: {call}", {"torch": torch, "F": nn.functional})
    for target in range(3):

        def function(x, y, target=target):
            a, b = x * 1, y * 1
            result = operation(a, b)
            kept = result * 1
            (a, b, result)[target].detach().add_(0)
            return kept

        for specs in (["[4, 4]@requires_grad", "[4, 4]"], ["[4, 4]@requires_grad"] * 2):
            assert_trains_alike(lambda x, y: function(x, y), *specs)


# Each takes two matrices of one shape, and `i` has indices of that shape.
RUNNING_CALLS = """
    a.index_copy(0,i[0,:1],b[:1]); a.index_fill(1,i[0],b[0,0]); a.masked_scatter(b>0,b); a.take(i);
    a.take_along_dim(i,1); a.clamp(b,b+1); a.logcumsumexp(0); a.median(); a.median(1)[0];
    a.nanmedian(0)[0]; a.kthvalue(1)[0]; a.mode()[0]; a.nansum(0); a.nanmean();
    torch.trapezoid(a,b); torch.cdist(a,b);
    a.renorm(2,0,1); a.dist(b); a.kron(b); a.inner(b); torch.tensordot(a,b); a.addr(b[:,0],b[0]);
    a[0].vdot(b[0]); torch.linalg.vecdot(a,b); torch.linalg.multi_dot([a,b.t(),a]); a.diagflat();
    torch.block_diag(a,b); torch.column_stack([a,b]); torch.cartesian_prod(a[0],b[0]);
    torch.meshgrid(a[0],b[0],indexing='ij')[0]; torch.broadcast_tensors(a,b[0])[1];
    F.pairwise_distance(a,b); a.hypot(b).copysign(b).logaddexp2(b).float_power(b).i0().polygamma(1);
    S.ndtri(S.ndtr(S.erfcx(S.expit(S.entr(S.i1e(S.i0e(S.log_ndtr(S.xlog1py(a,b))))))))); F.rrelu(a);
    torch._weight_norm(a,b[:,:1]); F.bilinear(a,b,(a.t()@b)[None]); F.soft_margin_loss(a,i+1.);
    F.grid_sample(a[None,None],torch.stack([b,b],2)[None],align_corners=True);
    F.margin_ranking_loss(a,b,i); F.hinge_embedding_loss(a,i); F.triplet_margin_loss(a,b,b);
    F.cosine_embedding_loss(a,b,i[:,0]); F.poisson_nll_loss(a,b); F.multi_margin_loss(a,i[:,0]);
    (a@b.t()).det(); (a@b.t()).slogdet()[1]; (a@b.t()).matrix_exp();
    torch.linalg.solve_triangular(a@b.t(),b,upper=True); nn.utils.rnn.pad_sequence([a,b[:1]]);
    F.embedding_bag(i,a); F.embedding_bag(i,a,mode='max'); torch.polar(a,b).mm(b.t()*1j).abs();
    F.ctc_loss(a[:,None],i[:1],[len(a)],[0]); torch.fft.irfft(torch.fft.rfft(a),a.shape[1]);
    torch.fft.ifft2(torch.fft.fftn(torch.complex(a,b))).real;
    torch.view_as_real(torch.view_as_complex(torch.stack([a,b],2))*1j).flatten(1)
"""


@pytest.mark.parametrize("call", [call.strip() for call in RUNNING_CALLS.split(";")])
def test_gradients_run_wherever_the_call_does(call):
    names = {"torch": torch, "nn": nn, "F": nn.functional, "S": torch.special}
    call = f"(lambda i: {call})(torch.zeros_like(a, dtype=torch.int64))"
    assert_trains_alike(eval(f"lambda a, b: {call}", names), *["[n, k]@requires_grad"] * 2)


ON_EMPTY_CALLS = """
    F.linear(a,b,b.sum(1)); a[None]@b.t(); torch.einsum('nk,mk->nm',a,b); a.index_add(0,i.sum(1),b);
    a.index_put((i.sum(1),),b,True); a.gather(1,i).scatter(1,i,b).scatter_add(1,i,b);
    a.repeat(2,1).flip(0).roll(1,0).cumsum(0); a.softmax(1).log_softmax(0).mean(0);
    F.layer_norm(a,a.shape[1:],b.sum(0),b.sum(0)); F.rms_norm(a,a.shape[1:],b.sum(0)); F.dropout(a);
    F.embedding(i,a); a.topk(1)[0]; a.sort()[0]; F.pad(a,(1,0,0,2));
    (a*1j).masked_fill(b>0,0).gather(1,i).cumsum(0).real
"""


@pytest.mark.parametrize("call", [call.strip() for call in ON_EMPTY_CALLS.split(";")])
def test_gradients_of_empty_tensors(call):
    call = f"(lambda i: {call})(torch.zeros_like(a, dtype=torch.int64))"
    function = eval(f"lambda a, b: {call}", {"torch": torch, "F": nn.functional})
    assert_trains_alike(function, *["[n - 1, k - 1]@requires_grad"] * 2)


def grouped(x, w):
    return nn.functional.grouped_mm(x, w.mT, offs=torch.full((1,), len(x), dtype=torch.int32))


def test_a_grouped_product_needs_an_aligned_gradient():
    specs = "[n, 4]@requires_grad", "[1, m, 4]@requires_grad"
    analysis = assert_trains_alike(lambda x, w: grouped(x, w).relu()[1:], *specs, sizes=(1, 3, 4))
    assert "backward-fails" in codes(analysis)

    def unsorts(x, w):
        rows = grouped(x, w)
        return torch.empty_like(rows).index_copy_(0, torch.arange(len(x)), rows).t()

    assert_trains_alike(unsorts, *specs, sizes=(1, 3, 4))
    assert_failure_is_seen(grouped, specs[0], "[1, 4, 4]")


def twice(x):
    loss = x.exp().sum()
    loss.backward()
    loss.backward()
    return x


def joins_complex_parts(x):
    return torch.cat([x[:1], torch.view_as_real(x * 1j).flatten()]).exp()


@pytest.mark.parametrize("function", [twice, joins_complex_parts])
def test_a_failure_that_is_not_worked_out_is_never_proved(function):
    assert_failure_is_seen(function, "[n]@requires_grad")


def network():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 2),
    ).eval()


def test_every_route_proves_the_shapes_of_a_network_s_gradients(tmp_path):
    dims = [dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)]
    program = torch.export.export(network(), (torch.rand(2, 3, 8, 8),), dynamic_shapes=dims)
    torch.export.save(program, tmp_path / "net.pt2")
    traced = torch.fx.symbolic_trace(network())
    for target in (network(), traced, program, tmp_path / "net.pt2"):
        name = "input_1" if target is traced else "input"
        analysis = shapeproof.analyze(target, {name: "[b, 3, h + 3, w + 3]"}, backward=True)
        assert analysis.verdict == "proved"
        assert any("has its parameter's shape (6 checked)" in note for note in analysis.notes)


def test_an_exported_autograd_function_is_never_proved():
    def forward(x):
        return doubled(x)

    analysis = shapeproof.analyze(export(forward, (3,)), {"x": "[n]@requires_grad"}, backward=True)
    assert analysis.verdict == "unknown"


def test_a_branch_that_cannot_train_binds_where_it_is_taken():
    def function(x):
        return torch.cond(x.shape[0] > 4, lambda: x // 2, lambda: x + 1, ())

    analysis = shapeproof.analyze(export(function, (3,)), {"x": "[n]@requires_grad"}, backward=True)
    assert finding(analysis, "backward-missing").counterexample == {"n": 5}


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad[:1]


doubled = Doubles.apply


def test_an_unknown_gradient_is_never_proved():
    specs = {"x": "[n, k]@requires_grad"}
    analysis = shapeproof.analyze(lambda x: torch.linalg.qr(x, "r")[1], specs, backward=True)
    assert analysis.verdict == "unknown"
    assert not any("parameter's shape" in note for note in analysis.notes)


class Rounds(Doubles):
    @staticmethod
    def forward(ctx, x):
        return x.detach().round()


@pytest.mark.parametrize(
    ("capture", "verdict"), [(lambda f: f, "refuted"), (lambda f: export(f, (3,)), "unknown")]
)
def test_an_autograd_function_that_detaches_is_never_proved(capture, verdict):
    rounded = Rounds.apply

    def forward(x):
        return rounded(x) + x

    assert not trains(forward, [torch.ones(3, requires_grad=True)])
    analysis = shapeproof.analyze(capture(forward), {"x": "[n]@requires_grad"}, backward=True)
    assert analysis.verdict == verdict


def test_a_graph_without_traces_says_what_is_not_checked():
    graph = torch.fx.symbolic_trace(lambda x: doubled(x))
    analysis = shapeproof.analyze(graph, {"x": "[n]@requires_grad"}, backward=True)
    assert any("autograd.Function that left no trace" in note for note in analysis.notes)


@pytest.mark.parametrize(
    "select",
    [
        lambda x, y: x[y > 9],
        lambda x, y: x.masked_select(y[:, None] > 9),
        lambda x, y: x.index_select(0, (y > 9).nonzero()[:, 0]),
        lambda x, y: x.repeat_interleave((y > 9).long(), 0),
    ],
)
def test_gradients_of_selections_that_may_be_empty(select):
    assert assert_trains_alike(select, "[n, k]@requires_grad", "[n]").verdict == "proved"


def writes_to_an_untracked_view(x, w):
    h = x @ w
    with torch.no_grad():
        row = h[0]
    row.add_(w[0])
    return h


def fills_an_expanded_tensor(x, w):
    return (x @ w)[:1].expand(2, -1).fill_(1)


@pytest.mark.parametrize("function", [writes_to_an_untracked_view, fills_an_expanded_tensor])
def test_what_autograd_refuses_is_never_proved(function):
    assert not trains(function, (torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)))
    specs = {"x": "[n, k]", "w": "[k, m]@requires_grad"}
    assert shapeproof.analyze(function, specs, backward=True).verdict == "unknown"


@pytest.mark.parametrize("name", ["acosh_", "asinh_", "atanh_"])
def test_an_in_place_form_may_lack_the_derivative(name):
    analysis = assert_trains_alike(lambda x: getattr(x.clone(), name)(), "[n]@requires_grad")
    assert codes(analysis) == {"backward-missing"}
