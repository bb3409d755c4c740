"""One measurement of `harness.reader`, in whichever Python the contender is installed in."""

import importlib
import json
import mmap
import resource
import sys
import time

import pyarrow as pa


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def warm_memory() -> None:
    """A virtual machine may hand free pages back to its host, and then takes 2 ms a megabyte to
    get them again. Touching some first gives every contender the memory of a machine in use."""
    with mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)


def main() -> None:
    order = json.loads(sys.argv[1])
    function = getattr(importlib.import_module(order["module"]), order["function"])
    function(*order["warm_up"], **order["keywords"])
    warm_memory()

    cpu_start, start = cpu_seconds(), time.perf_counter()
    table = function(*order["arguments"], **order["keywords"])
    sample = {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu_start}

    if order["output"]:
        with pa.ipc.new_file(order["output"], table.schema) as writer:
            writer.write_table(table)
    print(json.dumps(sample))


if __name__ == "__main__":
    main()
