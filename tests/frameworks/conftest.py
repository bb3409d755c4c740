"""These tests need the environment of `make test-frameworks`."""

import os
import sys

from servers.packages import JAVA_HOME

os.environ |= {
    "JAVA_HOME": str(JAVA_HOME),
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}
