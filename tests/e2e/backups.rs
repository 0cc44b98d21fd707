//! Backups, and carrying on from an earlier state: after losing every namenode, a majority, or a directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimaran_proto::BlockId;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::{Layout, calls};
use trimaran_tests::process::succeed;
use trimaran_tests::{Admin, Cluster, NAMENODES, eventually, throughout, until_ok};

use crate::mistakes::format;
use crate::namenodes::{admin, admin_of, await_concerns, await_whole, data_of, ensure_equal_digests, rebuild, role_in};
use crate::replicas::{A_WHILE, Corpus, await_healthy, block_files, id_of, settle_disks};
use crate::support::*;

/// Large enough for a replica to be a file of its own.
const LARGE: usize = 2_200_000;

/// With these further settings, on a cluster whose namenodes share a directory for backups.
pub fn with_backups(settings: &[&str], test: impl AsyncFnOnce(&Cluster, &Path) -> Result<()>) {
    let home = tempfile::tempdir().expect("a directory");
    let dir = home.path().join("backups");
    let setup = steady().set("dfs.heartbeat.interval=500ms").set(&format!("trimaran.backup.dir={}", dir.display()));
    let setup = settings.iter().fold(setup, |setup, setting| setup.set(setting));
    on_cluster_with(setup, async |cluster| test(cluster, &dir).await);
}

pub async fn back_up(cluster: &Cluster) -> Result<String> {
    let printed = admin(cluster, "backup create").await?.expect(0, &["made and verified"]);
    Ok(printed.text.lines().next().context("no path")?.into())
}

async fn first_block(cluster: &Cluster, path: &str) -> Result<BlockId> {
    Ok(id_of(cluster.client()?.locate(path).await?.blocks.first().context("no block")?))
}

/// How many datanodes have a file of this block.
fn copies(cluster: &Cluster, block: BlockId) -> Result<usize> {
    let holds =
        |datanode| Ok(usize::from(block_files(&cluster.volume_dir(datanode, 1).to_string_lossy())?.contains(&block)));
    DATANODES.into_iter().map(holds).sum()
}

async fn await_quarantined(cluster: &Cluster, block: BlockId) -> Result<()> {
    until_ok("a block to be in quarantine", async || {
        let listed = admin(cluster, "quarantine list").await?.text;
        ensure!(listed.matches(&format!("{block}_")).count() == 3, "{block} is not thrice in:\n{listed}");
        Ok(())
    })
    .await
}

async fn await_contents(cluster: &Cluster, path: &str, expected: &[u8]) -> Result<()> {
    let mut client = cluster.client()?;
    until_ok(&format!("{path} to be whole"), async || ensure_replicas_hold(&mut client, path, expected).await).await
}

