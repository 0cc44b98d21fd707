//! What `trimaran init` writes and refuses, and what the daemons refuse before they listen.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use trimaran_client::{ClientConfig, SiteConfig, render_site_file};
use trimaran_tests::programs;

const TWO_NAMENODES: [(&str, &str); 12] = [
    ("fs.default.name", "hdfs://lake"),
    ("dfs.nameservices", "lake"),
    ("dfs.ha.namenodes.lake", "east,west"),
    ("dfs.namenode.rpc-address.lake.east", "127.0.0.1:9000"),
    ("dfs.namenode.rpc-address.lake.west", "127.0.0.2:9000"),
    ("dfs.namenode.http-address.lake.east", "0.0.0.0:50070"),
    ("dfs.namenode.shared.edits.dir", "qjournal://a:8485;b:8485/lake"),
    ("dfs.name.dir", "file:///data/1/nn,/data/2/nn"),
    ("dfs.data.dir", "[DISK]/data/1/dn,[RAM_DISK]/ram/dn"),
    ("dfs.datanode.address", "0.0.0.0:50010"),
    ("dfs.block.size", "256m"),
    ("yarn.app.dir", "/user/${user.name}"),
];

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// What it printed, or else its complaint. A daemon that does start is stopped, and so counts as a failure.
    fn trimaran(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "60"]).arg(programs::trimaran().unwrap()).current_dir(self.0.path());
        let output = command.args(words.split(' ').map(|word| word.replace('~', self.0.path().to_str().unwrap())));
        let (output, text) = (output.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    #[track_caller]
    fn refuses(&self, words: &str, reason: &str) {
        let complaint = self.trimaran(words).unwrap_err();
        assert!(complaint.contains(reason), "{words}: {complaint}");
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from), "{text}");
        self.write(name, &text.replace(from, to));
    }
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_pair_of_hdfs_namenodes_gains_a_third_and_keeps_its_settings() {
    let scratch = Scratch::new();
    scratch.write("old/hdfs-site.xml", &render_site_file(TWO_NAMENODES).unwrap());
    let init = "init new --from old --namenodes 127.0.0.3,127.0.0.2,127.0.0.1 --datanodes 127.0.0.4";
    for flags in ["--data-dirs /data/1", "--data-dirs /ram/dn/x", "--set dfs.namenode.name.dir=/data/2/nn"] {
        scratch.refuses(&format!("{init} {flags}"), "where HDFS keeps its data");
    }
    let report = scratch.trimaran(&format!("{init} --data-dirs /data/1/new")).unwrap();
    assert!(report.contains("dfs.namenode.shared.edits.dir") && report.contains("--format"), "{report}");
    scratch.refuses(init, "overwrites nothing");

    let site = |dir: &str| SiteConfig::load(scratch.path("new").join(dir)).unwrap();
    let client = ClientConfig::from_site(&site("client")).unwrap();
    assert_eq!(client.namenodes, ["127.0.0.3:9000", "127.0.0.2:9000", "127.0.0.1:9000"]);
    assert_eq!(client.block_size, Some(256 << 20));
    assert_eq!(site("client").raw("yarn.app.dir"), Some("/user/${user.name}"));
    for (dir, key, value) in [
        ("client", "dfs.ha.namenodes.lake", "nn1,west,east"),
        ("client", "dfs.namenode.http-address.lake.east", "127.0.0.1:50070"),
        ("hosts/127.0.0.2/namenode", "dfs.ha.namenode.id", "west"),
        ("hosts/127.0.0.2/namenode", "dfs.namenode.name.dir", "file:///var/lib/trimaran/namenode"),
        ("hosts/127.0.0.2/namenode", "trimaran.backup.dir", "file:///var/lib/trimaran/backups"),
        ("hosts/127.0.0.2/namenode", "trimaran.audit.log", "/var/lib/trimaran/audit.log"),
        ("hosts/127.0.0.4/datanode", "dfs.datanode.data.dir", "file:///data/1/new"),
        ("hosts/127.0.0.4/datanode", "dfs.datanode.address", "127.0.0.4:50010"),
    ] {
        assert_eq!(site(dir).raw(key), Some(value), "{key}");
    }
    let secrets = ["new", "new/authority.pem", "new/hosts/127.0.0.4/datanode/credentials.pem"];
    assert_eq!(secrets.map(|name| mode(&scratch.path(name))), [0o700, 0o600, 0o600]);

    scratch.edit(
        "new/hosts/127.0.0.4/datanode/hdfs-site.xml",
        "256m</value>",
        "64m</value><final>true</final><!-- why -->",
    );
    scratch.trimaran("credentials enrol new --namenodes 127.0.0.5,127.0.0.6").unwrap();
    let datanode = site("hosts/127.0.0.4/datanode");
    assert_eq!(datanode.raw("dfs.ha.namenodes.lake"), Some("nn1,west,east,nn4,nn5"));
    assert_eq!(datanode.raw("dfs.blocksize"), Some("64m"));
    let text = fs::read_to_string(scratch.path("new/hosts/127.0.0.4/datanode/hdfs-site.xml")).unwrap();
    assert!(text.contains("<final>true</final><!-- why -->"), "{text}");
    assert_eq!(site("template").raw("dfs.namenode.rpc-address.lake.nn5"), Some("127.0.0.6:9000"));
    scratch.refuses("credentials enrol new --datanodes 127.0.0.4", "already has a datanode");
    scratch.refuses("credentials revoke new nn9 --yes", "has no node");
    scratch.refuses("credentials revoke new east", "Add --yes");

    fs::remove_file(scratch.path("new/authority.pem")).unwrap();
    scratch.refuses("credentials renew new", "authority.pem");
    scratch.refuses("credentials renew new --new-authority", "Add --yes");
    scratch.trimaran("credentials renew new --new-authority --yes").unwrap();
    assert_eq!(scratch.trimaran("credentials list new").unwrap().lines().count(), 1 + 6);
}

