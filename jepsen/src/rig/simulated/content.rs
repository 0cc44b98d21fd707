//! The bytes of a file: those that readers see, and those that a power cut would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

const PAGE_BYTES: u64 = 4096;
/// The most that a disk writes atomically.
const SECTOR_BYTES: u64 = 512;

/// Invariant: a missing page, and the part of a page beyond the length, is zeros.
#[derive(Clone, Default)]
struct Image {
    length: u64,
    pages: BTreeMap<u64, Arc<[u8; PAGE_BYTES as usize]>>,
}

impl Image {
    fn read(&self, offset: u64, bytes: u64) -> Vec<u8> {
        let end = self.length.min(offset + bytes).max(offset);
        let mut read = vec![0; (end - offset) as usize];
        for (number, page) in self.pages.range(offset / PAGE_BYTES..end.div_ceil(PAGE_BYTES)) {
            let base = number * PAGE_BYTES;
            let (from, to) = (base.max(offset), end.min(base + PAGE_BYTES));
            read[(from - offset) as usize..(to - offset) as usize]
                .copy_from_slice(&page[(from - base) as usize..(to - base) as usize]);
        }
        read
    }

    fn write(&mut self, mut offset: u64, mut data: &[u8]) {
        while !data.is_empty() {
            let within = (offset % PAGE_BYTES) as usize;
            let (part, rest) = data.split_at(data.len().min(PAGE_BYTES as usize - within));
            let page = self.pages.entry(offset / PAGE_BYTES).or_insert_with(|| Arc::new([0; _]));
            Arc::make_mut(page)[within..within + part.len()].copy_from_slice(part);
            (offset, data) = (offset + part.len() as u64, rest);
            self.length = self.length.max(offset);
        }
    }

    fn resize(&mut self, length: u64) {
        if length < self.length {
            self.pages.split_off(&length.div_ceil(PAGE_BYTES));
            if let Some(page) = self.pages.get_mut(&(length / PAGE_BYTES)) {
                Arc::make_mut(page)[(length % PAGE_BYTES) as usize..].fill(0);
            }
        }
        self.length = length;
    }

    fn take_page(&mut self, number: u64, from: &Self) {
        match from.pages.get(&number) {
            Some(page) => self.pages.insert(number, page.clone()),
            None => self.pages.remove(&number),
        };
    }
}

#[derive(Default)]
pub struct Content {
    current: Image,
    durable: Image,
    /// The pages that were written since the last sync.
    dirty: BTreeSet<u64>,
    /// The least length since the last sync.
    shortest: u64,
}

impl Content {
    pub fn length(&self) -> u64 {
        self.current.length
    }

    pub fn read(&self, offset: u64, bytes: u64) -> Vec<u8> {
        self.current.read(offset, bytes)
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        self.current.write(offset, data);
        self.dirty.extend(offset / PAGE_BYTES..(offset + data.len() as u64).div_ceil(PAGE_BYTES));
    }

    pub fn resize(&mut self, length: u64) {
        self.current.resize(length);
        self.shortest = self.shortest.min(length);
    }

    pub fn sync(&mut self) {
        self.durable.resize(self.shortest);
        for page in std::mem::take(&mut self.dirty) {
            self.durable.take_page(page, &self.current);
        }
        (self.durable.length, self.shortest) = (self.length(), self.length());
    }

    /// As Linux does when write-back fails: the pages are never written, and the next sync succeeds.
    pub fn fail_sync(&mut self) {
        self.durable.resize(self.shortest);
        for page in std::mem::take(&mut self.dirty) {
            self.current.take_page(page, &self.durable);
        }
    }

    /// Keeps each unsynced sector by these `odds`, and any length from the synced one to the latest.
    pub fn lose_power(&mut self, rng: &mut Rng, odds: f64) {
        if rng.f64() < odds {
            self.durable.resize(self.shortest);
        }
        let (least, most) = (self.durable.length, self.durable.length.max(self.length()));
        let length = if odds == 0.0 { least } else { [least, most, rng.u64(least..=most)][rng.usize(..3)] };
        for page in std::mem::take(&mut self.dirty) {
            for sector in (page * PAGE_BYTES..(page + 1) * PAGE_BYTES).step_by(SECTOR_BYTES as usize) {
                if rng.f64() < odds {
                    self.durable.write(sector, &self.current.read(sector, SECTOR_BYTES));
                }
            }
        }
        self.durable.resize(length);
        (self.current, self.shortest) = (self.durable.clone(), length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(content: &Content) -> Vec<u8> {
        content.read(0, content.length())
    }

    #[test]
    fn a_synced_file_is_what_a_vector_would_be() {
        let mut rng = Rng::with_seed(1);
        let (mut content, mut expected) = (Content::default(), Vec::new());
        for step in 0..2000 {
            let (offset, data) = (rng.usize(..20_000), vec![rng.u8(1..); rng.usize(1..9000)]);
            if rng.u8(..4) == 0 {
                content.resize(offset as u64);
                expected.resize(offset, 0);
            } else {
                content.write(offset as u64, &data);
                expected.resize(expected.len().max(offset + data.len()), 0);
                expected[offset..offset + data.len()].copy_from_slice(&data);
            }
            if rng.u8(..4) == 0 {
                content.sync();
                content.lose_power(&mut rng, 0.5);
            }
            assert!(all(&content) == expected, "step {step}");
        }
    }

    #[test]
    fn a_cut_tears_an_append_and_spares_the_synced_bytes() {
        let torn = (0..20).filter(|&seed| {
            let mut content = Content::default();
            content.write(0, &[1; 700]);
            content.sync();
            content.write(700, &[2; 8000]);
            content.lose_power(&mut Rng::with_seed(seed), 0.5);
            let left = all(&content);
            assert_eq!(left[..700], [1; 700]);
            left.windows(2).any(|pair| pair == [0, 2])
        });
        assert!(torn.count() > 0);
    }

    #[test]
    fn a_second_sync_does_not_save_what_the_first_lost() {
        let mut content = Content::default();
        content.write(0, b"lost");
        content.fail_sync();
        content.sync();
        assert_eq!(all(&content), [0; 4]);
    }
}
