"""Small changes to the arguments of a call."""

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

_CHANGES_A_CALL = 10
_MAX_ELEMENTS = 200_000
_DTYPES = (torch.bool, torch.int32, torch.int64, torch.float16, torch.float64, torch.complex64)


def _resized(tensor, dim, size):
    """The tensor with another size, and contents drawn from its own so that indices stay valid."""
    sizes = [*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]]
    if tensor.shape[dim] == 0:
        return tensor.new_zeros(sizes)
    return tensor.index_select(dim, torch.arange(size) % tensor.shape[dim])


def _changed_tensor(tensor, chance):
    kind = chance.choice(("size", "size", "size", "size", "rank", "dtype", "layout"))
    if kind == "dtype":
        return tensor.to(chance.choice(_DTYPES))
    if tensor.ndim == 0:
        return tensor.unsqueeze(0)
    dim = chance.randrange(tensor.ndim)
    if kind == "size":
        return _resized(tensor, dim, chance.choice((0, 1, tensor.shape[dim] + 1)))
    if kind == "rank":
        grow = chance.random() < 0.5 or tensor.shape[dim] == 0
        return tensor.unsqueeze(dim) if grow else tensor.select(dim, 0).clone()
    if chance.random() < 0.3:
        return _resized(tensor, dim, 1).expand(tensor.shape)
    order = chance.sample(range(tensor.ndim), tensor.ndim)
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


def _resized_everywhere(items, chance):
    """Every dim of one size changed together, which keeps the operands in step."""
    sizes = sorted({n for item in items if isinstance(item, torch.Tensor) for n in item.shape})
    old, new = chance.choice(sizes or [0]), chance.choice((0, 0, 1, 1, 2))

    def resize(tensor):
        for dim, size in enumerate(tensor.shape):
            tensor = _resized(tensor, dim, new) if size == old else tensor
        return tensor

    return tree_map_only(torch.Tensor, resize, items)


def perturbations(args, kwargs, chance):
    """Copies of `(args, kwargs)`, each with one tensor, one integer or one size changed."""
    items, structure = tree_flatten((args, kwargs))
    tensors = [item for item in items if isinstance(item, torch.Tensor)]
    if any(x.layout is not torch.strided or x.numel() > _MAX_ELEMENTS for x in tensors):
        return
    places = [i for i, item in enumerate(items) if type(item) is int or torch.is_tensor(item)]
    weights = [1 if type(items[place]) is int else 3 for place in places]
    for _ in range(_CHANGES_A_CALL if places else 0):
        changed = tree_map_only(torch.Tensor, torch.clone, items)
        (place,) = chance.choices(places, weights)
        item = changed[place]
        if chance.random() < 0.25:
            changed = _resized_everywhere(changed, chance)
        elif type(item) is int:
            changed[place] = chance.choice((0, 1, -1, item + 1, item - 1, item + 3))
        else:
            changed[place] = _changed_tensor(item, chance)
        yield tree_unflatten(changed, structure)
