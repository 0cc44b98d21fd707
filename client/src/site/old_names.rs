//! Keys that Hadoop has renamed, and that real files still use.

/// The name under which `key` is stored.
pub(super) fn current(key: &str) -> &str {
    match key {
        "dfs.access.time.precision" => "dfs.namenode.accesstime.precision",
        "dfs.balance.bandwidthPerSec" => "dfs.datanode.balance.bandwidthPerSec",
        "dfs.block.size" => "dfs.blocksize",
        "dfs.data.dir" => "dfs.datanode.data.dir",
        "dfs.datanode.max.xcievers" => "dfs.datanode.max.transfer.threads",
        "dfs.federation.nameservices" => "dfs.nameservices",
        "dfs.http.address" => "dfs.namenode.http-address",
        "dfs.name.dir" => "dfs.namenode.name.dir",
        "dfs.name.edits.dir" => "dfs.namenode.edits.dir",
        "dfs.permissions" => "dfs.permissions.enabled",
        "dfs.permissions.supergroup" => "dfs.permissions.superusergroup",
        "dfs.replication.min" => "dfs.namenode.replication.min",
        "dfs.safemode.extension" => "dfs.namenode.safemode.extension",
        "dfs.safemode.threshold.pct" => "dfs.namenode.safemode.threshold-pct",
        "dfs.socket.timeout" => "dfs.client.socket-timeout",
        "dfs.umaskmode" => "fs.permissions.umask-mode",
        "fs.default.name" => "fs.defaultFS",
        "heartbeat.recheck.interval" => "dfs.namenode.heartbeat.recheck-interval",
        "io.bytes.per.checksum" => "dfs.bytes-per-checksum",
        "slave.host.name" => "dfs.datanode.hostname",
        "topology.node.switch.mapping.impl" => "net.topology.node.switch.mapping.impl",
        "topology.script.file.name" => "net.topology.script.file.name",
        _ => key,
    }
}
