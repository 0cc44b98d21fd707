//! Writing histories by hand.

use std::ops::Range;
use std::time::Duration;

use crate::history::{Answer, Call, Event, Interface, Outcome, Route, Workload};

pub const FAILED: Outcome = Outcome::Failed(String::new());
pub const UNKNOWN: Outcome = Outcome::Unknown(String::new());

pub fn done(answer: Answer) -> Outcome {
    Outcome::Done(answer)
}

pub fn event(millis: Range<u64>, call: Call, outcome: Outcome) -> Event {
    let [start, end] = [millis.start, millis.end].map(Duration::from_millis);
    let route = Route { interface: Interface::Sdk, pinned: None };
    Event { workload: Workload::Names, route, subject: "/subject".into(), call, start, end, outcome }
}
