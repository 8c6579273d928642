"""Graphs and tensors: reading, fake values, rules, guards and verdicts."""
