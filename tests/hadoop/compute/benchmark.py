"""Time MapReduce and Spark jobs on Trimaran and then on Apache HDFS, and print a Markdown table."""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from . import mapreduce, sandbox, spark
from .cluster import HDFS_DEV, TRIMARAN, launch
from .programs import Program, check, hadoop
from .yarn import Yarn

DFSIO_FILES = 2
DFSIO_MIB = 1024
SPARK_FILES = 5000
COMMIT_ROW = "Spark, 5,000 files: the commit"
FLOORS = {COMMIT_ROW: 2.0}
# This logger tells how long each commit took.
SPARK_LOG_PROPERTIES = """\
rootLogger.level=warn
rootLogger.appenderRef.file.ref=file
appender.file.type=File
appender.file.name=file
appender.file.fileName=commits.log
logger.commits.name=org.apache.spark.sql.execution.datasources.FileFormatWriter
logger.commits.level=info
"""

Seconds = dict[str, list[float]]


def time_to_finish(job: Program) -> float:
    start = time.monotonic()
    job.finish()
    return time.monotonic() - start


def time_spark(conf: Path, runs: int, seconds: Seconds) -> None:
    Path("log4j2.properties").write_text(SPARK_LOG_PROPERTIES)
    logging = f"-Dlog4j2.configurationFile={Path('log4j2.properties').resolve()}"
    # Its first job warms both the client and the servers, and is not counted.
    job = spark.submit("spark", conf, "many_files.py", "/many", str(SPARK_FILES), str(runs + 1), jvm=logging)
    job.patience_seconds *= runs + 1
    output = job.finish()
    wholes = re.findall(r"wrote \d+ files in (\d+) ms", output)
    commits = re.findall(r"committed\. Elapsed time: (\d+) ms", Path("commits.log").read_text())
    check(len(wholes) == len(commits) == runs + 1, "Spark did not tell the time of each job and commit")
    seconds["Spark, 5,000 files: the whole job"] = [int(millis) / 1000 for millis in wholes[1:]]
    seconds[COMMIT_ROW] = [int(millis) / 1000 for millis in commits[1:]]


def time_mapreduce(yarn: Yarn, seconds: Seconds) -> None:
    for direction in ("write", "read"):
        flags = (f"-{direction}", "-nrFiles", str(DFSIO_FILES), "-size", f"{DFSIO_MIB}MB")
        output = hadoop("dfsio", yarn.conf, "org.apache.hadoop.fs.TestDFSIO", *flags).finish()
        rate = float(mapreduce.find(r"Throughput mb/sec: ([\d.]+)", output))
        seconds[f"TestDFSIO {direction}, for each task's GiB"].append(1024 / rate)
    seconds["TeraGen, 1 GB"].append(time_to_finish(mapreduce.start_tera_gen(yarn)))
    seconds["TeraSort, 1 GB"].append(time_to_finish(mapreduce.start_tera_sort(yarn)))
    hadoop("remove", yarn.conf, "dfs", "-rm", "-r", "/benchmarks", "/unsorted", "/sorted").finish()


def measure(home: Path) -> None:
    conf, runs = home / "cluster/conf", int(os.environ["RUNS"])
    seconds: Seconds = defaultdict(list)
    time_spark(conf, runs, seconds)
    yarn = Yarn(home, conf, list(sandbox.HOSTS)[:3], containers_per_host=1)
    for _ in range(runs):
        time_mapreduce(yarn, seconds)
    print(f"{home.name}: {dict(seconds)}", file=sys.stderr)
    (home / "seconds.json").write_text(json.dumps(seconds))


def on_trimaran(home: Path) -> None:
    launch(home / "cluster", [TRIMARAN, "dev"])
    measure(home)


def on_hdfs(home: Path) -> None:
    launch(home / "cluster", [HDFS_DEV], "dfs.datanode.synconclose=true")
    measure(home)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench compute", description=__doc__)
    parser.add_argument("--runs", type=int, choices=range(1, 10), default=3, metavar="N")
    os.environ["RUNS"] = str(parser.parse_args(arguments).runs)
    mapreduce.fetch()
    spark.fetch()
    medians = []
    for system in (on_trimaran, on_hdfs):
        with tempfile.TemporaryDirectory(prefix=f"{system.__name__}-") as home:
            if code := sandbox.run(system, Path(home)):
                sys.exit(code)
            seconds: Seconds = json.loads(Path(home, "seconds.json").read_text())
        medians.append({name: statistics.median(runs) for name, runs in seconds.items()})

    print("| Job | Trimaran | HDFS | Ratio | Floor |\n|---|--:|--:|--:|--:|")
    for name, ours in medians[0].items():
        theirs, floor = medians[1][name], FLOORS.get(name, 1.0)
        verdict = "met" if theirs >= floor * ours else "**missed**"
        print(f"| {name} | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.2f}x | {floor:g}x, {verdict} |")
