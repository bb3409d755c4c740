"""Kills the command at a known point of its work."""

import subprocess
import time


def recorded(journals, kind):
    lines = (line for path in journals.glob("*") for line in path.read_text().splitlines())
    return sum(line.startswith(f"{kind} ") for line in lines)


def kill_after(command, arguments, journals, count, kind="receipt", rate=2000):
    """Runs slowly until the journal has `count` such records, and then sends SIGKILL."""
    slowly = ["--threads", "1", "--max-rows-per-second", str(rate)]
    with subprocess.Popen([command, *map(str, arguments), *slowly]) as process:
        while recorded(journals, kind) < count:
            assert process.poll() is None, "the command ended before it could be killed"
            time.sleep(0.002)
        process.kill()
