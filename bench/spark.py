"""Spark's implicit ALS on two cores, and its objective. It needs Java."""

import os
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from .libraries import Factors, Problem

_SETTINGS = {
    "spark.driver.memory": "8g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.shuffle.compress": "false",
}


def spark_factors(
    files: str, output: Path, factors: int, alpha: float, ridge: float, epochs: int
) -> tuple[Factors, float]:
    """In the order of the IDs; and the seconds from Parquet to a saved model."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, functions

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with SparkSession.builder.master("local[2]").config(map=_SETTINGS).getOrCreate() as session:
        session.sparkContext.setLogLevel("ERROR")
        session.range(1000).count()  # Warms the JVM up.
        started = perf_counter()
        log = session.read.parquet(files).withColumn("rating", functions.lit(1.0))
        blocks = {"numUserBlocks": 2, "numItemBlocks": 2}
        learner = ALS(rank=factors, maxIter=epochs, regParam=ridge, alpha=alpha, implicitPrefs=True, seed=0, **blocks)
        learner.fit(log).save(str(output))
        seconds = perf_counter() - started
    users, items = (
        np.array(pd.read_parquet(output / side).sort_values("id")["features"].tolist(), np.float32)
        for side in ("userFactors", "itemFactors")
    )
    return (users, items), seconds


def spark_loss(likes: Any, factors: Factors, alpha: float, ridge: float) -> float:
    """Spark multiplies each vector's ridge by its number of pairs."""
    counts = np.diff(likes.indptr), np.bincount(likes.indices, minlength=likes.shape[1])
    penalty = sum(float(own @ np.square(side).sum(axis=1)) for own, side in zip(counts, factors, strict=True))
    return Problem(likes, factors[0].shape[1], alpha, 0, 2).loss(factors) + ridge * penalty
