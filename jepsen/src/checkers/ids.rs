//! Whether any id was issued twice.

use std::collections::HashMap;

use super::{Invariant, Violation};
use crate::history::Issue;

/// `issued` are the ids that callers were handed, and `held` those of the files that are left, which were never renamed.
pub fn check(issued: &[Issue], held: &[Issue]) -> Vec<Violation> {
    let twice = |first: &str, Issue { id, path }: &Issue| {
        Invariant::UniqueIds.violated(format!("{id:?} went to {first}, and also to {path}"))
    };
    let (mut receivers, mut holders, mut violations) = (HashMap::new(), HashMap::new(), Vec::new());
    for issue in issued {
        violations.extend(receivers.insert(issue.id, &issue.path).map(|first| twice(first, issue)));
    }
    for issue in held {
        let other_receiver = receivers.get(&issue.id).copied().filter(|&receiver| *receiver != issue.path);
        violations.extend(holders.insert(issue.id, &issue.path).or(other_receiver).map(|first| twice(first, issue)));
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Id::{self, Block, Inode, Stamp};

    fn violations(issued: &[(Id, &str)], held: &[(Id, &str)]) -> usize {
        let issues =
            |ids: &[(Id, &str)]| ids.iter().map(|&(id, path)| Issue { id, path: path.into() }).collect::<Vec<_>>();
        check(&issues(issued), &issues(held)).len()
    }

    #[test]
    fn an_id_is_handed_out_once_and_stays_with_its_file() {
        assert_eq!(violations(&[(Inode(1), "/a"), (Block(1), "/b")], &[(Inode(1), "/a"), (Stamp(1), "/c")]), 0);
        assert_eq!(violations(&[(Stamp(1), "/a"), (Stamp(1), "/a")], &[]), 1);
        assert_eq!(violations(&[(Block(1), "/a")], &[(Block(1), "/b")]), 1);
        assert_eq!(violations(&[], &[(Inode(1), "/a"), (Inode(1), "/b")]), 1);
    }
}
