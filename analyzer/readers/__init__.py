"""Readers: each turns one kind of target into a `Program`."""
