"""Namespaces for one example.

YARN's shuffle service and application masters listen on every address, so they get a network with only loopback.
The example is also the first process of its own process table, so whatever it started ends with it.
"""

import contextlib
import importlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .programs import Failure, check, say, show_log_tails

HOSTS = {f"host{number}": f"127.0.0.{10 + number}" for number in range(1, 6)}


def run(function: Callable[[Path], None], home: Path) -> int:
    """Calls a module's function in new namespaces, with `home` as its directory. Returns an exit code."""
    command = [sys.executable, "-m", __name__, function.__module__, function.__name__, str(home)]
    namespaces = ["--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    # `unshare` ignores SIGTERM, and would outlive this process.
    return subprocess.run(["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, *command], check=False).returncode


def furnish(home: Path) -> None:
    check(os.getpid() == 1, "this process is not in namespaces of its own")
    hosts = home / "hosts"
    hosts.write_text("127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in HOSTS.items()))
    subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    Path("/proc/sys/kernel/hostname").write_text("localhost")
    for inherited in ("HADOOP_CONF_DIR", "HADOOP_USER_NAME", "HADOOP_VERSION", "HADOOP_WITH"):
        os.environ.pop(inherited, None)
    # YARN starts its containers with this.
    os.environ["JAVA_HOME"] = str(Path(shutil.which("java") or "").resolve().parents[1])


def java_processes(main_class: str, text: str) -> list[int]:
    """The example's own processes that run this class, with `text` in one of their arguments."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (entry / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if main_class.encode() in arguments and any(text.encode() in argument for argument in arguments):
            found.append(int(entry.name))
    return found


def signal_java(main_class: str, text: str, what: signal.Signals) -> None:
    found = java_processes(main_class, text)
    check(found, f"no {main_class} is running")
    for pid in found:
        # A JVM that starts a program looks like two for a moment.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, what)


def main(module: str, function: str, home: Path) -> None:
    furnish(home)
    os.chdir(home)
    try:
        getattr(importlib.import_module(module), function)(home)
    except Failure as failure:
        say(f"FAILED: {failure}")
        show_log_tails(home)
        sys.exit(f"FAILED: {failure}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
