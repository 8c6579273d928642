"""Operator rules, filed by family."""
