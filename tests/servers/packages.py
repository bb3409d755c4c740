"""Installs the servers from conda-forge, each in a prefix of its own. Run by `make servers`."""

import asyncio
import shutil
import sys
from pathlib import Path

PREFIXES = (Path(__file__).parents[2] / ".cache" / "servers").resolve()
PACKAGES = {
    "mongodb": "mongodb 8.*",
    "minio": "minio-server",
}


async def install(prefix: Path, spec: str) -> None:
    stamp = prefix / "spec.txt"
    if stamp.exists() and stamp.read_text() == spec:
        return
    import rattler

    print(f"Installing {spec} from conda-forge", file=sys.stderr)
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=platform)
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    stamp.write_text(spec)


async def install_all() -> None:
    for name, spec in PACKAGES.items():
        await install(PREFIXES / name, spec)


if __name__ == "__main__":
    asyncio.run(install_all())
