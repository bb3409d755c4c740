"""One measurement of `harness.reader`, in whichever Python the contender is installed in."""

import importlib
import json
import resource
import sys
import time

import pyarrow as pa


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    order = json.loads(sys.argv[1])
    function = getattr(importlib.import_module(order["module"]), order["function"])
    function(*order["warm_up"], **order["keywords"])

    cpu_start, start = cpu_seconds(), time.perf_counter()
    table = function(*order["arguments"], **order["keywords"])
    sample = {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu_start}

    if order["output"]:
        with pa.ipc.new_file(order["output"], table.schema) as writer:
            writer.write_table(table)
    print(json.dumps(sample))


if __name__ == "__main__":
    main()
