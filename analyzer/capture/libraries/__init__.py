"""Models of the functions that are not interpreted: PyTorch's, NumPy's and random numbers."""

from . import arrays, control, copies, kinds, process, pytorch, randomness

# Importing one files its models.
__all__ = ["arrays", "control", "copies", "kinds", "process", "pytorch", "randomness"]
