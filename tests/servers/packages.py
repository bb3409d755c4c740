"""Installs each server in a prefix of its own, from conda-forge or Maven. Run by `make servers`.

With the arguments PREFIX SPEC, it installs those conda-forge packages instead.
"""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIXES = (Path(__file__).parents[2] / ".cache" / "servers").resolve()
PACKAGES = {
    "mongodb": "mongodb 8.*",
    "minio": "minio-server",
    "prometheus": "prometheus",
    "opensearch3": "opensearch 3.5.*",
    "opensearch2": "opensearch 2.19.*, openjdk 21.*",  # later Javas lack the security manager
}
# Elastic's own build for integration tests: the server and its security, with few other modules.
ELASTICSEARCH = "org.elasticsearch.distribution.integ-test-zip:elasticsearch:{}:zip"
ELASTICSEARCH_VERSIONS = {"elasticsearch8": "8.19.21", "elasticsearch7": "7.17.29"}
JAVA_HOME = PREFIXES / "opensearch2" / "lib" / "jvm"  # it serves Elasticsearch too


async def install(prefix: Path, spec: str) -> None:
    stamp = prefix / "spec.txt"
    if stamp.exists() and stamp.read_text() == spec:
        return
    import rattler

    print(f"Installing {spec} from conda-forge", file=sys.stderr)
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], spec.split(", "), virtual_packages=platform)
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    stamp.write_text(spec)


def install_elasticsearch(prefix: Path, version: str) -> None:
    stamp = prefix / "spec.txt"
    if stamp.exists() and stamp.read_text() == version:
        return
    print(f"Installing Elasticsearch {version} with Maven", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=PREFIXES) as folder:
        artifact = f"-Dartifact={ELASTICSEARCH.format(version)}"
        fetch = ["--batch-mode", "--quiet", "dependency:copy", artifact, "-DoutputDirectory=."]
        subprocess.run(["mvn", *fetch], cwd=folder, check=True)
        unpacked = Path(folder) / f"elasticsearch-{version}"
        shutil.unpack_archive(f"{unpacked}.zip", folder)
        shutil.rmtree(prefix, ignore_errors=True)
        unpacked.rename(prefix)
    for script in (prefix / "bin").iterdir():
        script.chmod(0o755)
    stamp.write_text(version)


async def install_all() -> None:
    for name, spec in PACKAGES.items():
        await install(PREFIXES / name, spec)
    for name, version in ELASTICSEARCH_VERSIONS.items():
        install_elasticsearch(PREFIXES / name, version)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else install_all())
