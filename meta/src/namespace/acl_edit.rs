//! POSIX access control lists as values: what each kind of edit makes of one.

use std::collections::BTreeMap;
use std::ops::Range;

use trimaran_proto::api::acl_entry::Tag;
use trimaran_proto::api::{AclChange, AclEntry};
use trimaran_proto::{FsError, Mode, refusal};

use super::limits::PRINCIPAL_BYTES_MAX;

/// In each of the two scopes.
const ENTRIES_MAX: usize = 32;

type Subject = (Tag, Option<String>);
const OWNER: Subject = (Tag::User, None);
const GROUP: Subject = (Tag::Group, None);
const MASK: Subject = (Tag::Mask, None);
const OTHER: Subject = (Tag::Other, None);

/// The entries of one scope, in the order in which HDFS lists them.
#[derive(Clone, Default)]
struct Scope(BTreeMap<Subject, u32>);

/// A whole ACL, with the entries that an inode keeps in its mode.
#[derive(Clone)]
pub struct Acl {
    access: Scope,
    default: Scope,
}

fn invalid(why: &str) -> FsError {
    refusal!(InvalidAcl, "Invalid ACL: {why}.")
}

fn subject(entry: &AclEntry) -> Subject {
    (entry.tag(), entry.name.clone().filter(|name| !name.is_empty()))
}

impl Scope {
    fn of(entries: &[AclEntry], is_default: bool) -> Self {
        let entries = entries.iter().filter(|entry| entry.is_default == is_default);
        Self(entries.map(|entry| (subject(entry), entry.access & 7)).collect())
    }

    fn get(&self, subject: &Subject) -> u32 {
        self.0.get(subject).copied().unwrap_or(0)
    }

    /// The entry that the mode's group bits stand for.
    fn group_class(&self) -> Subject {
        if self.0.contains_key(&MASK) { MASK } else { GROUP }
    }

    fn entries(&self, is_default: bool) -> impl Iterator<Item = AclEntry> {
        self.0.iter().map(move |((tag, name), &access)| AclEntry {
            tag: *tag as i32,
            is_default,
            access,
            name: name.clone(),
        })
    }

    /// Applies the part of an edit that is for this scope. `fallback` supplies missing base entries.
    fn edit(&mut self, change: AclChange, spec: &Self, fallback: Option<&Self>) -> Result<(), FsError> {
        let touched = match change {
            AclChange::RemoveEntries => spec.0.keys().any(|subject| self.0.contains_key(subject)),
            _ => !spec.0.is_empty(),
        };
        if !touched {
            return Ok(());
        }
        let names_mask =
            spec.0.contains_key(&MASK) && (change != AclChange::RemoveEntries || self.0.contains_key(&MASK));
        match change {
            AclChange::RemoveEntries => self.0.retain(|subject, _| !spec.0.contains_key(subject)),
            AclChange::Replace => self.0.clone_from(&spec.0),
            _ => self.0.extend(spec.0.clone()),
        }
        // A mask with nothing to mask goes.
        if self.0.keys().all(|subject| *subject == MASK) && fallback.is_some() {
            self.0.clear();
            return Ok(());
        }
        for base in [OWNER, GROUP, OTHER] {
            match fallback {
                _ if self.0.contains_key(&base) => {}
                Some(fallback) => drop(self.0.insert(base.clone(), fallback.get(&base))),
                None => return Err(invalid("the user, group and other entries are required")),
            }
        }
        let (has_mask, needs_mask) = (self.0.contains_key(&MASK), self.0.keys().any(|(_, name)| name.is_some()));
        if names_mask && needs_mask && !has_mask {
            return Err(invalid("mask is required and cannot be deleted"));
        }
        if !names_mask && (has_mask || needs_mask) {
            let masked = self.0.iter().filter(|((tag, name), _)| *tag == Tag::Group || name.is_some());
            self.0.insert(MASK, masked.fold(0, |union, (_, access)| union | access));
        }
        if self.0.keys().any(|(tag, name)| name.is_some() && matches!(tag, Tag::Mask | Tag::Other)) {
            return Err(invalid("this entry type must not have a name"));
        }
        check_size(self.0.len(), fallback.is_some())
    }
}

