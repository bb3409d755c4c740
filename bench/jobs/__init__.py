"""One module for each benchmark, found by its name.

A job has a docstring, `PEERS` (names of requirements files in bench/peers) and `run(bench, data)`.
A peer's Python imports the module too, so other packages are imported where they are used.
"""
