"""A source and a sink of one's own: from a SQLite table to a folder of Arrow files.

python connector.py shop.db orders out
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa

import headrace as hr


class SqliteSource(hr.Datasource):
    def __init__(self, path, table):
        self.uri = Path(path).absolute().as_uri() + "?mode=ro"
        self.table = '"{}"'.format(table.replace('"', '""'))

    def connect(self):
        return closing(sqlite3.connect(self.uri, uri=True))

    def plan(self, parallelism):
        with self.connect() as db:
            low, high = db.execute(f"SELECT min(rowid), max(rowid) FROM {self.table}").fetchone()
        if low is None:
            return []
        step = (high - low) // parallelism + 1
        return [(first, min(first + step - 1, high)) for first in range(low, high + 1, step)]

    def read(self, split):
        with self.connect() as db:
            query = f"SELECT * FROM {self.table} WHERE rowid BETWEEN ? AND ? ORDER BY rowid"
            cursor = db.execute(query, split)
            names = [column[0] for column in cursor.description]
            while rows := cursor.fetchmany(10_000):
                yield pa.record_batch(list(map(list, zip(*rows, strict=True))), names)


class ArrowFolderSink(hr.Datasink):
    """Writes beside the folder, which must be new, and publishes with one rename."""

    staged = True

    def __init__(self, path):
        self.path = Path(path).absolute()

    def identify(self):
        return str(self.path)

    def begin(self, run):
        if self.path.exists():
            raise FileExistsError(self.path)
        staging = self.path.with_name(f".{self.path.name}-{run}")
        staging.mkdir()
        return staging

    def write(self, batches, task):
        if (first := next(batches, None)) is None:
            return None
        name = f"{task.index:06}-{task.attempt}.arrow"
        with pa.ipc.new_file(task.state / name, first.schema) as file:
            file.write(first)
            for batch in batches:
                file.write(batch)
        return name

    def commit(self, staging, receipts, schema):
        if self.path.exists() and not staging.exists():  # a resume, after the rename
            return
        for file in staging.iterdir():
            if file.name not in receipts:  # an attempt that was given up
                file.unlink()
        staging.rename(self.path)

    def abort(self, staging):
        shutil.rmtree(staging)


if __name__ == "__main__":
    database, table, folder = sys.argv[1:]
    rows = hr.read_datasource(SqliteSource(database, table))
    print(rows.write_datasink(ArrowFolderSink(folder)).rows_written)
