"""The jobs in `examples/spark`, while servers die. Each checks its own answers."""

import re
import signal
import subprocess
from pathlib import Path

from . import sandbox
from .cluster import Cluster
from .programs import QUICK_JVM, ROOT, Program, check, classpath, jar_directory, say

JOBS = ROOT / "examples/spark"
PYTHON = JOBS / "run"
SPARK = "org.apache.spark.deploy.SparkSubmit"
WRITERS = 3
COMMITS_EACH = 20


def fetch() -> None:
    subprocess.run([PYTHON, "-c", ""], check=True)


def fetch_with_iceberg() -> None:
    fetch()
    classpath("iceberg")


def submit(name: str, conf: Path, job: str, *arguments: str, flags: str = "", jvm: str = QUICK_JVM) -> Program:
    flags = f"--master local[2] --conf spark.ui.enabled=false --conf 'spark.driver.extraJavaOptions={jvm}' {flags}"
    return Program(
        name,
        [PYTHON, JOBS / job, *arguments],
        HADOOP_CONF_DIR=conf,
        PYSPARK_SUBMIT_ARGS=f"{flags} pyspark-shell",
        PYTHONUNBUFFERED="1",
        SPARK_LOCAL_DIRS=Path("spark").resolve(),
    )


def show_verdict(job: Program) -> None:
    verdicts = [line for line in job.finish().splitlines() if line.startswith("right: ")]
    check(verdicts, f"{job.name} gave no verdict")
    say("\n".join(verdicts))


def run_through_faults(home: Path, job: str, output: str) -> None:
    cluster = Cluster(home, 5, "dfs.blocksize=4m")
    running = submit("spark", cluster.conf, job, output)
    cluster.strike_while_writing(running, SPARK, output)
    show_verdict(running)


def pairs(home: Path) -> None:
    run_through_faults(home, "pairs.py", "/visits")


def parquet(home: Path) -> None:
    run_through_faults(home, "parquet.py", "/orders")


def streaming(home: Path) -> None:
    cluster = Cluster(home, 5)
    first = submit("spark-killed", cluster.conf, "streaming.py", "/stream")
    first.wait_until("a batch was committed", lambda: cluster.exists("/stream/checkpoint/commits/1"))
    cluster.kill_leader_and_a_datanode()
    first.wait_until("a later batch had begun", lambda: cluster.exists("/stream/checkpoint/offsets/5"))
    sandbox.signal_java(SPARK, "", signal.SIGKILL)
    first.finish(code=1)
    committed = len(re.findall(r"/\d+\n", cluster.fs("ls", "-C", "/stream/checkpoint/commits")))
    say(f"killed Spark after {committed} batches")

    second = submit("spark", cluster.conf, "streaming.py", "/stream")
    show_verdict(second)
    check(f"began at batch {committed}\n" in second.output(), "the second run did not go on from the checkpoint")


def iceberg(home: Path) -> None:
    """Writers in one JVM would take turns by a lock of Iceberg's, so each has its own."""
    cluster = Cluster(home, 5)
    flags = f"--driver-class-path {next(jar_directory('iceberg').glob('iceberg-*.jar'))}"

    def step(name: str, *arguments: str) -> Program:
        return submit(name, cluster.conf, "iceberg.py", "/warehouse", *arguments, flags=flags)

    step("create", "create").finish()
    writers = [step(f"writer{number}", "write", str(number), str(COMMITS_EACH)) for number in range(WRITERS)]
    versions = "/warehouse/shop/sales/metadata"
    writers[0].wait_until("some commits", lambda: cluster.exists(f"{versions}/v10.metadata.json"))
    cluster.strike_before(SPARK, f"{versions}/v{1 + WRITERS * COMMITS_EACH}.metadata.json")
    lost = sum(writer.finish().count("\norg.apache.iceberg.exceptions.CommitFailedException") for writer in writers)
    check(lost, "the writers never raced")
    say(f"{lost} commits lost a race, and were tried again")
    show_verdict(step("verify", "verify", str(WRITERS), str(COMMITS_EACH)))
