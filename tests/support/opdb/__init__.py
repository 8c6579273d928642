"""PyTorch's `op_db` as an outside suite: record what eager does, then judge our rules by it."""
