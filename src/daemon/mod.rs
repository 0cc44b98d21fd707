//! Running a namenode or a datanode from its site files.

pub mod addresses;
pub mod datanode;
mod hdfs_data;
pub mod http;
pub mod keys;
pub mod namenode;
pub mod pid_file;
mod security;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use trimaran_client::{SiteConfig, SiteError};
use trimaran_peer::Role;
use trimaran_proto::data_dir::DataDir;

use crate::process;

#[derive(clap::Args)]
pub struct Args {
    /// The directory of this node's site files
    #[arg(long, env = "HADOOP_CONF_DIR", value_name = "DIR")]
    conf: PathBuf,
    /// Write the process id here, and refuse to start while another process holds the file
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct NamenodeArgs {
    #[command(flatten)]
    node: Args,
    /// Prepare this namenode to found a new cluster, and exit. Do this once, on the first namenode only
    #[arg(long)]
    format: bool,
}

pub fn run_namenode(args: &NamenodeArgs) -> Result<()> {
    let site = prepare(&args.node)?;
    let (config, http) = (namenode::config(&site)?, http::config(&site)?);
    hdfs_data::refuse(&config.dir)?;
    config.credentials.load()?;
    if args.format {
        trimaran_meta::format(&config)?;
        let (dir, name) = (config.dir.display(), &config.name);
        process::complain(format_args!("Formatted {dir}. {name} founds the cluster once every namenode is running."));
        return Ok(());
    }
    trimaran_web::start(http)?;
    serve(async {
        let interrupted = process::interruption()?;
        Ok(trimaran_meta::run(config, interrupted.map(drop)).await?)
    })
}

pub fn run_datanode(args: &Args) -> Result<()> {
    let config = datanode::config(&prepare(args)?)?;
    config.dirs.iter().try_for_each(|dir| hdfs_data::refuse(dir))?;
    config.credentials.load()?;
    // Once it has a volume, a datanode judges further directories itself.
    if !config.dirs.iter().any(|dir| DataDir::is_formatted(dir)) {
        trimaran_datanode::format(&config)?;
        tracing::info!(dirs = ?config.dirs, "found no volume, and formatted these for a new datanode");
    }
    serve(async {
        let interrupted = process::interruption()?;
        Ok(trimaran_datanode::run(config, interrupted.map(drop)).await?)
    })
}

/// Refuses what would stop a node from starting, as far as its site files tell.
pub fn check(role: Role, site: &SiteConfig) -> Result<(), SiteError> {
    match role {
        Role::Namenode => namenode::config(site).and_then(|_| http::config(site)).map(drop),
        Role::Datanode => datanode::config(site).map(drop),
    }
}

/// A node's site files, with the path of its credentials made absolute.
pub fn load(conf: &Path) -> Result<SiteConfig> {
    let mut site = SiteConfig::load(conf)?;
    let credentials = std::path::absolute(conf.join(keys::credentials_file(&site)?))?;
    site.set(keys::CREDENTIALS, &keys::file_uri(&credentials));
    Ok(site)
}

fn prepare(args: &Args) -> Result<SiteConfig> {
    let pid_file = args.pid_file.as_deref().map(pid_file::claim).transpose()?;
    // The lock must outlast everything else that the process holds.
    std::mem::forget(pid_file);
    process::raise_open_file_limit();
    load(&args.conf)
}

fn serve(node: impl Future<Output = Result<()>>) -> ! {
    // The other half is for the threads that apply edits, sync and compact.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).max(1);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    // It is never dropped: that waits for its threads, and one may be stuck on a failed disk.
    let ended = match &runtime {
        Ok(runtime) => runtime.block_on(node),
        Err(error) => Err(anyhow!("cannot start threads: {error}")),
    };
    let ended = ended.inspect_err(process::report_failure);
    process::exit(i32::from(ended.is_err()))
}
