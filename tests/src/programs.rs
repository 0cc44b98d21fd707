//! Where the programs under test are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

/// A file of this repository.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

/// The `trimaran` binary for the end-to-end tests, brought up to date once in each run.
///
/// Cargo does not build one package's binary for another's tests, so this asks it to. Naming the
/// test too gives every dependency the features it has under `cargo test --workspace`.
pub fn trimaran() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    let built = BUILT.get_or_init(|| build_trimaran(&["--test", "e2e"]));
    built.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}

/// Builds `trimaran` in the profile of the running program, and returns where Cargo put it.
pub fn build_trimaran(other_targets: &[&str]) -> Result<PathBuf> {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(source("")).args(["build", "--workspace", "--bin", "trimaran"]).args(other_targets);
    cargo.args(["--profile", profile, "--message-format=json-render-diagnostics"]);
    // Cargo set these for us, and a build script that watches one would run again.
    for (key, _) in std::env::vars_os() {
        if key.to_str().is_some_and(|key| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(key);
        }
    }
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot build trimaran:\n{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "trimaran")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo named no trimaran executable")
}
