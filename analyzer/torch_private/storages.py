"""The identity of real storages."""

from __future__ import annotations

from typing import Any


def storage_id(tensor: Any) -> int:
    """Equal for tensors that share a storage, empty and fake ones too, while they are alive."""
    return int(tensor.untyped_storage()._cdata)
