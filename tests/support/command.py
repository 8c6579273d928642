"""Running the command line in this process."""

import json
from typing import NamedTuple

from click.testing import CliRunner

from shapeproof.cli import cli


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def shapeproof(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)
