"""Fails if an import runs against the layers, or PyTorch's private names leave their one home."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["errors", "solvers", "analyzer", "reports", "passes", "commands", "cli"]
PRIVATE_HOME = ROOT / "analyzer" / "torch_private"


def imported_names(path, tree):
    """Each import as `(line, dotted name from the package's root or of another package)`."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["shapeproof", *package[: len(package) - node.level + 1]] if node.level else []
            for alias in node.names:
                yield node.lineno, ".".join([*base, *filter(None, [node.module]), alias.name])


def is_private_torch(name):
    first, *rest = name.split(".")
    return first == "torch" and any(p.startswith("_") and not p.endswith("__") for p in rest)


def problems(path, layer):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    names = list(imported_names(path, tree))
    for line, name in names:
        first, _, rest = name.partition(".")
        target = rest.partition(".")[0]
        if first == "shapeproof" and target in LAYERS[LAYERS.index(layer) + 1 :]:
            yield line, f"{layer} may not import {target}"
    names += [(n.lineno, ast.unparse(n)) for n in ast.walk(tree) if isinstance(n, ast.Attribute)]
    for line, name in names:
        if is_private_torch(name) and PRIVATE_HOME not in path.parents:
            yield line, f"{name} belongs in analyzer/torch_private"


def main():
    found = [
        f"{path.relative_to(ROOT)}:{line}: {message}"
        for layer in LAYERS
        for path in sorted([*ROOT.glob(f"{layer}.py"), *(ROOT / layer).rglob("*.py")])
        for line, message in problems(path, layer)
    ]
    print("\n".join(found) or "imports run one way")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
