//! Workloads of the light driver. `x64` in a name is the number of callers.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;
use trimaran_proto::hadoop::FileStatus;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls::{self, Call};

use super::callers::{BURST_CONNECTIONS, Caller, Callers, is_empty_file, is_true};
use crate::row::{Floor, Row, Run};
use crate::sample::Sample;

pub fn rows() -> Vec<Row> {
    vec![
        light("mkdir", 1, mkdir).floor(Floor::Ratio(1.3)),
        light("mkdir", 64, mkdir).floor(Floor::Ratio(1.3)),
        light("mkdir", 256, mkdir).floor(Floor::Ratio(1.3)),
        Row::new("light mkdir burst", mkdir_burst).floor(Floor::Ratio(2.5)),
        light("create", 1, create).floor(Floor::Ratio(1.3)),
        light("create", 64, create).floor(Floor::Ratio(1.3)),
        light("create", 256, create).floor(Floor::Ratio(1.3)),
        light("create in one directory", 64, create_in_one_directory),
        light("create at depth 12", 64, create_at_depth_12),
        light("rename", 64, rename),
        light("delete", 64, delete),
        light("stat", 1, stat),
        light("stat", 64, stat).floor(Floor::Ratio(1.3)),
        Row::new("light stat burst", stat_burst).floor(Floor::Ratio(5.0)),
        light("open", 1, open),
        light("open", 64, open),
        light("list 1,000", 4, list),
        light("write 4 KiB", 1, write_small).floor(Floor::Ratio(3.0)),
        light("write 4 KiB", 32, write_small).floor(Floor::Ratio(3.0)),
        light("read 4 KiB", 1, read_small),
        light("read 4 KiB", 32, read_small),
    ]
}

/// Takes HDFS's main paths often enough to have them compiled, which rows with one caller would not.
pub fn jit_warmers() -> Vec<Row> {
    vec![
        light("mkdir", 64, mkdir),
        light("create", 64, create),
        light("stat", 64, stat),
        light("write 4 KiB", 32, write_small),
        light("read 4 KiB", 32, read_small),
    ]
}

/// The files that each caller goes round when it stats or renames.
const EMPTY_FILES: u64 = 100;
/// The same for files with a block, which HDFS takes far longer to write.
const SMALL_FILES: u64 = 4;
const SMALL_FILE_BYTES: usize = 4 << 10;
/// Each caller's share of what there is to delete.
const DOOMED_FILES: u64 = 600;
const LISTED_FILES: u64 = 1000;

