"""Compare the rules of layers with eager on random calls, forward and backward.

Exits 1 if an exact answer differs from eager's.
"""

import argparse
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.layer_calls import MAKERS
from support.layer_sweep import differences, recorded_calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join(MAKERS)}")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=400, help="seeds for each family")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    failed = False
    for family in asked.families or MAKERS:
        calls = recorded_calls(family, range(asked.start, asked.start + asked.count))
        found = differences(calls)
        print(
            f"{family}: {len(found)} of {len(calls)} calls differ", *found, sep="\n  ", flush=True
        )
        failed = failed or bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
