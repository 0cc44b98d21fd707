//! Workloads of the light driver. `x64` in a name is the number of callers.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;
use trimaran_proto::hadoop::FileStatus;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls::{self, Call};

use super::callers::{BURST_CONNECTIONS, Caller, Callers, is_empty_file, is_true};
use crate::row::{Floor, Row, Run};
use crate::sample::Sample;
use crate::shape::{Operation, Shape};

pub fn rows(shape: &Shape) -> Vec<Row> {
    let (depth, size) = (shape.depth, shape.file_size());
    let mut rows = vec![light("mkdir", 1, 1.8, mkdir), light("create", 1, 1.8, create)];
    rows.extend(mutations("mkdir", depth, mkdir));
    rows.push(Row::new("light mkdir burst", mkdir_burst).floor(Floor::Ratio(4.0)));
    rows.extend(mutations("create", depth, create));
    rows.extend(mutations("rename", depth, rename));
    rows.extend(mutations("delete", depth, delete));
    rows.extend(reads("stat", depth, stat));
    rows.push(Row::new("light stat burst", stat_burst).floor(Floor::Ratio(10.0)));
    rows.extend(reads("open", depth, open));
    rows.extend([
        light("list 1,000", 4, 2.0, list),
        light("list 1,000 from a follower", 4, 1.0, async |callers| list(callers.reading_from_follower()).await),
        light("mix", 64, 1.0, mix),
        light(&format!("write {size}"), 1, 1.0, write_small).writes_data(),
        light(&format!("write {size}"), 32, 10.0, write_small).writes_data(),
        light(&format!("read {size}"), 1, 1.0, read_small),
        light(&format!("read {size}"), 32, 2.0, read_small),
    ]);
    rows
}

/// The points of latency against load.
pub fn sweeps() -> Vec<Row> {
    fn sweep(name: &'static str, workload: impl Workload) -> [Row; 6] {
        [1, 4, 16, 64, 256, 512]
            .map(|count| with_callers(format!("sweep {name} x{count}"), count, workload).point_of(name))
    }
    [sweep("mkdir", mkdir), sweep("stat", stat)].into_iter().flatten().collect()
}

/// Takes HDFS's main paths often enough to have them compiled, which rows with one caller would not.
/// Each comes with the seconds that it runs for. HDFS writes only a few hundred files a second.
pub fn jit_warmers() -> [(Row, u64); 5] {
    [
        (light("mkdir", 64, 1.0, mkdir), 6),
        (light("create", 64, 1.0, create), 6),
        (light("stat", 64, 1.0, stat), 6),
        (light("write", 32, 1.0, write_small), 120),
        (light("read", 32, 1.0, read_small), 6),
    ]
}

/// The files that each caller goes round when it stats or renames.
const EMPTY_FILES: u64 = 100;
/// The same for files with a block, which HDFS takes far longer to write.
const SMALL_FILES: u64 = 4;
/// What there is to delete, among all the callers.
const DOOMED_FILES: u64 = 51_200;
const LISTED_FILES: u64 = 1000;

