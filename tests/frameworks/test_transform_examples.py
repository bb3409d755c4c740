"""The example transforms, with the model that scripts/frameworks fetched."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = Path(sys.prefix) / "model"
TEXTS = ["A cat sleeps on the sofa.", "The kitten naps on a couch.", "Bond yields rose.", None]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"contents": TEXTS}), tmp_path / "in" / "a.parquet")

    def column(name, *arguments):
        places = ["--input", tmp_path / "in", "--output", tmp_path / "out"]
        subprocess.run([sys.executable, *arguments, *places], check=True)
        return pq.read_table(tmp_path / "out" / "a.parquet")[name].to_pylist()

    return column


def test_tokens(run, tmp_path):
    file = MODEL / "tokenizer.json"
    tokens = run("tokens", EXAMPLES / "tokenize_text.py", "--tokenize_tokenizer", file)
    vocabulary = json.loads(file.read_text())["model"]["vocab"]
    assert tokens[2] == [vocabulary[w] for w in ("[CLS]", "bond", "yields", "rose", ".", "[SEP]")]
    assert tokens[3] is None
    stats = json.loads((tmp_path / "out" / "metadata.json").read_text())["job_output_stats"]
    assert stats["num_tokens"] == sum(map(len, tokens[:3]))


def test_embeddings(run):
    command = "-m", "headrace", "run", f"{EXAMPLES}/embed_text.py:Embed"
    cat, kitten, bonds, null = run(
        "embedding", *command, f"--embed_config={ {'model': str(MODEL)} }"
    )
    assert (len(cat), null) == (384, None)
    assert np.dot(cat, cat) == pytest.approx(1, abs=1e-4)
    assert np.dot(cat, kitten) > 0.5 > 0.2 > np.dot(cat, bonds)
