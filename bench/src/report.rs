//! The Markdown table.

use std::time::Duration;

use anyhow::Result;

use crate::row::{Floor, Row};
use crate::sample::{Figure, Sample};

const HEADINGS: [&str; 9] = [
    "Workload",
    "Trimaran",
    "HDFS",
    "Ratio",
    "Floor",
    "Trimaran p50 / p99",
    "HDFS p50 / p99",
    "Trimaran CPU",
    "HDFS CPU",
];

/// Each system has an outcome for each row, unless it was not run.
pub fn table(rows: &[Row], trimaran: Option<&[Result<Sample>]>, hdfs: Option<&[Result<Sample>]>) -> String {
    let mut table = format!("| {} |\n|---|{}\n", HEADINGS.join(" | "), "--:|".repeat(HEADINGS.len() - 1));
    for (index, row) in rows.iter().enumerate() {
        let outcomes = [trimaran, hdfs].map(|outcomes| outcomes.map(|outcomes| &outcomes[index]));
        table += &format!("| {} |\n", cells(row, outcomes).join(" | "));
    }
    table
}

fn cells(row: &Row, outcomes: [Option<&Result<Sample>>; 2]) -> Vec<String> {
    let samples = outcomes.map(|outcome| outcome?.as_ref().ok());
    let [ours, theirs] = samples.map(|sample| sample.map(|sample| sample.value(row.figure)));
    let ratio = ours.zip(theirs).map(|(ours, theirs)| match row.figure {
        Figure::OpsPerSecond | Figure::MibPerSecond => ours / theirs,
        Figure::MedianWait | Figure::LongestWait => theirs / ours,
    });
    let mut cells = vec![row.name.clone()];
    cells.extend(outcomes.map(|outcome| match outcome {
        Some(Ok(sample)) => value(row.figure, sample),
        Some(Err(_)) => "**failed**".into(),
        None => String::new(),
    }));
    cells.push(ratio.map(|ratio| format!("{}x", number(ratio))).unwrap_or_default());
    cells.push(row.floor.map(|floor| verdict(floor, ours, ratio)).unwrap_or_default());
    cells.extend(samples.map(|sample| sample.and_then(percentiles).unwrap_or_default()));
    cells.extend(samples.map(|sample| sample.and_then(|sample| cpu(row.figure, sample)).unwrap_or_default()));
    cells
}

pub fn value(figure: Figure, sample: &Sample) -> String {
    let value = sample.value(figure);
    match figure {
        Figure::OpsPerSecond => format!("{}/s", number(value)),
        Figure::MibPerSecond => format!("{} MiB/s", number(value)),
        Figure::MedianWait | Figure::LongestWait => time(value),
    }
}

fn verdict(floor: Floor, ours: Option<f64>, ratio: Option<f64>) -> String {
    let (text, met) = match floor {
        Floor::Ratio(least) => (format!("{least}x"), ratio.map(|ratio| ratio >= least)),
        Floor::Under(most) => (format!("under {most:?}"), ours.map(|wait| wait < most.as_secs_f64())),
    };
    text + met.map_or("", |met| if met { ", met" } else { ", **missed**" })
}

fn percentiles(sample: &Sample) -> Option<String> {
    let [p50, p99] = [sample.p50?, sample.p99?].map(|wait: Duration| time(wait.as_secs_f64()));
    Some(format!("{p50} / {p99}"))
}

fn cpu(figure: Figure, sample: &Sample) -> Option<String> {
    let per_unit = sample.cpu?.as_secs_f64() / sample.units as f64;
    match figure {
        Figure::OpsPerSecond | Figure::MedianWait => Some(format!("{}/op", time(per_unit))),
        Figure::MibPerSecond => Some(format!("{}/GiB", time(per_unit * 1024.0))),
        // The servers were busy with something other than the calls that were timed.
        Figure::LongestWait => None,
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", number(seconds * 1e6)),
        ..1.0 => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} s", number(seconds)),
    }
}

/// Three significant digits, or the whole part with its thousands marked.
fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => grouped(value.round() as u64),
    }
}

fn grouped(whole: u64) -> String {
    if whole < 1000 { whole.to_string() } else { format!("{},{:03}", grouped(whole / 1000), whole % 1000) }
}

#[cfg(test)]
mod tests {
    use anyhow::{anyhow, bail};

    use super::*;

    fn sample(units: u64, wait_millis: u64) -> Result<Sample> {
        let (second, wait) = (Duration::from_secs(1), Some(Duration::from_millis(wait_millis)));
        Ok(Sample { units, elapsed: second, cpu: Some(second), p50: wait, p99: wait, longest: wait })
    }

    #[test]
    fn a_ratio_above_one_always_favours_trimaran() {
        let row = |name| Row::new(name, async |_| bail!("not run"));
        let rows = [
            row("rate").floor(Floor::Ratio(2.5)),
            row("wait").figure(Figure::MedianWait).floor(Floor::Under(Duration::from_millis(10))),
            row("broken").floor(Floor::Ratio(1.0)),
        ];
        let ours = [sample(20_000, 1), sample(1, 2), Err(anyhow!("refused"))];
        let theirs = [sample(10_000, 1), sample(1, 200), sample(1, 1)];
        let table = table(&rows, Some(&ours), Some(&theirs));
        assert!(table.contains("| rate | 20,000/s | 10,000/s | 2.00x | 2.5x, **missed** |"), "{table}");
        assert!(table.contains("| wait | 2.00 ms | 200 ms | 100x | under 10ms, met |"), "{table}");
        assert!(table.contains("| broken | **failed** | 1.00/s |  | 1x |"), "{table}");
    }
}
