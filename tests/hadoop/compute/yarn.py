"""Apache YARN, in its own processes: a resource manager, a history server and a node manager on each host."""

import shutil
from pathlib import Path

from site_file import Settings, write_site_file

from .programs import QUICK_JVM, Program, hadoop, jar_directory
from .sandbox import HOSTS

SERVERS = "org.apache.hadoop.yarn.server"
CONTAINER_MIB = 512
LOGS = "/var/log/yarn"

CAPACITY = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "0.5",
    # Each host is a rack, so a task waits this many heartbeats for a host that has its block.
    "yarn.scheduler.capacity.rack-locality-additional-delay": "200",
}
LOG_PROPERTIES = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
"""


def yarn_settings(home: Path, containers: int, racks: Path) -> Settings:
    return {
        "net.topology.node.switch.mapping.impl": "org.apache.hadoop.net.TableMapping",
        "net.topology.table.file.name": str(racks),
        # By default both are in /tmp, which all examples share.
        "hadoop.tmp.dir": f"{home}/tmp",
        "yarn.node-attribute.fs-store.root-dir": (home / "node-attributes").as_uri(),
        "yarn.resourcemanager.hostname": "localhost",
        "yarn.scheduler.minimum-allocation-mb": str(CONTAINER_MIB),
        "yarn.nodemanager.resource.memory-mb": str(containers * CONTAINER_MIB),
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.remote-app-log-dir": LOGS,
        # The rest differ between node managers, by a system property of each.
        "yarn.nodemanager.hostname": "${node.host}",
        "yarn.nodemanager.local-dirs": "${node.dir}/local",
        "yarn.nodemanager.log-dirs": "${node.dir}/logs",
    }


def mapreduce_settings(home: Path) -> Settings:
    jvm = f"-Xmx400m {QUICK_JVM}"
    return {
        "mapreduce.framework.name": "yarn",
        # Containers find the jars on the local disk.
        "mapreduce.application.classpath": f"$HADOOP_CONF_DIR,{jar_directory('yarn')}/*",
        # The usual ports are among those that the cluster picks its own from.
        "mapreduce.jobhistory.address": "localhost:9020",
        "mapreduce.jobhistory.admin.address": "localhost:9033",
        "mapreduce.jobhistory.webapp.address": "localhost:9888",
        # With so few cores, every task looks like a straggler.
        "mapreduce.map.speculative": "false",
        "mapreduce.reduce.speculative": "false",
        "mapreduce.shuffle.port": "0",
        "mapreduce.cluster.local.dir": f"{home}/mapreduce",
        "mapreduce.client.progressmonitor.pollinterval": "200",
        "yarn.app.mapreduce.am.resource.mb": str(CONTAINER_MIB),
        "yarn.app.mapreduce.am.command-opts": jvm,
        "mapreduce.map.memory.mb": str(CONTAINER_MIB),
        "mapreduce.map.java.opts": jvm,
        "mapreduce.reduce.memory.mb": str(CONTAINER_MIB),
        "mapreduce.reduce.java.opts": jvm,
    }


class Yarn:
    def __init__(self, home: Path, cluster_conf: Path, hosts: list[str], containers_per_host: int) -> None:
        self.conf = home / "yarn"
        shutil.copytree(cluster_conf, self.conf)
        racks = self.conf / "racks"
        racks.write_text("".join(f"{HOSTS[host]} /rack{number}\n" for number, host in enumerate(hosts, 1)))
        write_site_file(self.conf / "yarn-site.xml", yarn_settings(home, containers_per_host, racks))
        write_site_file(self.conf / "mapred-site.xml", mapreduce_settings(home))
        write_site_file(self.conf / "capacity-scheduler.xml", CAPACITY)
        (self.conf / "log4j.properties").write_text(LOG_PROPERTIES)

        manager = hadoop("resourcemanager", self.conf, f"{SERVERS}.resourcemanager.ResourceManager")
        history = hadoop("historyserver", self.conf, "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer")
        nodes = [self.start_node_manager(home, host) for host in hosts]
        manager.wait_for_text("Transitioned to active state")
        for node in nodes:
            node.wait_for_text("Registered with ResourceManager")
        history.wait_for_text("Instantiated HistoryClientService")
        self.manager = manager

    def start_node_manager(self, home: Path, host: str) -> Program:
        options = f"-Dnode.host={host} -Dnode.dir={home / host}"
        return hadoop(f"nodemanager-{host}", self.conf, f"{SERVERS}.nodemanager.NodeManager", options=options)

    def example(self, name: str, *arguments: str) -> Program:
        """Submits one of the jobs that come with Hadoop."""
        return hadoop(name, self.conf, "org.apache.hadoop.examples.ExampleDriver", name, *arguments)
