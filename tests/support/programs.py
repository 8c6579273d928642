"""Exporting plain functions."""

import io

import torch
from torch.export import Dim


def export(function, *args, shapes=None):
    """Export a function of one or two tensors, by default with every dim `Dim.AUTO`."""

    class Module(torch.nn.Module):
        def forward(self, x, y=None):
            return function(x) if y is None else function(x, y)

    shapes = shapes or [dict.fromkeys(range(arg.dim()), Dim.AUTO) for arg in args]
    return torch.export.export(Module(), args, dynamic_shapes=tuple(shapes))


def reloaded(program):
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    buffer.seek(0)
    return torch.export.load(buffer)
