"""The filter and metadata.json against the real Data Prep Kit, with the same flags."""

import json
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from data_prep_kit import peer

FLAGS = {
    "filter_criteria_list": [
        "acquired BETWEEN '2023-07-04' AND '2023-07-08'",
        "title LIKE 'https://%é'",
        "words > 10 AND words NOT IN (12, 13) AND score < 2.5",
    ],
    "filter_logical_operator": "OR",
    "filter_columns_to_drop": ["score"],
    "runtime_job_id": "7",
    "runtime_num_processors": 0,
}


def test_filter_and_metadata(cli, tmp_path):
    rows = range(60)
    table = pa.table(
        {
            "acquired": [datetime(2023, 7, 1) + timedelta(hours=9 * n) for n in rows],
            "title": [[f"https://{n}é", "", None, f"http://{n}"][n % 4] for n in rows],
            "words": [n if n % 7 else None for n in rows],
            "score": [n % 5 * 1.25 for n in rows],
        }
    )
    source, ours, theirs = (tmp_path / name for name in ("in", "ours", "theirs"))
    source.mkdir()
    for name, part in ("a", table[:30]), ("b", table[30:]):
        pq.write_table(part, source / f"{name}.parquet")
    [expected] = peer.run(peer.case("filter", source, theirs, **FLAGS))
    ends = {"input_folder": str(source), "output_folder": str(ours)}
    typed = (f"--{name}={value}" for name, value in FLAGS.items())
    assert cli("run", "filter", "--data_local_config", ends, *typed).returncode == 0

    for name in "a.parquet", "b.parquet":
        in_order = pq.read_table(theirs / name).sort_by("acquired")  # its OR reorders rows
        assert pq.read_table(ours / name).to_pylist() == in_order.to_pylist()
    actual = json.loads((ours / "metadata.json").read_text())
    assert list(actual) == list(expected)
    for section in "job details", "code", "execution_stats", "source":
        assert actual[section].keys() == expected[section].keys()
    stats = expected["job_output_stats"]
    del stats["pct_docs_kept"], stats["kept_per_million_docs"]  # rates, which it sums over files
    exact = {key for key in stats if "doc" in key or "columns" in key or key.endswith("_files")}
    assert {key: actual["job_output_stats"].get(key) for key in exact} == {
        key: stats[key] for key in exact
    }
    assert stats.keys() <= actual["job_output_stats"].keys()
