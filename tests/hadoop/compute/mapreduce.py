"""The jobs that come with Hadoop, on YARN, with Trimaran as the default file system."""

import random
import re
import signal
from collections import Counter
from pathlib import Path

from . import sandbox
from .cluster import Cluster
from .programs import Failure, Program, check, classpath, hadoop, say
from .yarn import LOGS, Yarn

MASTER = "org.apache.hadoop.mapreduce.v2.app.MRAppMaster"
TASK = "org.apache.hadoop.mapred.YarnChild"
MIB = 1 << 20
TERA_ROWS = 10_000_000
TERA_ROW_BYTES = 100


def fetch() -> None:
    classpath("yarn")


def find(pattern: str, output: str) -> str:
    if found := re.search(pattern, output):
        return found[1]
    raise Failure(f"the job's output has no {pattern}")


def counter(name: str, output: str) -> int:
    """Hadoop leaves out those that are zero."""
    found = re.search(rf"\t{name}=(-?\d+)", output)
    return int(found[1]) if found else 0


def word_count(home: Path) -> None:
    """The text has one replica, so that only a task that was put next to its block counts as local."""
    cluster = Cluster(home, 3)
    yarn = Yarn(home, cluster.conf, cluster.hosts, containers_per_host=8)
    chance = random.Random(1)
    words = [f"word{int(chance.paretovariate(0.5)) % 5000}" for _ in range(900_000)]
    text = home / "text"
    text.write_text("".join(" ".join(words[start : start + 9]) + "\n" for start in range(0, len(words), 9)))
    blocks = -(-text.stat().st_size // MIB)
    cluster.fs("-D", f"dfs.blocksize={MIB}", "-D", "dfs.replication=1", "put", text, "/text")

    output = yarn.example("wordcount", "-Dmapreduce.job.reduces=2", "/text", "/counts").finish()
    lines = (line.split("\t") for line in cluster.fs("cat", "/counts/part-*").splitlines())
    check(sorted((word, int(count)) for word, count in lines) == sorted(Counter(words).items()), "the counts are wrong")
    say(f"counted {len(words)} words rightly")

    splits, local = int(find(r"number of splits:(\d+)", output)), counter("Data-local map tasks", output)
    say(f"{blocks} blocks made {splits} splits, and {local} tasks ran next to theirs")
    check(splits == blocks, "the splits do not follow the blocks")
    check(local == splits, "a task ran away from its block")

    application = find(r"Submitted application (\S+)", output)
    check_logs(cluster, yarn, application)
    # The history server may move it during a search.
    yarn.manager.wait_until("the job's history", lambda: cluster.trimaran("fs", "find", "/", "-name", "*.jhist").stdout)


def check_logs(cluster: Cluster, yarn: Yarn, application: str) -> None:
    def are_gathered() -> bool:
        files = cluster.trimaran("fs", "ls", "-C", f"{LOGS}/*/*/*/{application}").stdout.split()
        return bool(files) and not any(file.endswith(".tmp") for file in files)

    yarn.manager.wait_until("the logs were gathered", are_gathered)
    logs = hadoop("logs", yarn.conf, "org.apache.hadoop.yarn.client.cli.LogsCLI", "-applicationId", application).finish()
    check("LogAggregationType: AGGREGATED" in logs and "LogType:syslog" in logs, "yarn logs shows no gathered log")
    say("yarn logs reads the gathered logs")


def start_tera_gen(yarn: Yarn) -> Program:
    return yarn.example("teragen", "-Dmapreduce.job.maps=2", str(TERA_ROWS), "/unsorted")


def start_tera_sort(yarn: Yarn) -> Program:
    # It would write a single replica, which cannot outlive its datanode.
    flags = ["-Dmapreduce.job.reduces=4", "-Dmapreduce.terasort.output.replication=3"]
    return yarn.example("terasort", *flags, "/unsorted", "/sorted")


def tera_sort(home: Path) -> None:
    cluster = Cluster(home, 5)
    yarn = Yarn(home, cluster.conf, cluster.hosts, containers_per_host=1)
    made = start_tera_gen(yarn).finish()

    sort = start_tera_sort(yarn)
    kill_master_and_tasks(sort)
    cluster.strike_while_writing(sort, MASTER, "/sorted")
    check("Status : FAILED" in sort.finish(), "no task was retried")
    check(re.search(r"Launching masterappattempt_\d+_0002_000002", yarn.manager.output()), "no master was retried")

    yarn.example("teravalidate", "/sorted", "/report").finish()
    report = cluster.fs("cat", "/report/part-*")
    checksum = find(r"\Achecksum\t([0-9a-f]+)\n\Z", report)
    check(int(checksum, 16) == counter("CHECKSUM", made), "the sorted rows are not those that were made")
    size = int(cluster.fs("du", "-s", "/sorted").split()[0])
    check(size >= TERA_ROWS * TERA_ROW_BYTES, f"the output has only {size} bytes")
    say(f"TeraValidate finds {TERA_ROWS} rows in order, with TeraGen's checksum")


def kill_master_and_tasks(job: Program) -> None:
    job.wait_until("a map had begun", lambda: re.search(r" map [1-9]\d*% ", job.output()))
    # A container's directory is named for the application and the master's attempt.
    sandbox.signal_java(MASTER, "_0002_01_", signal.SIGKILL)
    say("killed the application master")
    job.wait_until("the next master had started a task", lambda: sandbox.java_processes(TASK, "_0002_02_"))
    sandbox.signal_java(TASK, "_0002_02_", signal.SIGKILL)
    say("killed its first tasks")
