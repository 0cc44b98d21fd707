"""A cluster for one example, and its faults."""

import json
import os
import signal
import subprocess
from pathlib import Path

from .programs import ROOT, Command, Program, check, say
from .sandbox import HOSTS, signal_java

TRIMARAN = os.environ["TRIMARAN"]
HDFS_DEV = ROOT / "tests/hadoop/hdfs-dev"


def launch(directory: Path, command: Command, *settings: str) -> Program:
    """Runs `trimaran dev` or `hdfs-dev`, and waits until it serves. Its clients' files are in `directory/conf`."""
    launcher = Program(directory.name, [*command, "--dir", directory, *(f"--set={setting}" for setting in settings)])
    launcher.wait_until("the cluster was ready", (directory / "ready").exists)
    return launcher


class Cluster:
    """Three namenodes, and a datanode for each host. Each host is a rack."""

    def __init__(self, home: Path, hosts: int, *settings: str) -> None:
        self.dir = home / "trimaran"
        self.conf = self.dir / "conf"
        self.hosts = list(HOSTS)[:hosts]
        command = [TRIMARAN, "dev", f"--datanodes={hosts}", f"--racks={hosts}"]
        self.dev = launch(self.dir, command, "dfs.datanode.hostname=${env.HOST_NAME:-localhost}", *settings)
        self.name_datanodes()

    def name_datanodes(self) -> None:
        """`dev` gives all of them one name, under which every task would be next to every block."""
        for number, host in enumerate(self.hosts, 1):
            node = f"dn{number}"
            self.kill(node)
            Program(node, [self.dir / node / "start"], HOST_NAME=host)
        self.dev.wait_until("the datanodes were named", self.are_named)

    def are_named(self) -> bool:
        report = self.trimaran("admin", "datanodes", "--json").stdout
        return all(f'"{host}"' in report for host in self.hosts)

    def trimaran(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        variables = os.environ | {"HADOOP_CONF_DIR": str(self.conf)}
        return subprocess.run([TRIMARAN, *arguments], env=variables, check=False, capture_output=True, text=True)

    def fs(self, *arguments: str | Path) -> str:
        done = self.trimaran("fs", *arguments)
        check(done.returncode == 0, f"trimaran fs {arguments} failed: {done.stderr}")
        return done.stdout

    def exists(self, path: str) -> bool:
        done = self.trimaran("fs", "stat", path)
        check(done.returncode == 0 or "No such file" in done.stderr, f"cannot look for {path}: {done.stderr}")
        return done.returncode == 0

    def kill(self, node: str) -> None:
        pid = int((self.dir / node / "pid").read_text())
        os.kill(pid, signal.SIGKILL)
        self.dev.wait_until(f"{node} had ended", lambda: not Path(f"/proc/{pid}/fd/0").exists())

    def kill_leader_and_a_datanode(self) -> None:
        """Neither comes back."""
        leader = json.loads(self.trimaran("admin", "status", "--json").stdout)["leader"]
        self.kill(leader)
        self.kill("dn2")
        say(f"killed the leader and one of {len(self.hosts)} datanodes")

    def strike_before(self, committer: str, last_file: str) -> None:
        """Kills them while the JVMs of the class `committer` are paused, and have not yet made `last_file`."""
        signal_java(committer, "", signal.SIGSTOP)
        check(not self.exists(last_file), "the job was over before the faults")
        self.kill_leader_and_a_datanode()
        signal_java(committer, "", signal.SIGCONT)

    def strike_while_writing(self, job: Program, committer: str, output: str) -> None:
        job.wait_until("a task was writing", lambda: self.trimaran("fs", "find", output, "-name", "part-*").stdout)
        self.strike_before(committer, f"{output}/_SUCCESS")
