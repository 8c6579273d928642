"""Operators that hold subgraphs, and the markers of autocast and vmap regions."""
