//! A simulated world for the search: a history, a test, some slots and a clock.

use fastrand::Rng;
use polysect_search::{Assessment, Evidence, Graph, Node, Question, Role, Run, Search, Seen, Side, State, WorkerId};

/// `parents[i]` lists the parents of commit `i`, the last of which is the tip. `parents.len()` is the older
/// end, and higher numbers are older commits outside the range.
pub fn graph(parents: &[Vec<u32>]) -> (Graph, Vec<u32>) {
    let commits = parents.len();
    let outside = parents
        .iter()
        .flatten()
        .map(|&parent| parent as usize)
        .max()
        .unwrap_or(0)
        .saturating_sub(commits);
    let roles = [vec![Role::End], vec![Role::Parent; outside]].concat();
    Graph::new(commits, roles, commits as u32 - 1, |commit| &parents[commit as usize])
}

pub fn line(commits: u32) -> Graph {
    graph(
        &(0..commits)
            .map(|commit| vec![commit.checked_sub(1).unwrap_or(commits)])
            .collect::<Vec<_>>(),
    )
    .0
}

/// A test with these failure rates, on a history with this culprit.
pub fn planted(graph: &Graph, culprit: Node, bad: f64, good: f64) -> impl FnMut(&Probe, &mut Rng) -> Seen + use<> {
    let guilty = graph.descendants(&[culprit]);
    move |probe, rng| side(rng.f64() < if guilty[probe.node as usize] { bad } else { good })
}

/// A number that moves by the share `step` at the culprit, with even noise of the standard deviation `noise`.
pub fn measured(graph: &Graph, culprit: Node, step: f64, noise: f64) -> impl FnMut(&Probe, &mut Rng) -> Seen + use<> {
    let guilty = graph.descendants(&[culprit]);
    move |probe, rng| {
        Seen::Number(1.0 + step * f64::from(guilty[probe.node as usize]) + noise * 12f64.sqrt() * (rng.f64() - 0.5))
    }
}

pub fn side(new: bool) -> Seen {
    Seen::Side(if new { Side::New } else { Side::Old })
}

pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

pub struct Probe {
    pub node: Node,
    pub worker: WorkerId,
    pub clean: bool,
    pub grafted: bool,
    ends: f64,
    slot: usize,
}

#[derive(Clone)]
pub struct World {
    /// The worker of each slot.
    pub slots: Vec<u32>,
    /// The σ of log-normal test times with a mean of one.
    pub spread: f64,
    /// Whether builds leave files behind.
    pub incremental: bool,
    pub seed: u64,
}

pub struct End {
    pub last: Assessment,
    pub runs: usize,
    pub time: f64,
}

impl End {
    pub fn culprit(&self) -> Option<Node> {
        if let State::Found { culprit, .. } = self.last.state {
            Some(culprit)
        } else {
            None
        }
    }
}

impl World {
    pub fn of(slots: usize, seed: u64) -> Self {
        Self {
            slots: vec![0; slots],
            spread: 0.0,
            incremental: false,
            seed,
        }
    }

    pub fn bisect(&self, search: &Search, mut test: impl FnMut(&Probe, &mut Rng) -> Seen) -> End {
        let mut rng = Rng::with_seed(self.seed);
        let mut workers: Vec<WorkerId> = self.slots.iter().map(|&worker| WorkerId(worker)).collect();
        workers.dedup();
        let mut evidence = Evidence {
            workers,
            ..Evidence::default()
        };
        let (mut running, mut time, mut runs) = (Vec::<Probe>::new(), 0.0, 0);
        // For each slot: the commit that it holds, and the leftovers under it.
        let mut held: Vec<Option<(Node, u64)>> = vec![None; self.slots.len()];
        loop {
            let now = search.assess(&evidence);
            if let State::Graft { nodes, onto, .. } = now.state {
                evidence.runs.retain(|run| !nodes.contains(run.node));
                running.retain(|probe| !nodes.contains(probe.node));
                evidence.grafts.push((nodes, onto));
                continue;
            }
            if now.state != State::Open || runs > 5000 {
                return End { last: now, runs, time };
            }
            let mut pointless = search
                .pointless(&now, &running.iter().map(|probe| (probe.node, 1.0)).collect::<Vec<_>>())
                .into_iter();
            running.retain(|_| !pointless.next().unwrap());
            for (slot, &worker) in self.slots.iter().enumerate() {
                let worker = WorkerId(worker);
                if running.iter().any(|probe| probe.slot == slot) {
                    continue;
                }
                let may = |on: &[WorkerId], worker| {
                    on.contains(&worker) || on.is_empty() && !now.findings.doubted.contains(&worker)
                };
                let want = now.wants.iter().find(|want| {
                    let serving = |probe: &&Probe| {
                        probe.node == want.node && probe.clean >= want.clean && may(&want.on, probe.worker)
                    };
                    may(&want.on, worker) && running.iter().filter(serving).count() < want.times
                });
                let nodes: Vec<Node> = running.iter().map(|probe| probe.node).collect();
                let question = Question {
                    free: self.slots.len() - running.len(),
                    ..Question::beside(&nodes)
                };
                let chosen = || Some((search.choose(&now, &question).filter(|_| may(&[], worker))?.node, false));
                let Some((node, clean)) = want.map(|want| (want.node, want.clean)).or_else(chosen) else {
                    continue;
                };
                let leftovers = match held[slot] {
                    Some((last, leftovers))
                        if self.incremental && last == node && !(clean || now.findings.clean_only) =>
                    {
                        leftovers
                    }
                    Some(_) if self.incremental && !(clean || now.findings.clean_only) => rng.u64(1..),
                    _ => 0,
                };
                held[slot] = Some((node, leftovers));
                let ends = time + (self.spread * normal(&mut rng) - self.spread * self.spread / 2.0).exp();
                let grafted = evidence.grafts.iter().any(|(nodes, _)| nodes.contains(node));
                running.push(Probe {
                    node,
                    worker,
                    clean: leftovers == 0,
                    grafted,
                    ends,
                    slot,
                });
            }
            time = running
                .iter()
                .map(|probe| probe.ends)
                .reduce(f64::min)
                .expect("an open search has something to run");
            for probe in running.extract_if(.., |probe| probe.ends <= time) {
                let leftovers = held[probe.slot].map_or(0, |(_, leftovers)| leftovers);
                evidence.runs.push(Run {
                    node: probe.node,
                    seen: test(&probe, &mut rng),
                    worker: probe.worker,
                    leftovers,
                });
                runs += 1;
            }
        }
    }
}