async fn dump(cluster: &Cluster, what: &str) -> Result<Vec<Value>> {
    let printed = admin(cluster, &format!("dump {what}")).await?.expect(0, &[]);
    printed.text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

async fn dumped_paths(cluster: &Cluster, source: &str) -> Result<Vec<String>> {
    let entries = dump(cluster, &format!("namespace {source}")).await?;
    Ok(entries.iter().filter_map(|entry| Some(entry["path"].as_str()?.to_owned())).collect())
}

#[test]
fn a_backup_restored_after_losing_every_namenode_serves_its_files_and_spares_newer_blocks() {
    with_backups(&[], async |cluster, _| {
        let (mut client, corpus) = (cluster.client()?, Corpus::write(cluster, 6, &Layout::replicated(3)).await?);
        let (appended, deleted, newer) = (noise(1, 300_000), noise(2, LARGE), noise(3, LARGE));
        client.write_file("/appended", &appended[..100_001]).await?;
        client.write_file("/deleted", &deleted).await?;
        let (lease, mut writer) = client.create_flushed("/open", b"flushed").await?;
        let backup = back_up(cluster).await?;
        admin(cluster, "deletion delay 1h").await?.expect(0, &[]);
        client.append_file("/appended", &appended[100_001..]).await?;
        client.affirm(&calls::delete("/deleted")).await?;
        client.close(&lease, Some(writer.finish().await?)).await?;
        client.write_file("/newer", &newer).await?;
        let newer_block = first_block(cluster, "/newer").await?;
        await_healthy(&Admin::of(cluster)?).await?;

        let restore = format!("backup restore {backup}");
        admin_of(cluster, "nn2", &format!("{restore} --yes")).await?.expect(1, &["leads the cluster"]);
        cluster.kill(&NAMENODES).await?;
        NAMENODES.iter().try_for_each(|namenode| fs::remove_dir_all(data_of(cluster, namenode)))?;
        admin_of(cluster, "nn2", &restore).await?.expect(1, &["is sound", "WARNING", "--yes"]);
        assert!(!data_of(cluster, "nn2").exists());
        admin_of(cluster, "nn2", &format!("{restore} --yes")).await?.expect(0, &["Start nn2"]);
        cluster.restart(&NAMENODES).await?;
        await_whole(cluster).await?;

        corpus.verify(cluster).await?;
        await_quarantined(cluster, newer_block).await?;
        await_contents(cluster, "/deleted", &deleted).await?;
        eventually("the longer block", async || Ok(client.locate("/appended").await?.length == 300_000)).await?;
        await_contents(cluster, "/appended", &appended).await?;
        recover(&mut client, "/open").await?;
        await_contents(cluster, "/open", b"flushed").await?;
        assert!(!client.exists("/newer").await?);
        await_concerns(cluster, &["quarantine"]).await?;
        ensure_equal_digests(cluster).await?;

        // Deletion works again, also under the next leader, and passes the quarantine by.
        admin(cluster, "leader transfer").await?.expect(0, &[]);
        let deleted_block = first_block(cluster, "/deleted").await?;
        client.affirm(&calls::delete("/deleted")).await?;
        eventually("a deleted file's replicas to go", async || Ok(copies(cluster, deleted_block)? == 0)).await?;
        admin(cluster, "quarantine delete").await?.expect(1, &["3 replica(s)", "--yes"]);
        throughout(A_WHILE, async || {
            ensure!(copies(cluster, newer_block)? == 3, "a newer block was destroyed unasked");
            Ok(())
        })
        .await?;

        admin(cluster, "quarantine delete --yes").await?.expect(0, &["has ended"]);
        client.write_file("/later", &newer).await?;
        settle_disks(cluster).await?;
        assert_eq!(copies(cluster, newer_block)?, 0);
        admin(cluster, "quarantine status").await?.expect(0, &["no quarantine"]);
        corpus.verify(cluster).await
    });
}

#[test]
fn m3_a_restore_under_todays_datanodes_refuses_an_old_namenode_and_reuses_no_id() {
    with_backups(&[], async |cluster, _| {
        let mut client = cluster.client()?;
        client.write_file("/yesterday", b"yesterday").await?;
        let backup = back_up(cluster).await?;
        client.write_file("/today", &noise(1, LARGE)).await?;
        let today = Admin::of(cluster)?.check("/today").await?.remove(0);
        let (leader, [second, old]) = cluster.roles().await?;
        catch_up(cluster, old).await?;
        cluster.kill(&[leader, second]).await?;

        admin_of(cluster, leader, &format!("backup restore {backup} --yes")).await?.expect(0, &["earlier data is in"]);
        cluster.restart(&[leader]).await?;
        await_quarantined(cluster, today.blocks[0].block.id).await?;
        // The new history has to outlast a crash while it has one copy.
        cluster.kill(&[leader]).await?;
        cluster.restart(&[leader]).await?;
        eventually("the only voter to lead again", async || {
            Ok(describe(cluster, leader).await.is_ok_and(|status| status.is_leader))
        })
        .await?;
        rebuild(cluster, &[second]).await?;
        client.write_file("/tomorrow", b"tomorrow").await?;
        let tomorrow = Admin::of(cluster)?.check("/tomorrow").await?.remove(0);
        let (earlier, later) = (today.blocks[0].block, tomorrow.blocks[0].block);
        assert!(later.id > earlier.id && later.stamp > earlier.stamp && tomorrow.status.id > today.status.id);

        let status = await_concerns(cluster, &["namenode_outside", "quarantine"]).await?;
        assert_eq!([role_in(&status, leader), role_in(&status, old)], [Some("leader"), Some("outside")]);
        assert!(cluster.client_of(old)?.exists("/today").await.is_err(), "the old namenode served its history");
        assert!(describe(cluster, leader).await?.members.iter().all(|member| member.address.name.as_str() != old));
        assert_eq!(copies(cluster, earlier.id)?, 3);

        cluster.kill(&[old]).await?;
        rebuild(cluster, &[old]).await?;
        await_whole(cluster).await?;
        assert_eq!(cluster.client_of(old)?.list("/").await?, ["tomorrow", "yesterday"]);
        ensure_equal_digests(cluster).await
    });
}

/// Starts a namenode that has to give up, and returns what it logged.
async fn fail_to_start(cluster: &Cluster, namenode: &str) -> Result<String> {
    let before = cluster.log(namenode).len();
    let status = cluster.command(cluster.dir().join(namenode).join("start")).status().await?;
    ensure!(status.code() == Some(1), "{namenode} ended with {status}");
    Ok(cluster.log(namenode).split_off(before))
}

#[test]
fn a_majority_that_was_given_up_for_lost_stops_once_it_meets_the_restored_namenode() {
    with_backups(&[], async |cluster, _| {
        let backup = back_up(cluster).await?;
        cluster.kill(&NAMENODES).await?;
        admin_of(cluster, "nn1", &format!("backup restore {backup} --yes")).await?.expect(0, &[]);
        // Nothing can tell them yet.
        cluster.restart(&["nn2", "nn3"]).await?;
        let leader = cluster.leader().await?;
        let follower = if leader == "nn2" { "nn3" } else { "nn2" };
        cluster.kill(&[follower]).await?;
        cluster.restart(&["nn1"]).await?;
        cluster.expect_death(leader);
        eventually("the old leader to stop", async || Ok(!cluster.is_running(leader))).await?;
        assert!(cluster.log(leader).contains("restored on nn1"));

        // One that starts later finds out by itself, and each remembers.
        assert!(fail_to_start(cluster, follower).await?.contains("restored on nn1"));
        cluster.kill(&["nn1"]).await?;
        for old in [leader, follower] {
            assert!(fail_to_start(cluster, old).await?.contains("admin namenode rebuild"));
        }
        cluster.restart(&["nn1"]).await?;
        cluster.leader().await?;
        rebuild(cluster, &[leader, follower]).await?;
        await_whole(cluster).await?;
        cluster.client()?.write_file("/after", b"after").await
    });
}

#[test]
fn namenodes_that_were_formatted_by_mistake_prune_no_backup_that_can_undo_it() {
    with_backups(&["trimaran.backup.keep=1"], async |cluster, dir| {
        let back_up_nn1 = async || admin(cluster, "backup create --namenode nn1").await.map(|it| it.expect(0, &[]));
        cluster.client()?.write_file("/file", b"file").await?;
        back_up_nn1().await?;
        let good = backups_of(dir, "nn1").remove(0);
        assert_eq!(good.metadata()?.permissions().mode() & 0o777, 0o700);
        cluster.kill(&NAMENODES).await?;
        NAMENODES.iter().try_for_each(|namenode| fs::remove_dir_all(data_of(cluster, namenode)))?;
        succeed(&mut format(cluster, "nn1")?).await?;
        cluster.restart(&NAMENODES).await?;
        // The new log has an entry of the same term and index as the backup's last, and must not be laid over it.
        let mut client = cluster.client()?;
        for number in 0..20 {
            client.affirm(&calls::mkdirs(&format!("/later{number}"))).await?;
        }
        let recover = format!("recover --backup {} --yes", good.display());
        cluster.kill(&NAMENODES).await?;
        admin_of(cluster, "nn1", &recover).await?.expect(1, &["founded again"]);
        cluster.restart(&NAMENODES).await?;
        cluster.leader().await?;
        back_up_nn1().await?;
        back_up_nn1().await?;
        assert!(good.exists() && backups_of(dir, "nn1").len() == 2);

        cluster.kill(&NAMENODES).await?;
        admin_of(cluster, "nn1", &recover).await?.expect(1, &["founded again"]);
        admin_of(cluster, "nn1", &format!("backup restore {} --yes", good.display())).await?.expect(0, &[]);
        cluster.restart(&["nn1"]).await?;
        await_contents(cluster, "/file", b"file").await?;
        // Until the quarantine ends, the restore may yet be made again.
        back_up_nn1().await?;
        assert!(good.exists());
        admin(cluster, "quarantine delete --yes").await?.expect(0, &[]);
        back_up_nn1().await?;
        assert!(!good.exists());
        Ok(())
    });
}

#[test]
fn a_backup_does_not_take_the_room_that_its_namenode_needs() {
    with_backups(&["trimaran.checkpoint.log-bytes=1e"], async |cluster, dir| {
        admin(cluster, "backup create").await?.expect(1, &["shares the namenode's disk"]);
        assert_eq!(fs::read_dir(dir)?.count(), 0);
        await_concerns(cluster, &["backup_failed"]).await.map(drop)
    });
}

#[test]
fn a_recovery_that_is_killed_loses_nothing_when_it_is_run_again() {
    with_backups(&[], async |cluster, _| {
        let backup = back_up(cluster).await?;
        cluster.client()?.write_file("/only-in-the-log", b"logged").await?;
        let (leader, [other, logless]) = cluster.roles().await?;
        cluster.kill(&NAMENODES).await?;
        let (data, conf) = (data_of(cluster, leader), cluster.dir().join(leader).join("conf"));
        let version = fs::read_to_string(data.join("VERSION"))?;

        // Killed while it builds the new state. A command that got further is undone, to keep the next steps alike.
        let spare = cluster.scratch("spare");
        succeed(cluster.command("cp").arg("-a").arg(&data).arg(&spare)).await?;
        let mut command = cluster.trimaran("admin")?;
        let mut recovering = command.args(["recover", "--yes", "--conf"]).arg(conf).stdout(Stdio::null()).spawn()?;
        while !data.join("set-aside-draft/state").exists() && recovering.try_wait()?.is_none() {
            tokio::task::yield_now().await;
        }
        let _ = recovering.kill().await;
        if fs::read_to_string(data.join("VERSION"))? != version {
            fs::remove_dir_all(&data)?;
            fs::rename(spare, &data)?;
        }
        // And again, between moving the log and the state. No signal can be timed so well.
        fs::create_dir(data.join("set-aside-1"))?;
        fs::write(data.join("VERSION"), version + "moving-to=set-aside-1\n")?;
        fs::rename(data.join("log"), data.join("set-aside-1/log"))?;
        assert!(fail_to_start(cluster, leader).await?.contains("was cut short"));
        admin_of(cluster, leader, "recover --yes").await?.expect(0, &["earlier data is in"]);
        assert!(!data.join("set-aside-draft").exists());

        // A lost log does not pass for an empty one.
        let data = data_of(cluster, logless);
        fs::remove_dir_all(data.join("log"))?;
        admin(cluster, &format!("backup verify {}", data.display())).await?.expect(1, &["is missing"]);
        admin_of(cluster, logless, "recover --yes").await?.expect(1, &["is missing"]);
        // A directory that is not a namenode's is left as it was.
        let data = data_of(cluster, other);
        fs::remove_file(data.join("VERSION"))?;
        admin_of(cluster, other, &format!("backup restore {backup} --yes")).await?.expect(1, &["not empty"]);
        assert_eq!(fs::read_dir(data)?.count(), 2);

        cluster.restart(&[leader]).await?;
        await_contents(cluster, "/only-in-the-log", b"logged").await
    });
}

fn backups_of(dir: &Path, namenode: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(namenode));
    let mut paths: Vec<_> = own.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The largest file of a backup's database whose name holds `part`.
fn file_in(backup: &Path, part: &str) -> Result<PathBuf> {
    let state = backup.join("state");
    let files = fs::read_dir(state.join(fs::read_to_string(state.join("CURRENT"))?.trim()))?.flatten();
    let fitting = files.filter(|file| file.file_name().to_string_lossy().contains(part));
    Ok(fitting.max_by_key(|file| file.metadata().map_or(0, |found| found.len())).context("no such file")?.path())
}

#[test]
fn backups_are_made_on_a_schedule_and_pruned_and_a_damaged_one_is_refused() {
    with_backups(&["trimaran.backup.period=1s", "trimaran.backup.keep=2"], async |cluster, dir| {
        cluster.client()?.write_file("/file", b"file").await?;
        let asked = admin(cluster, "backup create --namenode nn3").await?.expect(0, &["nn3 has made"]);
        let asked = PathBuf::from(asked.text.lines().next().context("no path")?);
        admin(cluster, "backup create --namenode nn9").await?.expect(1, &["nn9"]);
        eventually("pruning", async || {
            Ok(!asked.exists() && NAMENODES.iter().all(|namenode| backups_of(dir, namenode).len() == 2))
        })
        .await?;
        admin(cluster, &format!("backup list {}", dir.display())).await?.expect(0, &["/nn1-", "/nn2-", "/nn3-"]);
        admin(cluster, "status").await?.expect(0, &["Nothing needs attention"]);

        // As when the mount has gone.
        let kept = dir.with_file_name("kept");
        cluster.pause(&NAMENODES).await?;
        fs::rename(dir, &kept)?;
        fs::write(dir, "")?;
        cluster.resume(&NAMENODES)?;
        await_concerns(cluster, &["backup_failed"]).await?;
        admin(cluster, "backup create").await?.expect(1, &["could not make a backup"]);

        cluster.kill(&NAMENODES).await?;
        type Damage = fn(&mut Vec<u8>);
        let damages: [(&str, Damage); 3] = [
            (".sst", |bytes| bytes[10] ^= 1),
            (".sst", |bytes| bytes.truncate(bytes.len() / 2)),
            ("MANIFEST", |bytes| bytes.truncate(bytes.len() - 20)),
        ];
        for (namenode, (part, damage)) in NAMENODES.into_iter().zip(damages) {
            let backup = backups_of(&kept, namenode).pop().context("no backup")?;
            let verify = format!("backup verify {}", backup.display());
            admin(cluster, &verify).await?.expect(0, &["is sound"]);
            let file = file_in(&backup, part)?;
            let mut bytes = fs::read(&file)?;
            damage(&mut bytes);
            fs::write(file, bytes)?;
            admin(cluster, &verify).await?.expect(1, &["cannot be used"]);
            let restore = format!("backup restore {} --yes", backup.display());
            admin_of(cluster, namenode, &restore).await?.expect(1, &["cannot start again"]);
        }
        // The refusals have left the namenodes' own data alone.
        cluster.restart(&NAMENODES).await?;
        await_contents(cluster, "/file", b"file").await
    });
}

#[test]
fn the_last_survivor_of_a_lost_majority_recovers_all_that_it_has() {
    on_cluster_with(steady().set("dfs.heartbeat.interval=500ms"), async |cluster| {
        let corpus = Corpus::write(cluster, 6, &Layout::replicated(3)).await?;
        let (leader, [lost, survivor]) = cluster.roles().await?;
        catch_up(cluster, survivor).await?;
        cluster.kill(&[survivor]).await?;
        admin_of(cluster, survivor, "recover --yes").await?.expect(1, &["leads the cluster"]);
        cluster.client()?.write_file("/missed", &noise(1, LARGE)).await?;
        let missed = first_block(cluster, "/missed").await?;
        cluster.kill(&[leader, lost]).await?;
        [leader, lost].iter().try_for_each(|namenode| fs::remove_dir_all(data_of(cluster, namenode)))?;
        cluster.restart(&[leader, lost]).await?;

        admin_of(cluster, survivor, "namenode rebuild --yes").await?.expect(1, &["admin recover"]);
        admin_of(cluster, survivor, "recover --to-index 999999 --yes").await?.expect(1, &["out of reach"]);
        admin_of(cluster, survivor, "recover").await?.expect(1, &["ends at term", "even if it was acknowledged"]);
        admin_of(cluster, survivor, "recover --yes").await?.expect(0, &["earlier data is in"]);
        cluster.restart(&[survivor]).await?;
        await_whole(cluster).await?;
        ensure_equal_digests(cluster).await?;
        await_quarantined(cluster, missed).await?;

        cluster.kill(&[survivor]).await?;
        cluster.client()?.write_file("/after", b"after").await?;
        corpus.verify(cluster).await
    });
}

#[test]
fn the_dumps_find_a_wrong_delete_and_recovery_to_the_entry_before_undoes_it() {
    with_backups(&[], async |cluster, _| {
        let (mut client, precious) = (cluster.client()?, noise(1, LARGE));
        admin(cluster, "deletion delay 1h").await?.expect(0, &[]);
        client.affirm(&calls::mkdirs("/precious")).await?;
        let backup = back_up(cluster).await?;
        client.write_file("/precious/file", &precious).await?;
        client.affirm(&calls::delete("/precious")).await?;
        client.affirm(&calls::mkdirs("/later")).await?;
        let (leader, others) = cluster.roles().await?;
        catch_up(cluster, others[0]).await?;
        // This stores the leader's state as of after the delete.
        back_up(cluster).await?;
        let data = data_of(cluster, leader).display().to_string();
        admin(cluster, &format!("dump log {data}")).await?.expect(1, &["in use"]);
        cluster.kill(&NAMENODES).await?;

        let log = dump(cluster, &format!("log {data}")).await?;
        let is_delete = |line: &&Value| line["edit"].as_str().is_some_and(|edit| edit.starts_with("Delete"));
        let wrong = log.iter().find(is_delete).context("the delete is not in the log")?;
        assert!(wrong["edit"].to_string().contains("/precious") && wrong["user"].is_string(), "{wrong}");
        let index = wrong["index"].as_u64().context("no index")?;
        let only = dump(cluster, &format!("log {data} --from-index {index} --to-index {index}")).await?;
        assert!(only.contains(wrong) && only.iter().all(|line| line["index"] == index));
        assert_eq!(dumped_paths(cluster, &data).await?, ["/later"]);
        assert_eq!(dumped_paths(cluster, &backup).await?, ["/precious"]);
        let before = format!("--to-index {}", index - 1);
        let follower = format!("{} {before}", data_of(cluster, others[0]).display());
        assert_eq!(dumped_paths(cluster, &follower).await?, ["/precious", "/precious/file"]);
        admin_of(cluster, others[0], &format!("recover {before}"))
            .await?
            .expect(1, &[&format!("entry {}.", index - 1)]);

        admin_of(cluster, leader, &format!("recover {before} --yes")).await?.expect(1, &["out of reach"]);
        admin_of(cluster, leader, &format!("recover {before} --backup {backup} --yes")).await?.expect(0, &[]);
        cluster.restart(&[leader]).await?;
        cluster.leader().await?;
        rebuild(cluster, &others).await?;
        await_whole(cluster).await?;
        assert_eq!(client.list("/").await?, ["precious"]);
        await_contents(cluster, "/precious/file", &precious).await?;
        ensure_equal_digests(cluster).await
    });
}
