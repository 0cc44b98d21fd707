//! Permission bits.

use std::fmt;

/// The nine permission bits and the sticky bit. Encodes as Hadoop's permission message does.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Mode(#[prost(uint32, required, tag = "1")] pub u32);

impl Mode {
    pub const STICKY: u32 = 0o1000;

    /// Drops the bits that mean nothing to HDFS, such as set-user-id.
    pub fn significant(self) -> Self {
        Self(self.0 & 0o1777)
    }

    pub fn is_sticky(self) -> bool {
        self.0 & Self::STICKY != 0
    }

    pub fn owner(self) -> u32 {
        self.0 >> 6 & 7
    }

    pub fn group(self) -> u32 {
        self.0 >> 3 & 7
    }

    pub fn other(self) -> u32 {
        self.0 & 7
    }
}

/// As `ls` shows it: `rwxr-xr-t`.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut letters = *b"rwxrwxrwx";
        for (position, letter) in letters.iter_mut().enumerate() {
            if self.0 & (0o400 >> position) == 0 {
                *letter = b'-';
            }
        }
        if self.is_sticky() {
            letters[8] = if letters[8] == b'x' { b't' } else { b'T' };
        }
        f.pad(&String::from_utf8_lossy(&letters))
    }
}
