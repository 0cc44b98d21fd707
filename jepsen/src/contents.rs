//! The bytes that each writer writes. A checker can make them again, so a history holds only digests.

use std::ops::Range;
use std::sync::LazyLock;

use crc_fast::{CrcAlgorithm, Digest};
use trimaran_tests::fixtures::noise;

use crate::history::{Contents, WriterId};

/// No workload's file grows beyond this.
pub const FILE_BYTES_MAX: u64 = 4 << 20;
/// Writers start at different places of one run of noise, until there are more than this.
const PLACES: u64 = 1 << 20;
/// Odd, so that it reaches every place.
const STRIDE: u64 = 40_503;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(0, (PLACES + FILE_BYTES_MAX) as usize));

impl WriterId {
    /// What this writer puts at these offsets of its file.
    pub fn bytes(self, range: Range<u64>) -> &'static [u8] {
        let place = u64::from(self.0) * STRIDE % PLACES;
        &NOISE[(place + range.start) as usize..(place + range.end) as usize]
    }
}

impl Contents {
    /// Of these parts, end to end.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let (mut digest, mut length) = (Digest::new(CrcAlgorithm::Crc64Nvme), 0);
        for part in parts {
            digest.update(part);
            length += part.len() as u64;
        }
        Self { length, digest: digest.finalize() }
    }
}
