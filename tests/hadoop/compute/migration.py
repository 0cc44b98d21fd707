"""The steps of `docs/migration.md`, from a real HDFS and back to it."""

import json
import re
from pathlib import Path

from site_file import Settings, read_site_file, write_site_file

from .cluster import HDFS_DEV, Cluster, launch
from .programs import ROOT, check, classpath, hadoop, say

PREFLIGHT = ROOT / "migration/Preflight.java"
TREE = Path(__file__).with_name("Tree.java")
COPY = ("-Ddfs.checksum.combine.mode=COMPOSITE_CRC", "-update", "-updateRoot", "-prbugpcaxt")


def fetch() -> None:
    classpath()
    classpath("yarn")


def aliased(conf: Path, alias: str) -> Settings:
    """A nameservice's name is the clients' own, so two clusters that share one can be told apart."""
    settings = read_site_file(conf / "hdfs-site.xml")
    return {re.sub(r"\.dev\b", f".{alias}", key): value for key, value in settings.items() if ".dev" in key}


def start_hdfs(home: Path) -> Path:
    keys = f"jceks://file{home}/keys.jceks"
    hadoop("key", home, "org.apache.hadoop.crypto.key.KeyShell", "create", "secret", "-provider", keys).finish()
    launch(home / "hdfs", [HDFS_DEV], f"hadoop.security.key.provider.path={keys}")
    return home / "hdfs/conf"


def there_and_back(home: Path) -> None:
    old, new = start_hdfs(home), Cluster(home, 3)
    both = home / "both"
    both.mkdir()
    services = {"dfs.nameservices": "old,new"} | aliased(old, "old") | aliased(new.conf, "new")
    write_site_file(both / "hdfs-site.xml", services)
    write_site_file(both / "core-site.xml", {"hadoop.tmp.dir": f"{home}/tmp"})
    write_site_file(both / "mapred-site.xml", {"mapreduce.jobtracker.staging.root.dir": f"{home}/staging"})

    def tree(conf: Path, step: str, path: str) -> str:
        return hadoop(step, conf, TREE, step, path).finish()

    def copy(source: str, target: str, *flags: str) -> str:
        distcp(both, *flags, source, target)
        described = tree(both, "describe", source)
        check(described == tree(both, "describe", target), f"{target} differs from {source}")
        say(f"{target} equals {source}: {len(described.splitlines())} entries with their attributes and checksums")
        return described

    tree(old, "fill", "/data")
    tree(old, "fill-with-extras", "/extras")
    preflight(old)

    first = copy("hdfs://old/data", "hdfs://new/data", "-delete")
    untouched = new.fs("--json", "stat", "/data/large")
    tree(old, "change", "/data")
    hadoop("freeze", old, "dfsadmin", "-safemode", "enter").finish()
    last = copy("hdfs://old/data", "hdfs://new/data", "-delete")
    check(first != last, "nothing had changed")
    check(file_id(untouched) == file_id(new.fs("--json", "stat", "/data/large")), "an unchanged file was copied again")

    copy_extras(both, new)

    check(tree(new.conf, "describe", "hdfs://dev/data") == last, "the old URI shows another tree after the cutover")
    say("after the cutover the old URI shows the same tree")
    hadoop("thaw", old, "dfsadmin", "-safemode", "leave").finish()
    new.fs("put", TREE, "/data/table/later")
    copy("hdfs://new/data", "hdfs://old/data")


def distcp(conf: Path, *arguments: str) -> None:
    hadoop("distcp", conf, "org.apache.hadoop.tools.DistCp", *COPY, *arguments).finish()


def copy_extras(both: Path, new: Cluster) -> None:
    distcp(both, "hdfs://old/extras/striped", "hdfs://new/striped")
    check(new.fs("stat", "%r %b", "/striped/stays") == "3 100\n", "an erasure-coded file did not get three replicas")
    distcp(both, "-skipcrccheck", "hdfs://old/extras/zone", "hdfs://new/zone")
    check(new.fs("cat", "/zone/inner/note") == "in plain text", "an encrypted file was not decrypted")
    say("an erasure-coded file arrives with three replicas, and an encrypted one in plain text")


def preflight(conf: Path) -> None:
    hadoop("preflight", conf, PREFLIGHT, "/data").finish()
    hadoop("preflight", conf, PREFLIGHT, "/nowhere").finish(code=2)
    report = hadoop("preflight", conf, PREFLIGHT, "/").finish(code=3)
    found = {tuple(line.split("\t")[:2]) for line in report.splitlines() if "\t" in line}
    expected = {
        ("encryption zone", "/extras/zone"),
        ("erasure coding", "/extras/striped"),
        ("erasure coding", "/extras/moved"),
        ("quota", "/extras/limited"),
        ("snapshots", "/extras/history"),
        ("storage policy", "/extras/cold"),
        ("open file", "/extras/open\\u000aname"),
    }
    check(found == expected, f"the preflight found {found}")
    say(f"the preflight lists the {len(expected)} things that will not carry over")


def file_id(status: str) -> object:
    return json.loads(status)["id"]
