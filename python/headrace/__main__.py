"""The `headrace` command."""

import os
import signal
import sys

from . import _arrow, _core
from ._ray_runner import RayRunner


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `headrace head | head -1` ends quietly
    _arrow.locate()
    return _core.main(tuple(map(os.fsencode, sys.argv)), RayRunner(quiet=True))


if __name__ == "__main__":
    sys.exit(main())
