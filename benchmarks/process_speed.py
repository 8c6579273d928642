"""The whole process `shapeproof check llama.pt2` against one that only loads the file."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from _measure import goal

# The output is a plain tuple, so that loading needs nothing but PyTorch.
EXPORT = """import sys, torch, _measure
from support.models import EIGHT, exported
EIGHT["llama"].config["return_dict"] = False
torch.export.save(exported("llama"), sys.argv[1])"""
LOAD = "import sys, torch; torch.export.load(sys.argv[1])"


def measure(*command):
    """CPU seconds and peak megabytes of a process."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def with_heavy_weights(source, target, gigabytes=2):
    """A copy in which one weight's storage is padded, as if it viewed a huge buffer."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        config = json.loads(old.read(next(n for n in old.namelist() if "weights_config" in n)))
        padded = next(iter(config["config"].values()))["path_name"]
        for name in old.namelist():
            with new.open(name, "w", force_zip64=True) as entry:
                entry.write(old.read(name))
                for _ in range(gigabytes * 64 * name.endswith(f"weights/{padded}")):
                    entry.write(bytes(1 << 24))


def main():
    command = str(Path(sys.executable).with_name("shapeproof"))
    met = True
    with tempfile.TemporaryDirectory() as folder:
        light, heavy = f"{folder}/llama.pt2", f"{folder}/heavy.pt2"
        measure(sys.executable, "-c", EXPORT, light)
        with_heavy_weights(light, heavy)
        theirs, _ = measure(sys.executable, "-c", LOAD, light)
        print(f"torch.export.load: {theirs:.2f} s")
        for label, path in (("small weights", light), ("2 GB of weights", heavy)):
            seconds, megabytes = min(measure(command, "check", path) for _ in range(5))
            print(f"shapeproof check, {label}: {seconds:.3f} s")
            met &= goal("  times quicker", theirs / seconds, 25)
            met &= goal("  peak MB", megabytes, 150, at_least=False)
    return not met


if __name__ == "__main__":
    sys.exit(main())
