//! Whether a run did enough to show anything. A cluster that refuses every call breaks no other invariant.

use super::{Invariant, Violation};
use crate::history::{Answer, History, Interface, Workload};

/// For each workload through each interface. Without faults the slowest makes about four a second.
const CHANGES_MIN: u64 = 3;
const SECONDS_PER_CHANGE_MAX: u64 = 5;

pub fn check(history: &History) -> Vec<Violation> {
    let seconds = history.events.iter().map(|event| event.start.as_secs()).max().unwrap_or(0);
    let wanted = CHANGES_MIN.max(seconds / SECONDS_PER_CHANGE_MAX);
    let mut violations = Vec::new();
    for workload in Workload::ALL {
        for interface in [Interface::Sdk, Interface::Hadoop] {
            let theirs = history.events.iter().filter(|e| (e.workload, e.route.interface) == (workload, interface));
            let changes = theirs.filter(|e| !e.call.is_read() && e.answer() == Some(&Answer::Yes)).count() as u64;
            if changes < wanted {
                let evidence =
                    format!("{} made {changes} changes through {interface:?}, of {wanted} needed", workload.name());
                violations.push(Invariant::Conclusive.violated(evidence));
            }
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::{UNKNOWN, done, event};
    use crate::history::{Call, Event, FileCall, Outcome, Route};

    /// Four changes of each kind, at `second`. Those of the appends through Hadoop end in `outcome`.
    fn violations(second: u64, outcome: &Outcome) -> usize {
        let mut history = History::default();
        for (workload, interface) in
            Workload::ALL.into_iter().flat_map(|w| [(w, Interface::Sdk), (w, Interface::Hadoop)])
        {
            let is_odd_one = (workload, interface) == (Workload::Appends, Interface::Hadoop);
            let outcome = if is_odd_one { outcome.clone() } else { done(Answer::Yes) };
            let change = event(second * 1000..second * 1000, Call::File(FileCall::Delete), outcome);
            history.events.extend(vec![Event { workload, route: Route { interface, pinned: None }, ..change }; 4]);
        }
        check(&history).len()
    }

    #[test]
    fn every_workload_must_get_changes_done_through_both_interfaces() {
        assert_eq!(violations(10, &done(Answer::Yes)), 0);
        assert_eq!(violations(10, &UNKNOWN), 1);
        assert_eq!(violations(10, &done(Answer::No)), 1);
        assert_eq!(violations(60, &done(Answer::Yes)), 8);
        assert_eq!(check(&History::default()).len(), 8);
    }
}