/// The first position within `target` that a binary search of `0..length` probes.
fn bisect(length: usize, target: &Range<usize>) -> usize {
    let mut left = 0..length;
    loop {
        match (left.start + left.end - 1) / 2 {
            middle if middle < target.start => left.start = middle + 1,
            middle if middle >= target.end => left.end = middle,
            middle => return middle,
        }
    }
}

fn check_size(entries: usize, is_default: bool) -> Result<(), FsError> {
    let scope = if is_default { "default" } else { "access" };
    if entries <= ENTRIES_MAX {
        return Ok(());
    }
    Err(invalid(&format!("ACL has {entries} {scope} entries, which exceeds maximum of {ENTRIES_MAX}")))
}

impl Acl {
    /// From the form in which an inode keeps it.
    pub fn unpack(mode: Mode, entries: &[AclEntry]) -> Self {
        let mut access = Scope::of(entries, false);
        let group_class = if access.0.is_empty() { GROUP } else { MASK };
        access.0.extend([(OWNER, mode.owner()), (group_class, mode.group()), (OTHER, mode.other())]);
        Self { access, default: Scope::of(entries, true) }
    }

    /// To that form. The sticky bit comes from `before`.
    pub fn pack(mut self, before: Mode) -> (Mode, Vec<AclEntry>) {
        let classes = [OWNER, self.access.group_class(), OTHER];
        let bits = classes.iter().fold(0, |bits, class| bits << 3 | self.access.0.remove(class).unwrap_or(0));
        (Mode(before.0 & Mode::STICKY | bits), self.access.entries(false).chain(self.default.entries(true)).collect())
    }

    pub fn has_default(&self) -> bool {
        !self.default.0.is_empty()
    }

    pub fn edit(mut self, change: AclChange, spec: &[AclEntry]) -> Result<Self, FsError> {
        if change == AclChange::RemoveAll || (change == AclChange::Replace && spec.is_empty()) {
            self.access.0.retain(|subject, _| [OWNER, GROUP, OTHER].contains(subject));
            return Ok(Self { default: Scope::default(), ..self });
        }
        if change == AclChange::RemoveDefault {
            return Ok(Self { default: Scope::default(), ..self });
        }
        let defaults = spec.iter().filter(|entry| entry.is_default).count();
        check_size(spec.len() - defaults, false)?;
        check_size(defaults, true)?;
        if spec.iter().any(|entry| entry.name().len() > PRINCIPAL_BYTES_MAX) {
            return Err(invalid(&format!("a name is limited to {PRINCIPAL_BYTES_MAX} bytes")));
        }
        let spec = self.without_repeats(change, spec)?;
        let (access, default) = (Scope::of(&spec, false), Scope::of(&spec, true));
        self.access.edit(change, &access, None)?;
        self.default.edit(change, &default, Some(&self.access))?;
        Ok(self)
    }

    /// Tools that join lists of entries send repeats, so these are settled as HDFS settles them. A repeat
    /// of an entry that the ACL has is found by bisection, the last mask wins, and any other is an error.
    fn without_repeats(&self, change: AclChange, spec: &[AclEntry]) -> Result<Vec<AclEntry>, FsError> {
        let key = |entry: &AclEntry| (entry.is_default, subject(entry));
        let mut sorted = spec.to_vec();
        sorted.sort_by_key(key);
        let mut start = 0;
        let settle = |repeats: &[AclEntry]| {
            let (range, (is_default, subject)) = (start..start + repeats.len(), key(&repeats[0]));
            start = range.end;
            let known = if is_default { &self.default } else { &self.access }.0.contains_key(&subject);
            match change {
                AclChange::Modify if known => Ok(sorted[bisect(sorted.len(), &range)].clone()),
                _ if repeats.len() == 1 || subject == MASK || change == AclChange::RemoveEntries => {
                    Ok(sorted[range.end - 1].clone())
                }
                _ => Err(invalid("multiple entries with same scope, type and name")),
            }
        };
        sorted.chunk_by(|a, b| key(a) == key(b)).map(settle).collect()
    }

    /// The ACL of a new child that asked for `mode`, under a directory whose ACL this is.
    pub fn bequeath(&self, mode: Mode, to_directory: bool) -> Self {
        let mut access = self.default.clone();
        for (class, asked) in [(OWNER, mode.owner()), (access.group_class(), mode.group()), (OTHER, mode.other())] {
            access.0.entry(class).and_modify(|granted| *granted &= asked);
        }
        Self { access, default: if to_directory { self.default.clone() } else { Scope::default() } }
    }
}
