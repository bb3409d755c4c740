"""The `headrace` command."""

import os
import signal
import sys

from . import _arrow, _core


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `headrace head | head -1` ends quietly
    _arrow.locate()
    return _core.main(tuple(map(os.fsencode, sys.argv)))


if __name__ == "__main__":
    sys.exit(main())
