//! Choosing a write pipeline.

use trimaran_proto::api::Datanode;
use trimaran_proto::{DatanodeId, Name};

use crate::edits::Target;

pub struct Candidate {
    pub datanode: Datanode,
    pub target: Target,
    pub remaining: u64,
}

#[derive(Default)]
pub struct Wishes<'a> {
    pub count: usize,
    pub block_size: u64,
    /// The writer's address, unless it asks not to write locally.
    pub writer: Option<&'a str>,
    pub excluded: &'a [DatanodeId],
    pub favored: &'a [Name],
}

fn is_named(datanode: &Datanode, name: &str) -> bool {
    let (host, port) = name.rsplit_once(':').map_or((name, None), |(host, port)| (host, port.parse().ok()));
    [&*datanode.ip, &*datanode.host].contains(&host) && port.is_none_or(|port: u32| port == datanode.transfer_port)
}

/// Favoured nodes, and then as HDFS does: the writer's node, one on another rack, and one on that rack
/// again. The caller shuffles `spare`. Too few give a short pipeline.
pub fn place(mut spare: Vec<Candidate>, wishes: &Wishes<'_>) -> Vec<Target> {
    spare.retain(|node| node.remaining >= wishes.block_size && !wishes.excluded.contains(&node.datanode.id));
    let mut chosen: Vec<Candidate> = Vec::new();
    for name in wishes.favored.iter().take(wishes.count) {
        let favored = spare.iter().position(|node| is_named(&node.datanode, name));
        chosen.extend(favored.map(|position| spare.swap_remove(position)));
    }
    while chosen.len() < wishes.count && !spare.is_empty() {
        let preferred = spare.iter().position(|Candidate { datanode, .. }| match chosen.as_slice() {
            [] => Some(datanode.ip.as_str()) == wishes.writer,
            [first] => datanode.rack != first.datanode.rack,
            [first, second] => (datanode.rack == second.datanode.rack) != (first.datanode.rack == second.datanode.rack),
            _ => true,
        });
        // A copy on the wrong rack still beats no copy.
        chosen.push(spare.swap_remove(preferred.unwrap_or(0)));
    }
    chosen.into_iter().map(|node| node.target).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node n is at 10.0.0.n, on rack n / 2; node 0 is full.
    fn placed(wishes: Wishes<'_>) -> Vec<u64> {
        let node = |n: u64| Candidate {
            datanode: Datanode {
                id: DatanodeId(n),
                ip: format!("10.0.0.{n}").into(),
                rack: format!("/{}", n / 2).into(),
                transfer_port: 9866,
                ..Datanode::default()
            },
            target: Target { datanode: DatanodeId(n), ..Target::default() },
            remaining: n,
        };
        place((0..6).map(node).collect(), &Wishes { block_size: 1, ..wishes }).iter().map(|to| to.datanode.0).collect()
    }

    #[test]
    fn starts_at_the_writer_and_spans_two_racks() {
        let wishes = Wishes { count: 3, writer: Some("10.0.0.4"), excluded: &[DatanodeId(1)], ..Wishes::default() };
        let mut pipeline = placed(wishes);
        pipeline[1..].sort_unstable();
        assert_eq!(pipeline, [4, 2, 3]);
    }

    #[test]
    fn honours_favourites_and_gives_what_there_is() {
        let favored = ["10.0.0.5:9866".into(), "10.0.0.0".into(), "10.0.0.3:1".into(), "10.0.0.2".into()];
        let pipeline = placed(Wishes { count: 10, favored: &favored, ..Wishes::default() });
        assert_eq!((&pipeline[..2], pipeline.len()), (&[5, 2][..], 5));
    }
}
