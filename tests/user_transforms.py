"""Transforms as users write them, in a module that the command and Ray's workers can import."""

import io
import json
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from headrace import transform as base


def column(values):
    """`pa.array` imports pandas, which would double the time that a worker takes to start."""
    lines = "".join(json.dumps({"value": value}) + "\n" for value in values)
    return pa.json.read_json(io.BytesIO(lines.encode()))["value"]


def write_files(folder, files):
    """`files` gives each name's numbers."""
    for name, numbers in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"n": pa.array(numbers, pa.int64())}), folder / name, 2)
    return folder


def read_files(folder, column="n"):
    paths = sorted(folder.rglob("*.parquet"))
    return {str(p.relative_to(folder)): pq.read_table(p)[column].to_pylist() for p in paths}


def note(config, text):
    if "log" in config:
        with open(config["log"], "a") as log:
            print(text, file=log)


class Plain:
    """Tells where it ran."""

    def __init__(self, config):
        self.config = config
        note(config, f"new {os.getpid()}")

    def transform(self, table, file_name):
        note(self.config, f"call {file_name}")
        deadline = time.monotonic() + 30
        while "meet" in self.config and time.monotonic() < deadline:
            if Path(self.config["log"]).read_text().count("new ") >= self.config["meet"]:
                break
            time.sleep(0.01)
        for name, value in {"pid": os.getpid(), "file": file_name, "rows": len(table)}.items():
            table = table.append_column(name, column([value] * len(table)))
        return [table], {"tables": 1, "halves": 0.5, "sizes": [len(table)], "seconds": 7}

    def flush(self):
        """Holds nothing."""
        return [], {}


class Scale(base.AbstractTableTransform):
    """Multiplies n."""

    def transform(self, table, file_name=None):
        return [
            table.set_column(0, "n", column(n * self.config["by"] for n in table["n"].to_pylist()))
        ], {}


class ScaleConfiguration(base.TransformConfiguration):
    def __init__(self):
        super().__init__("scale", Scale, remove_from_metadata=["token"])

    def add_input_params(self, parser):
        parser.add_argument("--scale_by", type=int, default=2, help="the factor")
        parser.add_argument("--scale_token", help="a secret")
        parser.add_argument("--scale_loudly", action="store_true")
        parser.add_argument("--scale_tags", nargs="+")

    def apply_input_params(self, args):
        return super().apply_input_params(args) and args.scale_by != 0


class Split:
    def transform(self, table):
        return [table.slice(row, 1) for row in range(len(table)) if table["n"][row].as_py()], None


class Pairs(base.AbstractTableTransform):
    """Gives tables of two rows, and kills its job at the file that KILL_AT names."""

    held = None

    def __init__(self, config):
        super().__init__(config)
        self.lock = threading.Lock() if config.get("unpicklable") else None

    def transform(self, table, file_name=None):
        note(self.config, os.path.basename(file_name or ""))
        if os.environ.get("KILL_AT") == os.path.basename(file_name or ""):
            time.sleep(0.3)  # the files before it are committed meanwhile
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(30)
        if -1 in table["n"].to_pylist():
            raise ValueError("negative")
        table = table if self.held is None else pa.concat_tables([self.held, table])
        whole = len(table) // 2 * 2
        self.held = table.slice(whole)
        return [table.slice(row, 2) for row in range(0, whole, 2)], {}

    def flush(self):
        held, self.held = self.held, None
        return [held] if held else [], {"flushes": 1}

    def enforce_folder_boundary(self):
        return self.config.get("by_folder", False)


class Number:
    stateful = True
    next = 0

    def transform(self, table, file_name):
        first, self.next = self.next, self.next + len(table)
        return [table.append_column("number", column(range(first, self.next)))], {}


class Faulty:
    def __init__(self, config):
        self.how = config["how"]
        if self.how == "construct":
            raise OSError("no model")

    def transform(self, table, file_name):
        if 3 not in table["n"].to_pylist():
            return [table], {"good": 1}
        match self.how:
            case "die":
                os._exit(9)
            case "unrecoverable":
                raise base.UnrecoverableException("give up")
            case "twice":
                return [table.append_column("n", table["n"])], {}
            case "bare":
                return table
        return [table.select(["missing"])], {}


class Shout(base.AbstractBinaryTransform):
    def transform_binary(self, file_name, byte_array):
        loud = (byte_array.upper(), ".loud")
        named = [(file_name.encode(), ".name")] if byte_array.startswith(b"two") else []
        return [loud, *named] if byte_array != b"none" else [], {"bytes": len(byte_array)}


class Unseen(base.AbstractTableTransform):
    """Keeps the rows whose n no worker has seen yet."""

    def is_new(self, n):
        mark = os.getpid(), time.monotonic_ns()
        return self.config["seen"].setdefault(n, mark) == mark

    def transform(self, table, file_name=None):
        self.config["statistics"].add_stats({"looked_at": len(table)})
        return [table.filter(column(map(self.is_new, table["n"].to_pylist())))], {}


class LocalRuntime(base.DefaultPythonTransformRuntime):
    def get_transform_config(self, data_access_factory, statistics, files):
        statistics.add_stats({"listed": [os.path.basename(each) for each in files]})
        self.seen = self.new_seen()
        return self.params | {"seen": self.seen}

    def new_seen(self):
        return {}

    def compute_execution_stats(self, stats):
        stats.add_stats({"distinct": len(self.seen)})


class ManagedRuntime(LocalRuntime):
    def new_seen(self):
        self.manager = multiprocessing.get_context("spawn").Manager()
        return self.manager.dict()


class UnseenLocally(base.PythonTransformRuntimeConfiguration):
    runtime = LocalRuntime

    def __init__(self):
        super().__init__(base.TransformConfiguration("unseen", Unseen), self.runtime)


class UnseenByManager(UnseenLocally):
    runtime = ManagedRuntime


class Seen:
    def __init__(self):
        self.numbers = set()

    def add(self, numbers):
        return [not (n in self.numbers or self.numbers.add(n)) for n in numbers]

    def size(self):
        return len(self.numbers)


class UnseenByActor(base.AbstractTableTransform):
    def transform(self, table, file_name=None):
        import ray

        ray.get(self.config["statistics"].add_stats.remote({"looked_at": len(table)}))
        new = ray.get(self.config["seen"].add.remote(table["n"].to_pylist()))
        return [table.filter(column(new))], {}


class ActorRuntime(base.DefaultRayTransformRuntime):
    def get_transform_config(self, data_access_factory, statistics, files):
        import ray

        self.seen = ray.remote(num_cpus=0)(Seen).remote()
        return self.params | {"seen": self.seen}

    def compute_execution_stats(self, stats):
        import ray

        return stats | {"distinct": ray.get(self.seen.size.remote())}


class UnseenOnRay(base.RayTransformRuntimeConfiguration):
    def __init__(self):
        super().__init__(base.TransformConfiguration("unseen", UnseenByActor), ActorRuntime)
