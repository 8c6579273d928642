import pytest
import torch
import torch.nn.functional as F
from torch import cond, vmap
from torch._higher_order_ops import scan

import shapeproof
from support.control import check_exported, check_function, codes, export, finding, named
from support.oracle import guard_texts

# Each takes a matrix of one example, and one that all share.
BODIES = {
    "pointwise": lambda x, u: (x * u).relu() + 1,
    "comparison": lambda x, u: torch.where(x > u, x, u),
    "views": lambda x, u: x.t()[1:].unsqueeze(0).expand(2, -1, -1),
    "view": lambda x, u: x.view(-1),
    "view of a result": lambda x, u: x.sin().view(-1),
    "reshape": lambda x, u: x.t().reshape(-1),
    "contiguous": lambda x, u: x.t().contiguous(),
    "copies": lambda x, u: (x.clone(), x.double(), torch.zeros_like(x), x.new_ones(2)),
    "reductions": lambda x, u: (x.sum(0), x.mean(), x.softmax(0), x.cumsum(1), x.argmax(1)),
    "products": lambda x, u: (x @ u.t(), u @ x.t(), x @ x.t(), x @ u[0], x[0] @ u.t()),
    "vectors": lambda x, u: (u @ x[0], x[0] @ u[0], u[0] @ x.t(), x @ x[0]),
    "layers": lambda x, u: F.layer_norm(F.linear(x, u, u[:, 0]), u.shape[:1]),
    "joins": lambda x, u: (torch.cat([x, u]), torch.stack([x, x]), x.flip(0), F.pad(x, (1, 2))),
    "lists": lambda x, u: x.t().chunk(1)[0] + x.unbind(0)[0][:, None],
    "shared mask": lambda x, u: x[:, 0].masked_select(u[:, 0] > 1).sum(),
    "in place": lambda x, u: x.clone().add_(u),
    "new shape in place": lambda x, u: x.clone().transpose_(0, 1),
    "unbatched result": lambda x, u: u.expand_as(x).type_as(x),
    "convolution": lambda x, u: F.conv1d(x[None], u[None]),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize(("dim", "spec"), [(0, "[b, n, k]"), (1, "[n, b, k]")])
def test_bodies_match_eager(name, dim, spec):
    def function(x, u):
        return vmap(BODIES[name], (dim, None))(x, u)

    check_function(function, spec, "[n, m]", sizes=(1, 2, 3), limit=81)


CALLS = """
    x.max(0); x.min(); torch.cat([x,u]); torch.stack([u,x],1); torch.hstack([x,x]); x.roll(1,0);
    torch.vstack([x,x]); x.tril(); x.triu(); x.repeat(2,1,2); x.tile(2); x.gather(0,x.long());
    u.gather(0,x.long()); x.index_select(1,u[0].long()); u.index_select(1,x[0].long()); x.sort(0);
    x.index_select(0,x[0].long()); x.scatter(0,u.long(),u); u.scatter_add(0,x.long(),x);
    x.argsort(0); x.topk(2,0); x[0].outer(u[0]); u[0].outer(x[0]); F.pad(x,(1,1),'reflect');
    F.conv1d(x,u[None]); F.conv2d(x[None,None],u[None,None,:2,:2]);
    F.conv2d(u[None,None],x[None,None,:2,:2]); F.max_pool2d(x[None],2); F.avg_pool2d(x[None],2);
    F.adaptive_avg_pool2d(x[None],2); x.norm(dim=0); F.mse_loss(x,u,reduction='none');
    F.l1_loss(u,x,reduction='none'); F.rms_norm(x,(4,)); x.diff(); F.group_norm(x[None],2);
    F.one_hot(x.long(),3); x.diag_embed(); x.trace(); u.addmm(x,u); u.addmm(u,x);
    F.cosine_similarity(x,u); F.glu(x); torch.var_mean(x,0); x.nansum(0); x.amax(0);
    x.count_nonzero(0); x.masked_fill(u>1,0); u.masked_fill(x>1,0); x.prod(0); x.all(0); x.var(0);
    x.logsumexp(0); x.log_softmax(0); x.cumprod(0); torch.linalg.vector_norm(x,dim=0); x.ravel();
    F.layer_norm(x,(4,),u[0],u[1]); F.layer_norm(u,(4,),x[0],x[1]); F.linear(u,x); F.linear(u[0],x);
    F.linear(u,u,x[0]); x[None].bmm(u[None]); u[None]@x; F.embedding(x.long(),u); u[x[0,0].long()];
    F.embedding(u.long(),x); x.clamp(0,1); x.clamp(u,u+1); u.maximum(x); x**2; 2**x; F.gelu(x); 1-x;
    F.silu(x); x.square(); (x>1)&(u>1); x.logical_or(u); x.lerp(u,.5); x.addcmul(u,u); F.elu(x);
    torch.full_like(x,2); x.to(torch.int32); x.unfold(0,2,1); x.diagonal(); x.split(2);
    x.narrow(0,1,2); x.unflatten(0,(2,2)); x.view(torch.int16); torch.einsum('ij,jk',x,u);
    x[u.long()]; x[:,x[0].long()]; F.cross_entropy(x,u[0].long());
    torch.linalg.inv(x+9*torch.eye(4)); torch.broadcast_tensors(x,u[0])
"""


@pytest.mark.parametrize("call", [call.strip() for call in CALLS.split(";")])
def test_layouts_match_eager(call):
    body = eval(f"lambda x, u: {call}", {"torch": torch, "F": F})
    for dim, spec in ((0, "[b, 4, 4]"), (2, "[4, 4, b]")):
        mapped = vmap(body, (dim, None))
        check_function(lambda x, u: mapped(x, u), spec, "[4, 4]", sizes=(1, 3))  # noqa: B023


def outer_sum(x, y):
    inner = vmap(lambda a, b: (a + b).t(), (None, 0))
    return vmap(inner, (0, None), out_dims=1)(x, y)


def three_deep(x, w):
    return vmap(vmap(vmap(lambda row: (row @ w).view(2, -1)), in_dims=1))(x)


def paired(x, y):
    return vmap(torch.dot)(x, y)


def gathers(x, table):
    return vmap(lambda i: table.index_select(0, i[None]))(torch.arange(x.shape[0]) + 1)


@pytest.mark.parametrize(
    ("function", "shapes", "specs"),
    [
        (outer_sum, [(2, 3, 4), (5, 3, 4)], ["[a, n, k]", "[b, n, m]"]),
        (three_deep, [(2, 3, 5, 4), (4, 6)], ["[a, 2, b, k]", "[k, m]"]),
        (gathers, [(3,), (7,)], ["[n]", "[m]"]),
    ],
)
def test_exported_vmaps(tmp_path, function, shapes, specs):
    check_exported(tmp_path, function, shapes, specs, strict=function is outer_sum)


def test_batch_sizes_must_agree():
    analysis = shapeproof.analyze(export(paired, (2, 3), (2, 3)), {"x": "[a, 3]", "y": "[b, 3]"})
    assert guard_texts(analysis) == ["a == b"]
    assert "vmap-batch-size" in codes(analysis)


def test_chunks():
    check_function(lambda x, w: vmap(lambda r: r @ w, chunk_size=2)(x), "[5, k]", "[p, q]")


RANDOM = {
    "factory": lambda x, u: torch.randn(3),
    "like": lambda x, u: torch.rand_like(x),
    "dropout": lambda x, u: F.dropout(x, 0.5),
    "shared dropout": lambda x, u: F.dropout(u, 0.5),
    "no dropout": lambda x, u: F.dropout(x, 0.5, training=False),
    "sampler": lambda x, u: torch.bernoulli(x / 2),
    "shared sampler": lambda x, u: torch.bernoulli(u / 2),
    "in place": lambda x, u: x.clone().normal_(),
    "shared in place": lambda x, u: u.clone().normal_(),
}


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.parametrize("randomness", ["error", "same", "different"])
def test_randomness(name, randomness):
    def function(x, u):
        return vmap(RANDOM[name], (0, None), randomness=randomness)(x, u)

    analysis = check_function(function, "[b, n]", "[n]", sizes=(1, 3))
    assert ("vmap-randomness" in codes(analysis)) == (analysis.verdict == "refuted")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda x: x.contiguous(memory_format=torch.channels_last), "vmap-memory-format"),
        (lambda x: x * x.is_contiguous(memory_format=torch.channels_last), "vmap-memory-format"),
        (lambda x: x * x.sum().item(), "vmap-item"),
        (lambda x: torch.zeros(x.shape).add_(x), "vmap-inplace"),
        (lambda x: x[x > 0], "vmap-dynamic-shape"),
        (lambda x: torch.add(x, x, out=x.clone()), "vmap-unsupported"),
    ],
)
def test_what_vmap_forbids(body, code):
    analysis = check_function(lambda x: vmap(body)(x), "[b, 2, 3, h, 2]", sizes=(1, 2))
    assert code in codes(analysis)


