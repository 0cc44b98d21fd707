"""Run an example on a cluster of its own, and check its answers."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import benchmark, flink, mapreduce, migration, sandbox, spark


@dataclass(frozen=True)
class Example:
    fetch: Callable[[], object]
    run: Callable[[Path], None]


EXAMPLES = {
    "wordcount": Example(mapreduce.fetch, mapreduce.word_count),
    "terasort": Example(mapreduce.fetch, mapreduce.tera_sort),
    "spark-pairs": Example(spark.fetch, spark.pairs),
    "spark-parquet": Example(spark.fetch, spark.parquet),
    "spark-streaming": Example(spark.fetch, spark.streaming),
    "iceberg": Example(spark.fetch_with_iceberg, spark.iceberg),
    "flink": Example(flink.fetch, flink.restore),
    "migration": Example(migration.fetch, migration.there_and_back),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/example", description=__doc__)
    parser.add_argument("name", choices=EXAMPLES)
    parser.add_argument("--dir", type=Path, help="a new directory for data and logs, which is then kept")
    args = parser.parse_args()
    if args.dir and args.dir.exists():
        parser.error(f"{args.dir} exists already")
    EXAMPLES[args.name].fetch()
    with tempfile.TemporaryDirectory(prefix="trimaran-") as temporary:
        home = (args.dir or Path(temporary)).resolve()
        home.mkdir(parents=True, exist_ok=True)
        return sandbox.run(EXAMPLES[args.name].run, home)


if sys.argv[1:2] == ["--benchmark"]:
    benchmark.main(sys.argv[2:])
else:
    sys.exit(main())
