"""Checks that the #include lines of the C code point down the layers only."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SRC = ROOT / "src"
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')

# From the top down. Folders that share a layer may not include each other.
LAYERS = [
    ["cli"],
    ["api"],
    ["engine", "connector", "transform"],
    ["exchange"],
    ["plugin"],
    ["codec"],
    ["column"],
    ["base"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
BRIDGE = "arrow"
BUILT_ON = {("features", "files")}  # the feature store keeps its rows in Parquet files


def fault(source: tuple[str, ...], header: tuple[str, ...]) -> str | None:
    """Why `source` may not include `header`; both are paths below src."""
    user, used = source[0], header[0]
    if user == used == "connector" and len(header) > 2 and source[1] != header[1]:
        builds_on = (source[1], header[1]) in BUILT_ON
        return None if builds_on else "connectors may not include each other"
    if user == used:
        return None
    if user == BRIDGE:
        return "the bridge stands alone"
    if used == BRIDGE:
        return None if DEPTH[user] <= DEPTH["codec"] else f"{user} lies below the bridge's loader"
    return None if DEPTH[user] < DEPTH[used] else f"{user} may not include {used}"


def faults(path: Path) -> Iterator[str]:
    source = path.relative_to(SRC).parts
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        candidates = [(folder / match[1]).resolve() for folder in (path.parent, SRC)]
        header = next((c for c in candidates if c.is_file() and c.is_relative_to(SRC)), None)
        if header and (reason := fault(source, header.relative_to(SRC).parts)):
            yield f"{path.relative_to(ROOT)}:{number}: {match[1]}: {reason}"


def main() -> str | None:
    if unknown := {path.name for path in SRC.iterdir()} - {*DEPTH, BRIDGE}:
        return f"src/{min(unknown)} has no layer: add it to {Path(__file__).name}"
    sources = sorted(path for path in SRC.rglob("*") if path.suffix in (".c", ".cc", ".h"))
    return "\n".join(line for path in sources for line in faults(path)) or None


if __name__ == "__main__":
    sys.exit(main())