fn light(name: &str, count: usize, workload: impl AsyncFn(Callers<'_>) -> Result<Sample> + 'static) -> Row {
    Row::new(format!("light {name} x{count}"), async move |run| workload(Callers::connect(run, count).await?).await)
}

fn entry(directory: &str, number: u64) -> String {
    format!("{directory}/f{number}")
}

async fn with_empty_files(callers: Callers<'_>, count: u64) -> Result<Callers<'_>> {
    let create = async |Caller { client, home, .. }: &mut Caller| {
        client.create_empty_files(&(0..count).map(|number| entry(home, number)).collect::<Vec<_>>()).await
    };
    callers.prepare(create).await
}

fn small_file(caller: &Caller, number: u64) -> (String, Vec<u8>) {
    (entry(&caller.home, number), noise((caller.number as u64) << 32 | number, SMALL_FILE_BYTES))
}

async fn write_small_file(caller: &mut Caller, number: u64) -> Result<()> {
    let (path, contents) = small_file(caller, number);
    caller.client.write_file(&path, &contents).await
}

async fn with_small_files(callers: Callers<'_>) -> Result<Callers<'_>> {
    let write = async |caller: &mut Caller| {
        for number in 0..SMALL_FILES {
            write_small_file(caller, number).await?;
        }
        Ok(())
    };
    callers.prepare(write).await
}

async fn mkdir(callers: Callers<'_>) -> Result<Sample> {
    callers.repeat(async |caller, n| caller.client.affirm(&calls::mkdirs(&entry(&caller.home, n))).await).await
}

async fn mkdir_burst(run: &Run<'_>) -> Result<Sample> {
    Callers::connect(run, BURST_CONNECTIONS).await?.burst(|home, n| calls::mkdirs(&entry(home, n)), is_true).await
}

/// One operation is a `create` and its `complete`.
async fn create(callers: Callers<'_>) -> Result<Sample> {
    callers.repeat(async |caller, n| caller.client.write_file(&entry(&caller.home, n), &[]).await).await
}

async fn create_in_one_directory(callers: Callers<'_>) -> Result<Sample> {
    // Each file is a sibling of the callers' homes.
    callers.repeat(async |caller, n| caller.client.write_file(&format!("{}-f{n}", caller.home), &[]).await).await
}

async fn create_at_depth_12(callers: Callers<'_>) -> Result<Sample> {
    let descend = async |caller: &mut Caller| {
        for depth in caller.home.matches('/').count() + 1..12 {
            caller.home += &format!("/d{depth}");
        }
        caller.client.affirm(&calls::mkdirs(&caller.home)).await
    };
    create(callers.prepare(descend).await?).await
}

async fn rename(callers: Callers<'_>) -> Result<Sample> {
    let step = async |Caller { client, home, .. }: &mut Caller, n| {
        client.affirm(&calls::rename(&entry(home, n), &entry(home, n + EMPTY_FILES))).await
    };
    with_empty_files(callers, EMPTY_FILES).await?.repeat(step).await
}

async fn delete(callers: Callers<'_>) -> Result<Sample> {
    let callers = with_empty_files(callers, DOOMED_FILES).await?.at_most(DOOMED_FILES);
    callers.repeat(async |caller, n| caller.client.affirm(&calls::delete(&entry(&caller.home, n))).await).await
}

async fn stat(callers: Callers<'_>) -> Result<Sample> {
    let step = async |Caller { client, home, .. }: &mut Caller, n| {
        is_empty_file(client.call(&calls::status(&entry(home, n % EMPTY_FILES))).await?)
    };
    with_empty_files(callers, EMPTY_FILES).await?.repeat(step).await
}

async fn stat_burst(run: &Run<'_>) -> Result<Sample> {
    let callers = with_empty_files(Callers::connect(run, BURST_CONNECTIONS).await?, EMPTY_FILES).await?;
    callers.burst(|home, n| calls::status(&entry(home, n % EMPTY_FILES)), is_empty_file).await
}

/// `getBlockLocations` of a file with one block.
async fn open(callers: Callers<'_>) -> Result<Sample> {
    let step = async |Caller { client, home, .. }: &mut Caller, n| {
        let file = client.locate(&entry(home, n % SMALL_FILES)).await?;
        let located = matches!(&file.blocks[..], [block] if !block.datanodes.is_empty());
        ensure!(located && file.length == SMALL_FILE_BYTES as u64, "got {file:?}");
        Ok(())
    };
    with_small_files(callers).await?.repeat(step).await
}

/// A listing with its entries left encoded. Decoding them all would cost more than serving them.
#[derive(Message)]
struct RawListing {
    #[prost(message, optional, tag = "1")]
    page: Option<RawPage>,
}

#[derive(Message)]
struct RawPage {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    entries: Vec<Bytes>,
}

async fn list(callers: Callers<'_>) -> Result<Sample> {
    let mut names: Vec<String> = (0..LISTED_FILES).map(|number| format!("f{number}")).collect();
    names.sort();
    let step = async |Caller { client, home, .. }: &mut Caller, n| {
        let call = calls::listing(home, "");
        let reply: RawListing = client.call(&Call::new(call.method, call.request)).await?;
        let entries = reply.page.context("the directory is missing")?.entries;
        ensure!(entries.len() == names.len(), "listed {} entries", entries.len());
        let checked = (n % LISTED_FILES) as usize;
        let name = FileStatus::decode(&entries[checked][..])?.name;
        ensure!(name == names[checked], "entry {checked} is {name:?}");
        Ok(())
    };
    with_empty_files(callers, LISTED_FILES).await?.repeat(step).await
}

async fn write_small(callers: Callers<'_>) -> Result<Sample> {
    callers.repeat(write_small_file).await
}

async fn read_small(callers: Callers<'_>) -> Result<Sample> {
    let step = async |caller: &mut Caller, n| {
        let (path, contents) = small_file(caller, n % SMALL_FILES);
        ensure!(caller.client.read_file(&path).await? == contents, "{path} came back changed");
        Ok(())
    };
    with_small_files(callers).await?.repeat(step).await
}
