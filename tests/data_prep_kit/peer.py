"""Runs transforms of the real Data Prep Kit on local folders, with only loopback reachable."""

import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(ray=False):
    """The interpreter that has Data Prep Kit, which is installed on first use."""
    subprocess.run([ROOT / "scripts/data-prep-kit", *(["ray"] if ray else [])], check=True)
    return ROOT / ".cache" / ("data-prep-kit-ray" if ray else "data-prep-kit") / "bin/python"


def case(transform, source, target, **flags):
    """`flags` are Data Prep Kit's own, without their dashes: `ededup_doc_column="text"`."""
    return {"transform": transform, "source": str(source), "target": str(target), "flags": flags}


def command(*cases, ray=False):
    """One process that runs all the cases. It prints a last line with their exit statuses."""
    driver = Path(__file__).with_name("driver.py")
    plan = json.dumps({"cases": cases, "ray": ray}, default=str)
    return [str(part) for part in (ROOT / "scripts/loopback", python(ray), "-I", driver, plan)]


def run(*cases, check=True):
    """Returns each case's metadata.json, or None where Data Prep Kit wrote none."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command(*cases), cwd=folder, capture_output=True, text=True)
    log = done.stdout[-4000:] + done.stderr[-4000:]
    assert done.returncode == 0, log
    assert not check or not any(json.loads(done.stdout.splitlines()[-1])), log
    paths = [Path(one["target"], "metadata.json") for one in cases]
    return [json.loads(path.read_text()) if path.exists() else None for path in paths]
