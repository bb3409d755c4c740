"""The `headrace` command."""

import signal
import sys

from ._command import run_command


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `headrace head | head -1` ends quietly
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
