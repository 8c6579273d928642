"""The only place that uses PyTorch's private names.

Each module here wraps the names of one subsystem and reaches them through `private`, so that a
PyTorch without them gives one clear error.
"""

import importlib
from functools import cache
from typing import Any

from ...errors import TorchVersionError


@cache
def private(path: str) -> Any:
    """The object at `module:attribute.attribute`, or the module if there is no colon."""
    module, _, attributes = path.partition(":")
    try:
        found: Any = importlib.import_module(module)
        for attribute in filter(None, attributes.split(".")):
            found = getattr(found, attribute)
    except (ImportError, AttributeError) as error:
        version = importlib.import_module("torch").__version__
        raise TorchVersionError(
            f"this feature needs `{path.replace(':', '.')}`, which PyTorch {version} lacks; "
            "Shapeproof supports PyTorch 2.13 and 2.14"
        ) from error
    return found
