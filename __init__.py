"""Exact shape guards for PyTorch graphs."""
