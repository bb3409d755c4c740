"""A source and a sink as a user would write them, over Arrow files."""

import shutil
from pathlib import Path

import pyarrow as pa

import headrace as hr


class ArrowFile(hr.Datasource):
    repeatable = True

    def __init__(self, path):
        self.path = path

    def plan(self, parallelism):
        with pa.OSFile(self.path) as file:
            count = pa.ipc.open_file(file).num_record_batches
        return [
            range(count * n // parallelism, count * (n + 1) // parallelism)
            for n in range(parallelism)
        ]

    def read(self, split):
        with pa.OSFile(self.path) as file:
            yield from map(pa.ipc.open_file(file).get_batch, split)


class ArrowFolder(hr.Datasink):
    staged = True

    def __init__(self, path, mode="append"):
        self.path, self.mode = Path(path), mode

    def begin(self, run):
        if self.mode == "error" and self.path.exists():
            raise hr.ExistsError(self.path)
        (staging := self.path.with_name(run)).mkdir()
        return staging

    def write(self, batches, task):
        paths = []
        for n, batch in enumerate(batches):
            paths.append(task.state / f"{task.attempt}-{n}.arrow")
            with pa.ipc.new_file(paths[-1], batch.schema) as file:
                file.write(batch)
        return paths

    def commit(self, staging, receipts, schema):
        if self.mode == "overwrite":
            shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(exist_ok=True)
        for paths in receipts:
            for path in paths:
                path.rename(self.path / path.name)
        self.abort(staging)

    def abort(self, staging):
        shutil.rmtree(staging)
