"""Multi-head attention over a strided nested tensor, with and without a needed `contiguous()`.

shapeproof check nested_attention.py:Attention --input 'x=nested[b, *n, 64]'
shapeproof check nested_attention.py:Broken --input 'x=nested[b, *n, 64]' --replay
"""

import torch.nn.functional as F
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(64, 192)
        self.out = nn.Linear(64, 64)

    def split_heads(self, t):
        return t.reshape(t.size(0), -1, 8, 8).transpose(1, 2).contiguous()

    def merge_heads(self, y):
        return y.transpose(1, 2).contiguous()

    def forward(self, x):
        q, k, v = map(self.split_heads, self.qkv(x).chunk(3, dim=-1))
        y = self.merge_heads(F.scaled_dot_product_attention(q, k, v))
        return self.out(y.view(x.size(0), -1, 64))


class Broken(Attention):
    def merge_heads(self, y):
        return y.transpose(1, 2)
