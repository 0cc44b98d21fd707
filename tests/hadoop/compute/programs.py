"""Starting programs, and waiting for them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
HDFS = ROOT / "tests/hadoop/hdfs"
PATIENCE_SECONDS = 900
# These JVMs are many and short-lived, so the optimising compiler would cost more than it gains.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC --add-opens=java.base/java.lang=ALL-UNNAMED"

Command = Sequence[str | Path]


class Failure(Exception):
    """An example did not do what it should."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


def say(text: str) -> None:
    print(text, flush=True)


class Program:
    """A running program, whose output goes to NAME.log in the working directory."""

    def __init__(self, name: str, command: Command, **environment: str | Path) -> None:
        self.name = name
        self.patience_seconds = PATIENCE_SECONDS
        self.log = Path(f"{name}.log").resolve()
        variables = os.environ | {key: str(value) for key, value in environment.items()}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def is_running(self) -> bool:
        return self.process.poll() is None

    def wait_until(self, what: str, holds: Callable[[], object]) -> None:
        """Fails if the program ends first."""
        deadline = time.monotonic() + self.patience_seconds
        while True:
            was_running = self.is_running()
            if holds():
                return
            check(was_running, f"{self.name} ended before {what}")
            check(time.monotonic() < deadline, f"gave up waiting for {what}")
            time.sleep(0.1)

    def wait_for_text(self, text: str) -> None:
        self.wait_until(f"{text!r} in its output", lambda: text in self.output())

    def finish(self, code: int = 0) -> str:
        self.wait_until("its end", lambda: not self.is_running())
        check(self.process.returncode == code, f"{self.name} ended with {self.process.returncode}, not {code}")
        return self.output()


def classpath(jars: str = "") -> str:
    """That of the stock Hadoop client, with the jars that `HADOOP_WITH` names. It fetches what is missing."""
    variables = os.environ | {"HADOOP_WITH": jars, "HADOOP_CONF_DIR": "", "HADOOP_VERSION": ""}
    return subprocess.run([HDFS, "classpath"], env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout[:-1]


def jar_directory(jars: str) -> Path:
    """Where those of `classpath` are."""
    return Path(classpath(jars).split(":")[-1]).parent


def hadoop(name: str, conf: Path, *arguments: str | Path, jars: str = "yarn", options: str = "") -> Program:
    """Starts a class, a Java source file or a subcommand of `hdfs`."""
    options = f"{QUICK_JVM} {options}"
    return Program(name, [HDFS, *arguments], HADOOP_CONF_DIR=conf, HADOOP_WITH=jars, HADOOP_OPTS=options)


def show_log_tails(home: Path) -> None:
    for log in sorted([*home.glob("*/*/log"), *home.glob("*.log")], key=lambda log: log.stat().st_mtime):
        print(f"--- {log}", *log.read_text(errors="replace").splitlines()[-25:], sep="\n", file=sys.stderr)
