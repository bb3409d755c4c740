"""A user's own source and sink on Ray, and those written for Ray Data on either runner."""

import os
import runpy

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from test_plugins import EXAMPLE, ORDERS, make_database, read_folder

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("ray_cluster")]


@pytest.fixture(params=["threads", "ray"])
def runner(request):
    with hr.runner(request.param):
        yield request.param


def test_the_example_on_ray(tmp_path):
    example = runpy.run_path(EXAMPLE)
    source = example["SqliteSource"](make_database(tmp_path), "orders")
    with hr.runner("ray"):
        hr.read_datasource(source).write_datasink(example["ArrowFolderSink"](tmp_path / "out"))
    assert read_folder(tmp_path / "out") == ORDERS


def test_a_workers_exception_reaches_the_driver_and_aborts():
    class Failing(hr.Datasink):
        def write(self, batches, task):
            raise KeyError(os.getpid())

        def abort(self, state):
            self.aborted = True

    with hr.runner("ray"), pytest.raises(KeyError) as caught:
        hr.from_arrow(pa.table({"n": [1]})).write_datasink(sink := Failing())
    assert caught.value.args != (os.getpid(),)
    assert sink.aborted


def ray_source():
    from ray.data import Datasource, ReadTask
    from ray.data.block import BlockMetadata

    class Frames(Datasource):
        def estimate_inmemory_data_size(self):
            return None

        def get_read_tasks(self, parallelism, **_):
            unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=())
            return [
                ReadTask(lambda n=n: [pd.DataFrame({"n": [n, n]})], unknown)
                for n in range(parallelism)
            ]

    return Frames()


def ray_sink():
    from ray.data import Datasink

    class Summer(Datasink):
        def on_write_start(self, schema=None):
            self.factor = 10

        def write(self, blocks, ctx):
            return ctx.task_idx, sum(self.factor * n for b in blocks for n in b["n"].to_pylist())

        def on_write_complete(self, result):
            self.result = result

        def on_write_failed(self, error):
            self.error = error

    return Summer()


def test_objects_written_for_ray_data(runner):
    hr.read_datasource(ray_source(), override_num_blocks=3).write_datasink(sink := ray_sink())
    assert (sink.result.num_rows, sink.result.write_returns) == (6, [(0, 0), (1, 20), (2, 40)])


def test_a_ray_sink_hears_of_the_failure_and_cannot_resume():
    rows, sink = hr.from_arrow(pa.table({"other": [1]})), ray_sink()
    with pytest.raises(KeyError) as caught:
        rows.write_datasink(sink)
    assert sink.error is caught.value
    with pytest.raises(hr.UsageError, match="cannot be resumed"):
        rows.write_datasink(sink, resume=True)


def test_ray_datas_own_file_connectors(runner, tmp_path):
    from ray.data._internal.datasource.range_datasource import RangeDatasource
    from ray.data.datasource import BlockBasedFileDatasink

    class Parts(BlockBasedFileDatasink):
        def write_block_to_file(self, block, file):
            pq.write_table(block.to_arrow(), file)

    rows = hr.read_datasource(RangeDatasource(100, column_name="id"), override_num_blocks=4)
    rows.write_datasink(Parts(str(tmp_path / "out"), file_format="parquet"))
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(100))


def test_a_source_of_this_machine_is_refused_on_ray():
    class Local(type(ray_source())):
        supports_distributed_reads = False

    rows = hr.read_datasource(Local(), override_num_blocks=2)
    assert rows.count() == 4
    with hr.runner("ray"), pytest.raises(hr.UsageError, match="this machine only"):
        rows.count()