trait Workload: AsyncFn(Callers<'_>) -> Result<Sample> + Copy + 'static {}

impl<F: AsyncFn(Callers<'_>) -> Result<Sample> + Copy + 'static> Workload for F {}

fn light(name: &str, count: usize, floor: f64, workload: impl AsyncFn(Callers<'_>) -> Result<Sample> + 'static) -> Row {
    with_callers(format!("light {name} x{count}"), count, workload).floor(Floor::Ratio(floor))
}

fn with_callers(name: String, count: usize, workload: impl AsyncFn(Callers<'_>) -> Result<Sample> + 'static) -> Row {
    Row::new(name, async move |run| workload(Callers::connect(run, count).await?).await)
}

fn deep(name: &str, depth: u16, floor: f64, workload: impl Workload) -> Row {
    light(&format!("{name} at depth {depth}"), 64, floor, async move |callers| {
        workload(callers.at_depth().await?).await
    })
}

fn mutations(name: &str, depth: u16, workload: impl Workload) -> [Row; 4] {
    [
        light(name, 64, 2.0, workload),
        light(name, 256, 2.0, workload),
        light(&format!("{name} in one directory"), 64, 2.0, async move |callers| {
            workload(callers.in_one_directory()).await
        }),
        deep(name, depth, 2.0, workload),
    ]
}

fn reads(name: &str, depth: u16, workload: impl Workload) -> [Row; 4] {
    [
        light(name, 1, 1.0, workload),
        light(name, 64, 1.6, workload),
        deep(name, depth, 1.6, workload),
        light(&format!("{name} from a follower"), 64, 1.0, async move |callers| {
            workload(callers.reading_from_follower()).await
        }),
    ]
}

async fn with_empty_files(callers: Callers<'_>, count: u64) -> Result<Callers<'_>> {
    let create = async |caller: &mut Caller| {
        let paths: Vec<String> = (0..count).map(|number| caller.entry(number)).collect();
        caller.client.create_empty_files(&paths).await
    };
    callers.prepare(create).await
}

fn small_file(caller: &Caller, number: u64) -> (String, Vec<u8>) {
    (caller.entry(number), noise((caller.number as u64) << 32 | number, caller.shape.file_bytes as usize))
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
    callers.repeat(async |caller, n| caller.client.affirm(&calls::mkdirs(&caller.entry(n))).await).await
}

async fn mkdir_burst(run: &Run<'_>) -> Result<Sample> {
    Callers::connect(run, BURST_CONNECTIONS).await?.burst(u64::MAX, calls::mkdirs, is_true).await
}

/// One operation is a `create` and its `complete`.
async fn create(callers: Callers<'_>) -> Result<Sample> {
    callers.repeat(async |caller, n| caller.client.write_file(&caller.entry(n), &[]).await).await
}

async fn rename(callers: Callers<'_>) -> Result<Sample> {
    let step = async |caller: &mut Caller, n| {
        caller.client.affirm(&calls::rename(&caller.entry(n), &caller.entry(n + EMPTY_FILES))).await
    };
    with_empty_files(callers, EMPTY_FILES).await?.repeat(step).await
}

async fn delete(callers: Callers<'_>) -> Result<Sample> {
    let each = DOOMED_FILES / callers.count() as u64;
    let callers = with_empty_files(callers, each).await?.at_most(each);
    callers.repeat(async |caller, n| caller.client.affirm(&calls::delete(&caller.entry(n))).await).await
}

async fn stat(callers: Callers<'_>) -> Result<Sample> {
    let step = async |caller: &mut Caller, n| {
        is_empty_file(caller.client.call(&calls::status(&caller.entry(n % EMPTY_FILES))).await?)
    };
    with_empty_files(callers, EMPTY_FILES).await?.repeat(step).await
}

async fn stat_burst(run: &Run<'_>) -> Result<Sample> {
    let callers = with_empty_files(Callers::connect(run, BURST_CONNECTIONS).await?, EMPTY_FILES).await?;
    callers.burst(EMPTY_FILES, calls::status, is_empty_file).await
}

async fn open(callers: Callers<'_>) -> Result<Sample> {
    with_small_files(callers).await?.repeat(open_small_file).await
}

/// `getBlockLocations` of a file with one block.
async fn open_small_file(caller: &mut Caller, n: u64) -> Result<()> {
    let file = caller.client.locate(&caller.entry(n % SMALL_FILES)).await?;
    let located = matches!(&file.blocks[..], [block] if !block.datanodes.is_empty());
    ensure!(located && file.length == u64::from(caller.shape.file_bytes), "got {file:?}");
    Ok(())
}

/// Reads go to a caller's small files. Its changes add to, and take from, a queue of entries in another directory.
async fn mix(callers: Callers<'_>) -> Result<Sample> {
    let queues = vec![Cell::new((0, 0)); callers.count()];
    let step = async |caller: &mut Caller, n| {
        let queue = &queues[caller.number];
        let (oldest, next) = queue.get();
        let entry = |number| caller.shape.path(&format!("{}-changes/", caller.home), number);
        match caller.shape.mix.draw() {
            Operation::Stat => caller.client.status(&caller.entry(n % SMALL_FILES)).await.map(drop),
            Operation::Open => open_small_file(caller, n).await,
            Operation::List => {
                let listed = caller.client.list(&caller.home).await?;
                ensure!(listed.len() == SMALL_FILES as usize, "listed {listed:?}");
                Ok(())
            }
            Operation::Rename if oldest < next => {
                queue.set((oldest + 1, next + 1));
                caller.client.affirm(&calls::rename(&entry(oldest), &entry(next))).await
            }
            Operation::Delete if oldest < next => {
                queue.set((oldest + 1, next));
                caller.client.affirm(&calls::delete(&entry(oldest))).await
            }
            Operation::Create => {
                queue.set((oldest, next + 1));
                caller.client.write_file(&entry(next), &[]).await
            }
            // With nothing to rename or delete, it makes something.
            Operation::Mkdir | Operation::Rename | Operation::Delete => {
                queue.set((oldest, next + 1));
                caller.client.affirm(&calls::mkdirs(&entry(next))).await
            }
        }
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
    let mut names: Vec<String> = (0..LISTED_FILES).map(|number| callers.shape().name(number)).collect();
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
