"""A split is plain bytes that any process can open. This goes through the C library."""

import ctypes
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from ctypes import byref, c_char_p, c_size_t, c_void_p

import pyarrow as pa


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("rest", c_size_t * 2))


class Error(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 1024))


class Job:
    def __init__(self, library, description):
        self.library, self.handle = ctypes.CDLL(library), c_void_p()
        self.call("hr_job_new", byref(self.handle), json.dumps(description).encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.hr_job_free(self.handle)

    def call(self, name, *arguments):
        error = Error()
        assert getattr(self.library, name)(*arguments, byref(error)) == 0, error.message

    def plan(self):
        count = c_size_t()
        self.call("hr_job_plan", self.handle, byref(count))
        for index in range(count.value):
            task = Buffer()
            self.call("hr_job_task", self.handle, c_size_t(index), byref(task), None)
            yield ctypes.string_at(task.data, task.size)
            self.library.hr_buf_free(byref(task))

    def read(self, task):
        stream = (c_void_p * 5)()
        self.call("hr_job_read_task", self.handle, Bytes(task, len(task)), stream)
        return list(pa.RecordBatchReader._import_from_c(ctypes.addressof(stream)))


def read_tasks(library, description, tasks):
    with Job(library, description) as job:
        return [job.read(task) for task in tasks]


def test_a_split_gives_the_same_batches_in_another_process(request, source, table, command):
    library = str(command.with_name("libheadrace.so"))
    place = {"location": source.store(request, table), **source.options}
    job = {"source": place, "splits": 3, "memory": "1MiB"}
    spawn = multiprocessing.get_context("spawn")
    # What a plan holds on a server lasts as long as the job that made it.
    with Job(library, job) as planner, ProcessPoolExecutor(1, spawn) as pool:
        tasks = list(planner.plan())
        here = read_tasks(library, job | {"threads": 1}, tasks)
        there = pool.submit(read_tasks, library, job | {"threads": 4}, tasks[::-1]).result()
    assert len(tasks) > 1
    assert pa.Table.from_batches(batch for batches in here for batch in batches).equals(table)
    assert there[::-1] == here