def test_a_nested_tensor_maps_over_dim_0_only():
    analysis = shapeproof.analyze(lambda x: vmap(torch.sin, 2)(x), {"x": "nested[b, *n, 4]"})
    assert "vmap-nested-dim" in codes(analysis)


def test_fake_keeps_the_levels_of_a_real_batched_tensor():
    seen = []
    vmap(vmap(lambda x: seen.append(shapeproof.fake(x)) or x), in_dims=1)(torch.rand(2, 3, 4))
    described = seen[0].to_dict()
    assert (described["sizes"], described["strides"]) == (["4"], ["1"])
    assert described["vmap"] == [
        {"level": 1, "dim": 1, "size": "3", "stride": "4"},
        {"level": 2, "dim": 0, "size": "2", "stride": "12"},
    ]


def shared_predicate(x, y):
    def body(row):
        return cond(y.sum() > 0, lambda: (row + y, y * 2), lambda: (row * 2, y + 1), ())

    return vmap(body)(x)


def own_predicate(x, y):
    return vmap(lambda row: cond(row.sum() > 0, lambda: row + y, lambda: row * 2, ()))(x)


def mapped_scan(x, y):
    return vmap(lambda rows: scan(lambda h, row: (h + row * y, h * 2), rows[0].clone(), rows))(x)


