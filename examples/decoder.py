"""Exports a small decoder with a real shape bug: `python decoder.py decoder.pt2`.

Its table of positions has 1024 rows, and nothing tells PyTorch that longer inputs fail.
"""

import sys

import torch
from torch import nn
from torch.export import Dim


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(1000, 64)
        self.positions = nn.Embedding(1024, 64)
        self.mix = nn.Linear(64, 64)

    def forward(self, x):
        h = self.words(x)
        h = h + self.positions(torch.arange(x.shape[1]))
        return self.mix(h).relu()


def program():
    example = torch.zeros(2, 9, dtype=torch.int64)
    shapes = {"x": {0: Dim.AUTO, 1: Dim.AUTO}}
    return torch.export.export(Decoder().eval(), (example,), dynamic_shapes=shapes)


if __name__ == "__main__":
    torch.export.save(program(), sys.argv[1] if len(sys.argv) > 1 else "decoder.pt2")
