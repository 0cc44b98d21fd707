//! What a directory does when calls come one at a time. It shares no code with the namenode.

use std::collections::BTreeMap;

use crate::history::{Answer, Kind, NameCall};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tree {
    /// By relative path. The directory itself, once it is made, is "".
    entries: BTreeMap<String, Kind>,
}

fn parent(path: &str) -> Option<&str> {
    (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(parent, _)| parent))
}

fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(parent(path), |path| parent(path))
}

fn is_within(path: &str, top: &str) -> bool {
    path == top || ancestors(path).any(|ancestor| ancestor == top)
}

impl Tree {
    pub fn apply(&mut self, call: &NameCall) -> Answer {
        let answer = match call {
            NameCall::Mkdirs(path) if self.kind(path) == Some(Kind::Directory) => Some(Answer::Yes),
            NameCall::Mkdirs(path) => self.make(path, Kind::Directory),
            NameCall::Create(path) => self.make(path, Kind::File),
            NameCall::Delete(path) => (!self.remove(path).is_empty()).then_some(Answer::Yes),
            NameCall::Rename(from, to) => self.rename(from, to),
            NameCall::Stat(path) => self.kind(path).map(Answer::Kind),
            NameCall::List(path) => self.kind(path).map(|kind| self.list(path, kind)),
            NameCall::Count => self.kind("").map(|_| {
                let files = self.entries.values().filter(|&&kind| kind == Kind::File).count() as u64;
                Answer::Count { files, directories: self.entries.len() as u64 - files - 1 }
            }),
        };
        answer.unwrap_or(Answer::No)
    }

    fn kind(&self, path: &str) -> Option<Kind> {
        self.entries.get(path).copied()
    }

    fn make(&mut self, path: &str, kind: Kind) -> Option<Answer> {
        if self.kind(path).is_some() || ancestors(path).any(|ancestor| self.kind(ancestor) == Some(Kind::File)) {
            return None;
        }
        self.entries.extend(ancestors(path).map(|ancestor| (ancestor.into(), Kind::Directory)));
        self.entries.insert(path.into(), kind);
        Some(Answer::Yes)
    }

    fn remove(&mut self, top: &str) -> Vec<(String, Kind)> {
        self.entries.extract_if(.., |path, _| is_within(path, top)).collect()
    }

    fn rename(&mut self, from: &str, to: &str) -> Option<Answer> {
        self.kind(from)?;
        if self.kind(to).is_some() || is_within(to, from) || self.kind(parent(to)?)? != Kind::Directory {
            return None;
        }
        let moved = self.remove(from);
        self.entries.extend(moved.into_iter().map(|(path, kind)| (format!("{to}{}", &path[from.len()..]), kind)));
        Some(Answer::Yes)
    }

    /// A file lists as itself, without a name.
    fn list(&self, top: &str, kind: Kind) -> Answer {
        if kind == Kind::File {
            return Answer::Entries(vec![(String::new(), kind)]);
        }
        let children = self.entries.iter().filter(|(path, _)| parent(path) == Some(top));
        Answer::Entries(
            children.map(|(path, &kind)| (path[top.len()..].trim_start_matches('/').into(), kind)).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::NameCall::*;
    use super::*;

    #[test]
    fn a_directory_moves_with_its_contents_and_only_to_a_free_place() {
        let rename = |from: &str, to: &str| Rename(from.into(), to.into());
        let mut tree = Tree::default();
        for (call, answer) in [
            (Count, Answer::No),
            (Create("a/x".into()), Answer::Yes),
            (Create("ab".into()), Answer::Yes),
            (Mkdirs("a/x".into()), Answer::No),
            (Mkdirs("ab/x".into()), Answer::No),
            (rename("a", "a/y"), Answer::No),
            (rename("a", "ab"), Answer::No),
            (rename("a", "ab/x"), Answer::No),
            (rename("a", "c/x"), Answer::No),
            (rename("a", "b"), Answer::Yes),
            (Stat("a/x".into()), Answer::No),
            (List("b".into()), Answer::Entries(vec![("x".into(), Kind::File)])),
            (Count, Answer::Count { files: 2, directories: 1 }),
            (Delete("b".into()), Answer::Yes),
            (Delete("b/x".into()), Answer::No),
            (List(String::new()), Answer::Entries(vec![("ab".into(), Kind::File)])),
        ] {
            assert_eq!(tree.apply(&call), answer, "{call:?}");
        }
    }
}
