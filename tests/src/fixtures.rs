//! Local files to copy in, and checks on what comes back.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const BUFFER_BYTES: usize = 1 << 20;
const FILES_PER_DIRECTORY: usize = 50;
/// Several scripts and widths of UTF-8, and characters that a URL or a shell would treat specially.
const STEMS: [&str; 8] = ["plain", "naïve café", "данные", "日本語", "ελληνικά", "עברית", "🚢⛵", "a&b=c'd"];

/// Bytes that depend only on `seed`.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Writes a file in which no two MiB are alike.
pub fn write_file(path: &Path, length: usize) -> Result<()> {
    let mut file = File::create(path)?;
    let mut buffer = noise(length as u64, BUFFER_BYTES);
    for offset in (0..length).step_by(BUFFER_BYTES) {
        buffer[..8].copy_from_slice(&(offset as u64).to_be_bytes());
        file.write_all(&buffer[..BUFFER_BYTES.min(length - offset)])?;
    }
    Ok(())
}

/// Writes `files` files with non-ASCII names, two levels down. `length` gives the size of each by its number.
pub fn write_tree(root: &Path, files: usize, length: impl Fn(usize) -> usize) -> Result<()> {
    let name = |number: usize| format!("{}-{number}", STEMS[number % STEMS.len()]);
    for file in 0..files {
        let directory = file / FILES_PER_DIRECTORY;
        let parent = root.join(name(1 + directory % 3)).join(name(directory));
        fs::create_dir_all(&parent)?;
        fs::write(parent.join(name(file)), noise(file as u64, length(file)))?;
    }
    Ok(())
}

/// Checks that two files, or two trees, have the same names and bytes.
pub fn ensure_same(original: &Path, copy: &Path) -> Result<()> {
    if original.is_dir() {
        let (expected, found) = (names(original)?, names(copy)?);
        let odd: Vec<_> = expected.symmetric_difference(&found).collect();
        ensure!(odd.is_empty(), "only one of {original:?} and {copy:?} has {odd:?}");
        return expected.iter().try_for_each(|name| ensure_same(&original.join(name), &copy.join(name)));
    }
    let open = |path| File::open(path).with_context(|| format!("cannot open {path:?}"));
    let (mut expected, mut found) = (open(original)?, open(copy)?);
    for mib in 0.. {
        let part = next_part(&mut expected)?;
        ensure!(part == next_part(&mut found)?, "{copy:?} differs from {original:?} in MiB {mib}");
        if part.is_empty() {
            break;
        }
    }
    Ok(())
}

fn next_part(file: &mut File) -> Result<Vec<u8>> {
    let mut part = Vec::with_capacity(BUFFER_BYTES);
    file.take(BUFFER_BYTES as u64).read_to_end(&mut part)?;
    Ok(part)
}

fn names(directory: &Path) -> Result<BTreeSet<OsString>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot list {directory:?}"))?;
    entries.map(|entry| Ok(entry?.file_name())).collect()
}
