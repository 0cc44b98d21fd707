//! Whether one directory's calls can be put in an order that the model and their times both allow.
//!
//! The search is `todc-utils`' (Wing, Gong and Lowe's algorithm). A call whose outcome is unknown never
//! returns, so it can take effect at any later point, or after the end, which stands for never.

use std::cell::Cell;
use std::marker::PhantomData;
use std::time::Duration;

use todc_utils::{Action, Specification, WGLChecker};

use super::model::Tree;
use super::{Invariant, Violation};
use crate::history::{Call, Event, NameCall, Outcome};

/// Some seconds' worth. A sound history takes thousands.
const STEPS_MAX: u64 = 2_000_000;
/// How many calls are shown, up to the one that the search could not pass.
const CALLS_SHOWN: usize = 12;

pub fn check(events: &[&Event]) -> Option<Violation> {
    check_within(events, STEPS_MAX)
}

fn check_within(events: &[&Event], steps: u64) -> Option<Violation> {
    let calls = events.iter().filter_map(|&event| match (&event.call, &event.outcome) {
        (Call::Name(call), Outcome::Done(_) | Outcome::Unknown(_)) => Some((event, call)),
        _ => None,
    });
    let calls: Vec<_> = calls.collect();
    let subject = &calls.first()?.0.subject;
    let search = Search { steps_left: Cell::new(steps), reached: Cell::default() };
    if WGLChecker::<Directory>::is_linearizable(timeline(&calls, &search)) {
        return None;
    }
    if search.steps_left.get() == 0 {
        return Some(Invariant::Conclusive.violated(format!("{subject} was not decided in {steps} steps")));
    }
    let tried = &calls[..calls.partition_point(|(event, _)| event.start <= search.reached.get())];
    let shown: Vec<_> = tried.iter().rev().take(CALLS_SHOWN).rev().map(|(event, _)| event.to_string()).collect();
    let evidence = format!("no order of the calls on {subject} gets past these:\n    {}", shown.join("\n    "));
    Some(Invariant::Linearizable.violated(evidence))
}

/// Each call is a process of its own. Calls whose times touch count as concurrent.
fn timeline<'a>(calls: &[(&'a Event, &'a NameCall)], search: &'a Search) -> todc_utils::History<Step<'a>> {
    let end = Duration::MAX - Duration::from_secs(1);
    let spans = calls.iter().map(|&(event, call)| {
        let returned = if event.answer().is_some() { event.end } else { Duration::MAX };
        (event.start, returned, Step::Call { event, call, search })
    });
    let mut actions = Vec::new();
    for (process, (start, returned, step)) in spans.chain([(end, end, Step::End)]).enumerate() {
        actions.push(((start, false), (process, Action::Call(step))));
        actions.push(((returned, true), (process, Action::Response(step))));
    }
    actions.sort_by_key(|(when, _)| *when);
    todc_utils::History::from_actions(actions.into_iter().map(|(_, action)| action).collect())
}

#[derive(Debug)]
struct Search {
    /// With none left every step is refused, which ends the search.
    steps_left: Cell<u64>,
    /// The latest start of a call that was tried.
    reached: Cell<Duration>,
}

#[derive(Clone, Copy, Debug)]
enum Step<'a> {
    Call { event: &'a Event, call: &'a NameCall, search: &'a Search },
    End,
}

struct Directory<'a>(PhantomData<Step<'a>>);

impl<'a> Specification for Directory<'a> {
    /// `None` after the end.
    type State = Option<Tree>;
    type Operation = Step<'a>;

    fn init() -> Self::State {
        Some(Tree::default())
    }

    fn apply(step: &Step<'a>, state: &Self::State) -> (bool, Self::State) {
        let (Step::Call { event, call, search }, Some(before)) = (step, state) else { return (true, None) };
        let Some(steps_left) = search.steps_left.get().checked_sub(1) else { return (false, None) };
        search.steps_left.set(steps_left);
        search.reached.set(search.reached.get().max(event.start));
        let mut after = before.clone();
        let answer = after.apply(call);
        // An unknown call that would change nothing here may as well never happen, which spares a branch.
        let fits = event.answer().map_or_else(|| after != *before, |heard| *heard == answer);
        (fits, Some(after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::{FAILED, UNKNOWN, done, event};
    use crate::history::Answer::{self, No, Yes};
    use crate::history::Kind;

    const FOUND: Answer = Answer::Kind(Kind::File);

    fn create(millis: std::ops::Range<u64>, outcome: Outcome) -> Event {
        event(millis, Call::Name(NameCall::Create("a".into())), outcome)
    }

    fn stat(at: u64, answer: Answer) -> Event {
        event(at..at + 1, Call::Name(NameCall::Stat("a".into())), done(answer))
    }

    fn rename(millis: std::ops::Range<u64>, to: &str, answer: Answer) -> Event {
        event(millis, Call::Name(NameCall::Rename("a".into(), to.into())), done(answer))
    }

    fn judge(events: &[Event]) -> Option<Invariant> {
        check(&events.iter().collect::<Vec<_>>()).map(|violation| violation.invariant)
    }

    #[test]
    fn a_read_may_miss_only_a_change_that_has_not_returned() {
        assert_eq!(judge(&[create(0..10, done(Yes)), stat(2, No), stat(4, FOUND)]), None);
        assert_eq!(judge(&[create(0..10, done(Yes)), stat(11, No)]), Some(Invariant::Linearizable));
        assert_eq!(judge(&[create(0..10, done(Yes)), stat(2, FOUND), stat(4, No)]), Some(Invariant::Linearizable));
    }

    #[test]
    fn one_of_two_renames_wins() {
        let race =
            |first, second| judge(&[create(0..1, done(Yes)), rename(2..9, "b", first), rename(3..8, "c", second)]);
        assert_eq!([race(Yes, No), race(No, Yes)], [None; 2]);
        assert_eq!([race(Yes, Yes), race(No, No)], [Some(Invariant::Linearizable); 2]);
    }

    #[test]
    fn an_unknown_call_happens_once_at_any_later_time_or_never() {
        assert_eq!(judge(&[create(0..1, UNKNOWN), stat(5, No)]), None);
        assert_eq!(judge(&[create(0..1, UNKNOWN), stat(5, No), stat(7, FOUND)]), None);
        let twice = [create(0..1, UNKNOWN), rename(2..3, "b", Yes), stat(5, FOUND)];
        assert_eq!(judge(&twice), Some(Invariant::Linearizable));
        assert_eq!(judge(&[stat(0, FOUND), create(2..3, UNKNOWN)]), Some(Invariant::Linearizable));
    }

    #[test]
    fn a_failed_call_never_happens() {
        assert_eq!(judge(&[create(0..1, FAILED), stat(5, FOUND)]), Some(Invariant::Linearizable));
    }

    #[test]
    fn a_search_that_runs_out_is_no_pass() {
        let verdict = check_within(&[&create(0..1, done(Yes)), &stat(2, FOUND)], 1);
        assert_eq!(verdict.map(|violation| violation.invariant), Some(Invariant::Conclusive));
    }
}
