"""A real Spark cluster on loopback: two executors, each a process of its own."""

import os
import signal
import sys
from contextlib import contextmanager
from unittest import mock


@contextmanager
def cluster(folder, megabytes=1024, settings=None):
    from pyspark.sql import SparkSession

    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.executor.memory": f"{megabytes}m",
        "spark.python.unix.domain.socket.enabled": "true",  # see docs/spark.md
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        **(settings or {}),
    }
    handler = signal.getsignal(signal.SIGINT)
    with mock.patch.dict(os.environ, environment):
        builder = SparkSession.builder.master(f"local-cluster[2,1,{megabytes}]")
        with builder.config(map=settings).getOrCreate() as spark:
            signal.signal(signal.SIGINT, handler)  # Spark's own would outlive it
            yield spark
