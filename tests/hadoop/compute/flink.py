"""The program in `examples/flink`, killed between a checkpoint and its commit."""

from pathlib import Path

from .cluster import Cluster
from .programs import ROOT, check, classpath, hadoop, say

PROGRAM = ROOT / "examples/flink/ResumableFile.java"
LINES = 300_000


def fetch() -> None:
    classpath("flink")


def restore(home: Path) -> None:
    cluster = Cluster(home, 5, "dfs.blocksize=1m")
    arguments = ("/out/lines", str(home / "checkpoint"), str(LINES))
    writer = hadoop("writer", cluster.conf, PROGRAM, "begin", *arguments, jars="flink")
    writer.wait_for_text("flushed beyond the checkpoint")
    writer.process.kill()
    say("killed the writer")
    cluster.kill_leader_and_a_datanode()

    hadoop("restorer", cluster.conf, PROGRAM, "resume", *arguments, jars="flink").finish()
    check(cluster.fs("ls", "-C", "/out") == "/out/lines\n", "the file in progress is still there")
    check(cluster.fs("cat", "/out/lines") == "".join(f"line {n}\n" for n in range(LINES)), "the file is wrong")
    say(f"the restored file has each of its {LINES} lines once")