#[test]
fn init_writes_nothing_for_a_cluster_that_could_not_run() {
    let scratch = Scratch::new();
    for (flags, reason) in [
        ("--namenodes 127.0.0.1,127.0.0.2", "one, three or five"),
        ("--namenodes 127.0.0.1,127.0.0.2,127.0.0.1", "already has a namenode"),
        ("--namenodes ../up", "expected a host's name"),
        ("--namenodes 192.0.2.1", "trimaran.trusted-networks is not set"),
        ("--namenodes 127.0.0.1 --datanodes 192.0.2.1", "trimaran.trusted-networks is not set"),
        ("--namenodes 192.0.2.1 --trusted-networks 192.0.2.1/2", "bits set after its prefix"),
        ("--namenodes 192.0.2.1 --trusted-networks 10.0.0.0/8", "not in the trusted networks"),
        ("--namenodes 127.0.0.1 --state-dir here", "absolute"),
        ("--namenodes 127.0.0.1 --set dfs.replication=0", "dfs.replication"),
        ("--namenodes 127.0.0.1 --set hadoop.security.authentication=kerberos", "hadoop.security.authentication"),
        ("--namenodes 127.0.0.1 --set hadoop.http.authentication.simple.anonymous.allowed=false", "security setting"),
        ("--namenodes 127.0.0.1 --set fs.default.name=hdfs://other", "init chooses it"),
    ] {
        scratch.refuses(&format!("init new {flags}"), reason);
        assert!(!scratch.path("new").exists(), "{flags}");
    }
}

#[test]
fn a_datanode_leaves_room_for_a_namenode_on_its_disk() {
    let scratch = Scratch::new();
    scratch.trimaran("init new --namenodes 127.0.0.1 --datanodes 127.0.0.1,127.0.0.2").unwrap();
    let site = |host| SiteConfig::load(scratch.path(&format!("new/hosts/{host}/datanode"))).unwrap();
    assert_eq!(site("127.0.0.1").raw("dfs.datanode.du.reserved"), Some("2g"));
    assert_eq!(site("127.0.0.2").raw("dfs.datanode.du.reserved"), None);
}

#[test]
fn a_pair_of_namenodes_founds_no_cluster() {
    let scratch = Scratch::new();
    scratch.trimaran("init new --namenodes 127.0.0.1,127.0.0.2,127.0.0.3 --state-dir ~/state").unwrap();
    scratch.edit("new/hosts/127.0.0.1/namenode/hdfs-site.xml", "nn1,nn2,nn3", "nn1,nn2");
    scratch.refuses("namenode --conf new/hosts/127.0.0.1/namenode --format", "one, three or five");
}

#[test]
fn nodes_leave_existing_data_alone_and_need_their_own_credentials() {
    let scratch = Scratch::new();
    scratch
        .trimaran("init new --namenodes 127.0.0.1 --datanodes 127.0.0.1 --state-dir ~/state --data-dirs ~/a,~/b")
        .unwrap();
    let [namenode, datanode] = ["namenode", "datanode"].map(|role| format!("{role} --conf new/hosts/127.0.0.1/{role}"));
    let format = format!("{namenode} --format");
    scratch.write("state/namenode/current/VERSION", "clusterID=CID-1\nstorageType=NAME_NODE\nlayoutVersion=-67\n");
    scratch.write("b/current/VERSION", "clusterID=CID-1\nstorageType=DATA_NODE\nlayoutVersion=-57\n");
    for command in [&format, &namenode, &datanode] {
        scratch.refuses(command, "holds the data of Apache HDFS");
    }
    let entries = |dir| fs::read_dir(scratch.path(dir)).map_or(0, Iterator::count);
    assert_eq!(["state/namenode", "a", "b"].map(entries), [1, 0, 1]);

    fs::remove_file(scratch.path("state/namenode/current/VERSION")).unwrap();
    scratch.refuses(&format, "not empty");
    fs::remove_dir(scratch.path("state/namenode/current")).unwrap();
    // It then finds itself by its address.
    scratch.edit("new/hosts/127.0.0.1/namenode/hdfs-site.xml", "dfs.ha.namenode.id", "unused");
    scratch.trimaran(&format).unwrap();
    assert!(fs::read_to_string(scratch.path("state/namenode/VERSION")).unwrap().contains("\nname=nn1\n"));

    let credentials = |role| scratch.path(&format!("new/hosts/127.0.0.1/{role}/credentials.pem"));
    fs::rename(credentials("datanode"), credentials("namenode")).unwrap();
    scratch.refuses(&namenode, "it was issued to datanode dn-127.0.0.1");
    fs::remove_dir_all(scratch.path("b")).unwrap();
    scratch.refuses(&datanode, "credentials.pem");
}
