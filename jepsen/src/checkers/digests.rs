//! Whether the namenodes hold one state.

use trimaran_proto::api::StateDigest;

use super::{Invariant, Violation};

/// `digests` are of one round, and so must agree in their applied index too.
pub fn check(digests: &[StateDigest]) -> Option<Violation> {
    let differ = digests.windows(2).any(|pair| pair[0] != pair[1]);
    differ.then(|| Invariant::SameState.violated(format!("the namenodes' digests are {digests:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namenode_that_differs_is_found() {
        let usual = StateDigest { number: 1, applied_index: 9, records: 5, digest: 7 };
        assert!(check(&[usual; 3]).is_none());
        assert!(check(&[usual, usual, StateDigest { digest: 8, ..usual }]).is_some());
        assert!(check(&[StateDigest { applied_index: 10, ..usual }, usual, usual]).is_some());
    }
}
