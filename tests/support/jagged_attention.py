"""A multi-head attention block over jagged tensors."""

import torch.nn.functional as F
from torch import nn


class JaggedAttention(nn.Module):
    """Without its copies, attention is given slices of the packed projection, and refuses them."""

    def __init__(self, copies=True):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(64), nn.Linear(64, 192), nn.Linear(64, 64)
        self.copies = copies

    def heads(self, t):
        return (t.contiguous() if self.copies else t).unflatten(-1, (8, 8)).transpose(1, 2)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        y = F.scaled_dot_product_attention(self.heads(q), self.heads(k), self.heads(v))
        return x + self.out(y.transpose(1, 2).flatten(-2))
