"""Which operators have rules, for which kinds of tensor."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .registry import load_rules, packet_of, rule

KINDS = ("dense", "nested", "jagged")


@dataclass(frozen=True)
class Ledger:
    operators: Mapping[str, Sequence[str]]  # The kinds that each serves, in order of name.

    @staticmethod
    def of(words: Sequence[str] = ()) -> Ledger:
        """All operators, or those whose names contain one of the words."""
        load_rules()
        special = {
            kind: set(importlib.import_module(f".{kind}", __package__).operators())
            for kind in KINDS[1:]
        }
        wanted = [word.replace("::", ".").lower() for word in words] or [""]
        return Ledger(
            {
                name: ["dense"] * (rule.find(name) is not None)
                + [kind for kind, names in special.items() if {name, packet_of(name)} & names]
                for name in sorted(set(rule.entries).union(*special.values()))
                if any(word in name.lower() for word in wanted)
            }
        )

    @property
    def counts(self) -> dict[str, int]:
        return {kind: sum(kind in kinds for kinds in self.operators.values()) for kind in KINDS}

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"name": name, **{kind: kind in kinds for kind in KINDS}}
            for name, kinds in self.operators.items()
        ]
        return {"schema": 1, "counts": self.counts, "operators": rows}