def vmap_in_cond(x, y):
    return cond(x.shape[0] > 2, lambda: vmap(lambda row: row @ y)(x), lambda: x.sum(1), ())


@pytest.mark.parametrize(
    ("function", "shape", "spec", "scales"),
    [
        (shared_predicate, (2, 3), "[b, k]", (1, -1)),
        (own_predicate, (2, 3), "[b, k]", (1,)),
        (mapped_scan, (2, 4, 3), "[b, n, 3]", (1,)),
    ],
)
def test_control_flow_with_vmap(tmp_path, function, shape, spec, scales):
    shapes = [shape, (3,)]
    check_exported(tmp_path, function, shapes, [spec, "[m]"], True, scales=scales, static=True)


def test_unequal_branches_broadcast_under_a_batched_predicate():
    program = export(own_predicate, (2, 3), (3,), strict=True, static=True)
    analysis = shapeproof.analyze(program, named(own_predicate, ["[b, 1]", "[m]"]))
    assert finding(analysis, "vmap-cond-broadcast").counterexample["m"] == 2
    assert analysis.to_dict()["outputs"][0]["sizes"] == ["b", "m"]


def test_outputs_are_lost_under_a_batched_predicate():
    program = export(shared_predicate, (2, 3), (3,), strict=True, static=True)
    nodes = {node.name: node for node in program.graph.nodes}
    nodes["_add_batch_dim"].append(nodes["sum_1"])
    nodes["sum_1"].args = (nodes["_add_batch_dim"],)
    analysis = shapeproof.analyze(program, replay=True)
    assert finding(analysis, "vmap-cond-outputs").severity == "error"
    assert finding(analysis, "missing-guard").replay == "confirmed"


def test_an_empty_batch_may_be_divided_by_zero():
    def function(x, y):
        return torch.vmap(lambda row: row // y.shape[0])(x)

    assert function(torch.ones(0, 3, dtype=torch.int64), torch.ones(0)).shape == (0, 3)
    analysis = shapeproof.analyze(function, {"x": "int64[n, 3]", "y": "[n]"}, allow_empty=True)
    assert analysis.verdict == "unknown"


def test_the_triangle_of_a_batch_of_vectors_is_not_refuted():
    def function(x):
        return torch.vmap(torch.tril)(x)

    assert function(torch.ones(2, 3)).shape == (2, 3)
    assert shapeproof.analyze(function, {"x": "[n, k]"}).verdict == "unknown"


def test_a_vmap_in_a_branch_binds_where_the_branch_is_taken():
    analysis = shapeproof.analyze(vmap_in_cond, {"x": "[b, k]", "y": "[m]"})
    assert analysis.exact
    assert analysis.accepts(torch.ones(2, 3), torch.ones(4))
    assert analysis.accepts(torch.ones(3, 4), torch.ones(4))
    assert not analysis.accepts(torch.ones(3, 3), torch.ones(4))


def test_an_index_without_dims_is_not_taken_per_example():
    def function(index, x):
        return torch.vmap(lambda i, row: row.index_select(0, i))(index, x)

    assert function(torch.tensor([0, 1, 1]), torch.ones(3, 4)).shape == (3, 4)  # Not (3, 1).
    assert not shapeproof.analyze(function, {"index": "int64[b]", "x": "[b, 4]"}).exact


def test_a_size_1_dim_of_a_broadcast_operand_can_reorder_the_result():
    def function(x, y):
        return vmap(torch.minimum, (1, None))(x, y).view(-1)

    with pytest.raises(RuntimeError, match="view size"):
        function(torch.ones(1, 3), torch.ones(6, 1))
    assert shapeproof.analyze(function, {"x": "[1, k]", "y": "[m, 1]"}).verdict != "proved"


def test_a_dim_that_expand_adds_can_reorder_a_later_result():
    def function(x):
        return (vmap(lambda row: row.expand(1, 2, -1), 1, 2)(x) * 3).view(-1)

    with pytest.raises(RuntimeError, match="view size"):
        function(torch.ones(1, 4, 6))
    assert shapeproof.analyze(function, {"x": "[1, n, 6]"}).verdict != "proved"
