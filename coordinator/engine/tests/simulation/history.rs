//! Made-up histories. A commit's hash is its node's number.

use fastrand::Rng;
use polysect_engine::{BisectId, Capability, CommitId, Dated, Event, Hello, Input, Ledger, Load, Range, Spec};
use polysect_search::{Graph, Node, Role};

const HASH_BYTES: usize = 8;

/// `parents[i]` lists the parents of commit `i`, and the last commit is the tip. The number `parents.len()` is the
/// older end, and higher numbers are older commits outside the range. Also returns the commit of each node.
pub fn graph(parents: &[Vec<u32>]) -> (Graph, Vec<u32>) {
    let commits = parents.len();
    let highest = parents.iter().flatten().max().map_or(0, |&parent| parent as usize);
    let roles = [vec![Role::End], vec![Role::Parent; highest.saturating_sub(commits)]].concat();
    Graph::new(commits, roles, commits as u32 - 1, |commit| &parents[commit as usize])
}

pub fn line(commits: u32) -> Graph {
    let parents: Vec<Vec<u32>> = (0..commits)
        .map(|commit| vec![commit.checked_sub(1).unwrap_or(commits)])
        .collect();
    graph(&parents).0
}

/// A trunk with branches of up to ten commits, which fork from up to twenty commits back.
pub fn branching(commits: u32, rng: &mut Rng) -> Graph {
    let mut parents: Vec<Vec<u32>> = Vec::new();
    let mut trunk = vec![commits];
    while let left @ 1.. = commits - parents.len() as u32 {
        let mut own = vec![trunk[trunk.len() - 1]];
        if left > 1 && rng.bool() {
            let mut tip = trunk[rng.usize(trunk.len().saturating_sub(20)..trunk.len())];
            for _ in 0..rng.u32(1..left.min(11)) {
                parents.push(vec![tip]);
                tip = parents.len() as u32 - 1;
            }
            own.push(tip);
        }
        trunk.push(parents.len() as u32);
        parents.push(own);
    }
    graph(&parents).0
}

pub fn commit(node: Node) -> CommitId {
    hex::encode(u64::from(node).to_le_bytes()).into()
}

pub fn node(commit: &CommitId) -> Node {
    let bytes = hex::decode(commit.as_str()).unwrap();
    u64::from_le_bytes(bytes.try_into().unwrap()) as Node
}

/// A bisect of the whole graph.
pub fn spec(graph: &Graph) -> Spec {
    let mut spec = Spec {
        good: graph.ends().map(|(end, _)| commit(end)).collect(),
        bad: commit(graph.tip()),
        confidence: 0.99,
        no_repair: true,
        ..Spec::default()
    };
    spec.steps.test = "test".into();
    spec
}

pub fn first_event(spec: Spec) -> Dated {
    Dated {
        at: 0,
        event: Event::Spec(spec.into()),
    }
}

pub fn load(id: &BisectId, graph: &Graph, events: Vec<Dated>) -> Input {
    let ledger = Ledger::of(events);
    let nodes = graph.descendants(&[]).len() as u64;
    let range = Range::new(
        &ledger.spec,
        graph.clone(),
        (0..nodes).flat_map(u64::to_le_bytes).collect(),
        HASH_BYTES,
    );
    let load = Load {
        id: id.clone(),
        ledger,
        range,
        builds: Vec::new(),
        consults: true,
        steps_are_lost: false,
        earlier: None,
    };
    Input::Load(load.into())
}

pub fn hello(name: &str, slots: usize) -> Hello {
    Hello {
        name: name.into(),
        slots,
        capabilities: Capability::ALL.to_vec(),
        ..Hello::default()
    }
}
