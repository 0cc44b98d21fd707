//! Chunk checksums, as Hadoop lays them out: one big-endian CRC for each chunk, end to end.

use crc_fast::{CrcAlgorithm, Digest};

/// The size of one CRC.
pub const CRC_BYTES: usize = 4;
/// A read packet holds whole chunks, so a chunk must be far smaller than the largest packet.
pub const CHUNK_BYTES_MAX: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crc {
    /// The polynomial of zlib.
    Crc32,
    Crc32c,
}

impl Crc {
    pub fn of(self, data: &[u8]) -> u32 {
        match self {
            Self::Crc32 => crc_fast::crc32_iso_hdlc(data),
            Self::Crc32c => crc_fast::crc32_iscsi(data),
        }
    }

    /// The CRC of some bytes whose CRC is `crc`, followed by `data`. The CRC of nothing is 0.
    pub fn extend(self, crc: u32, data: &[u8]) -> u32 {
        let mut digest = Digest::new_with_init_state(self.algorithm(), u64::from(!crc));
        digest.update(data);
        digest.finalize() as u32
    }

    /// Prepares to join CRCs whose second part is `length` bytes long.
    pub fn combiner(self, length: u64) -> Combiner {
        // The library derives this factor anew for each pair, which takes a thousand times as long
        // as using it. A block has 262,144 chunks of one length.
        let factor = crc_fast::checksum_combine(self.algorithm(), POLYNOMIAL_ONE.into(), 0, length) as u32;
        let polynomial = match self {
            Self::Crc32 => 0xedb8_8320,
            Self::Crc32c => 0x82f6_3b78,
        };
        Combiner { factor, polynomial }
    }

    fn algorithm(self) -> CrcAlgorithm {
        match self {
            Self::Crc32 => CrcAlgorithm::Crc32IsoHdlc,
            Self::Crc32c => CrcAlgorithm::Crc32Iscsi,
        }
    }
}

/// Both CRCs keep the lowest power in the highest bit.
const POLYNOMIAL_ONE: u32 = 1 << 31;

/// Gives the CRC of two runs of bytes from the CRC of each.
#[derive(Clone, Copy, Debug)]
pub struct Combiner {
    /// x to the power of the second run's bits, modulo the polynomial.
    factor: u32,
    polynomial: u32,
}

impl Combiner {
    pub fn combine(self, first: u32, second: u32) -> u32 {
        let (mut sum, mut term) = (second, self.factor);
        for power in 0..32 {
            sum ^= term * (first >> (31 - power) & 1);
            term = (term >> 1) ^ (self.polynomial * (term & 1));
        }
        sum
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChecksumError {
    #[error("a checksum chunk must have 1 to {CHUNK_BYTES_MAX} bytes, not {0}")]
    ChunkSize(u32),
    #[error("unknown checksum type {0}")]
    UnknownKind(i32),
    #[error("{found} bytes of checksums came with data that needs {expected}")]
    Count { found: usize, expected: usize },
    #[error("checksum mismatch in the chunk at offset {offset}")]
    Mismatch { offset: u64 },
}

/// How a stream is checksummed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    crc: Option<Crc>,
    chunk_bytes: u32,
}

impl Checksum {
    /// What every client uses unless told otherwise.
    pub const DEFAULT: Self = Self { crc: Some(Crc::Crc32c), chunk_bytes: 512 };
    pub const NULL: Self = Self { crc: None, ..Self::DEFAULT };

    /// No `crc` is Hadoop's type NULL.
    pub fn new(crc: Option<Crc>, chunk_bytes: u32) -> Result<Self, ChecksumError> {
        match chunk_bytes {
            1..=CHUNK_BYTES_MAX => Ok(Self { crc, chunk_bytes }),
            _ => Err(ChecksumError::ChunkSize(chunk_bytes)),
        }
    }

    pub fn crc(self) -> Option<Crc> {
        self.crc
    }

    pub fn chunk_bytes(self) -> usize {
        self.chunk_bytes as usize
    }

    /// Where the chunk that holds `offset` starts.
    pub fn chunk_start(self, offset: u64) -> u64 {
        offset - offset % u64::from(self.chunk_bytes)
    }

    /// The size of the checksums of `data_bytes` bytes.
    pub fn size_for(self, data_bytes: usize) -> usize {
        self.crc.map_or(0, |_| data_bytes.div_ceil(self.chunk_bytes()) * CRC_BYTES)
    }

    /// Appends the checksums of `data`, whose first byte starts a chunk.
    pub fn compute(self, data: &[u8], checksums: &mut Vec<u8>) {
        let Some(crc) = self.crc else { return };
        checksums.reserve(self.size_for(data.len()));
        for chunk in data.chunks(self.chunk_bytes()) {
            checksums.extend_from_slice(&crc.of(chunk).to_be_bytes());
        }
    }

    /// Checks `data`, whose first byte starts a chunk. `offset` serves only to say where a mismatch is.
    pub fn verify(self, data: &[u8], checksums: &[u8], offset: u64) -> Result<(), ChecksumError> {
        let (found, expected) = (checksums.len(), self.size_for(data.len()));
        if found != expected {
            return Err(ChecksumError::Count { found, expected });
        }
        let Some(crc) = self.crc else { return Ok(()) };
        match data.chunks(self.chunk_bytes()).zip(crcs(checksums)).position(|(chunk, sent)| crc.of(chunk) != sent) {
            Some(chunk) => Err(ChecksumError::Mismatch { offset: offset + (chunk * self.chunk_bytes()) as u64 }),
            None => Ok(()),
        }
    }
}

/// The CRCs in a run of checksums.
pub fn crcs(checksums: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    checksums.as_chunks().0.iter().copied().map(u32::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        (0..3000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
    }

    #[test]
    fn gives_the_published_check_values() {
        assert_eq!(Crc::Crc32.of(b"123456789"), 0xcbf4_3926);
        assert_eq!(Crc::Crc32c.of(b"123456789"), 0xe306_9283);
    }

    #[test]
    fn parts_extend_and_combine_to_the_whole() {
        let data = sample();
        for crc in [Crc::Crc32, Crc::Crc32c] {
            for cut in [0, 1, 511, 512, 2999, 3000] {
                let (first, second) = data.split_at(cut);
                assert_eq!(crc.extend(crc.of(first), second), crc.of(&data));
                assert_eq!(crc.combiner(second.len() as u64).combine(crc.of(first), crc.of(second)), crc.of(&data));
            }
        }
    }

    #[test]
    fn names_the_damaged_chunk() {
        let (mut data, mut checksums) = (sample(), Vec::new());
        Checksum::DEFAULT.compute(&data, &mut checksums);
        assert_eq!(Checksum::DEFAULT.verify(&data, &checksums, 512), Ok(()));
        data[2999] ^= 1;
        assert_eq!(Checksum::DEFAULT.verify(&data, &checksums, 512), Err(ChecksumError::Mismatch { offset: 3072 }));
        assert_eq!(Checksum::DEFAULT.verify(&data, &[], 0), Err(ChecksumError::Count { found: 0, expected: 24 }));
        assert_eq!(Checksum::NULL.verify(&data, &[], 0), Ok(()));
    }
}
