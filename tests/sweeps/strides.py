"""Compare the strides of pointwise results with eager's. Exits 1 if any differ."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.stride_fuzzing import stride_problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    wrong = 0
    for seed in range(asked.seed, asked.seed + asked.cases):
        case, problems = stride_problems(seed)
        if problems:
            wrong += 1
            print(case, problems[0], sep="\n    ", flush=True)
    print(f"{wrong} of {asked.cases} cases differ")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
