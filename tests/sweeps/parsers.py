"""Fuzz the archive, expression and spec parsers: `python tests/sweeps/parsers.py [ARCHIVES]`."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.parser_fuzzing import fuzz_archive, fuzz_expression, fuzz_spec


def sweep(name, fuzz, count):
    accepted = crashes = slowest = 0
    for seed in range(count):
        start = time.process_time()
        try:
            accepted += fuzz(seed)
        except Exception as error:
            crashes += 1
            print(f"{name} seed {seed}: {error!r:.200}")
        slowest = max(slowest, time.process_time() - start) if seed else 0
    print(f"{name}: {count} inputs, {accepted} read, {crashes} crashes, slowest {slowest:.2f} s")
    return crashes


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        crashes = sweep("archives", partial(fuzz_archive, path=Path(folder, "case.pt2")), count)
    crashes += sweep("expressions", fuzz_expression, 10 * count)
    return crashes + sweep("specs", fuzz_spec, 10 * count)


if __name__ == "__main__":
    sys.exit(bool(main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)))
