"""What must be set before the engine's libraries load."""

import os

# libmongoc would keep counters in a file in /dev/shm, and print a warning where it cannot.
os.environ.setdefault("MONGOC_DISABLE_SHM", "1")
