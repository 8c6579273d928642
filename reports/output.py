"""Putting a finished report where it belongs."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ..errors import Error
from .text import printable

_COLOURS = (
    (r"^error\[[\w-]+\]|^error(?=:)|(?<=: )refuted(?= \()", "1;31"),
    (r"^warning\[[\w-]+\]|(?<=: )unknown(?= \()", "1;33"),
    (r"(?<=: )proved(?= \()", "1;32"),
    (r"^(?:help|note)(?:\[[\w-]+\])?(?=:)", "1;36"),
)


def check_destination(path: str, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if os.path.isdir(path):
        raise Error(f"cannot write {path}: it is a folder")
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise Error(f"cannot write {path}: its folder does not exist")
    for source in inputs:
        if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise Error(
                f"will not write over the input {source}; choose another name for the output"
            )


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """A temporary path that takes the place of `path` only if the block succeeds."""
    real = os.path.realpath(path)
    folder, name = os.path.split(real)
    temporary = os.path.join(folder, f".{os.urandom(6).hex()}.{name[-100:]}")
    try:
        yield temporary
        if os.path.exists(real):
            os.chmod(temporary, os.stat(real).st_mode)
        os.replace(temporary, real)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _coloured(text: str) -> str:
    for pattern, code in _COLOURS:
        text = re.sub(pattern, f"\x1b[{code}m\\g<0>\x1b[0m", text, flags=re.MULTILINE)
    return text


def emit(report: str, path: str | None, plain_text: bool) -> None:
    """Write a report to a file, atomically, or else to standard output."""
    report = (printable(report) if plain_text else report).rstrip("\n") + "\n"
    if path is None or path == "-":
        colour = plain_text and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        encoding = sys.stdout.encoding or "utf-8"
        report = (
            (_coloured(report) if colour else report)
            .encode(encoding, "backslashreplace")
            .decode(encoding)
        )
        sys.stdout.write(report)
        sys.stdout.flush()
    elif os.path.exists(path) and not os.path.isfile(path):
        _write(path, report)  # A pipe or a device cannot be replaced.
    else:
        with replacing(path) as temporary:
            _write(temporary, report)


def _write(path: str, report: str) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write(report)
