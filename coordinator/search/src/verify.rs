//! What the commits around an answer must have shown before it is given.

use crate::evidence::Tally;
use crate::sift::Sifted;
use crate::testable::Testable;
use crate::{Assessment, Evidence, Judge, Node, Rates, Request, Role, Search, Side, Spans, State, Trouble, WorkerId};

/// The log odds at which a commit's own runs settle its side: 20 to 1.
const SETTLED: f64 = 3.0;

pub(crate) enum Verdict {
    /// `verified` if no commit at the boundary was left untested.
    Stands {
        verified: bool,
    },
    Needs(Vec<Request>),
    Instead(State),
}

enum Shown {
    Yes,
    Untestable,
    Opposite,
    NotYet(Request),
}

pub(crate) struct Boundary<'a> {
    pub search: &'a Search,
    pub evidence: &'a Evidence,
    pub sifted: &'a Sifted,
    pub testable: &'a Testable,
    pub rates: Rates,
    pub flaky: bool,
}

impl Search {
    /// The side that some runs of one build show, once there are enough of them.
    pub fn settle(&self, now: &Assessment, sides: &[Side]) -> Option<Side> {
        let new = sides.iter().filter(|side| **side == Side::New).count();
        let bad = now.rates.log_odds_bad(
            Tally {
                old: sides.len() - new,
                new,
            },
            self.settings.failing,
        );
        match self.settings.judge {
            Judge::Trusted => sides.last().copied(),
            _ if bad.abs() < SETTLED && sides.len() < 2 * self.settings.patience => None,
            _ if bad > 0.0 => Some(self.settings.failing),
            _ => Some(self.settings.failing.other()),
        }
    }
}

impl Boundary<'_> {
    /// Checks one culprit, or a group of commits that no test can tell apart.
    pub fn check(&self, group: &Spans) -> Verdict {
        let graph = &self.search.graph;
        let parents = group
            .iter()
            .flat_map(|node| graph.parents(node))
            .filter(|&&parent| !group.contains(parent));
        let parents: Spans = parents.copied().collect();
        let mut sides: Vec<(Node, Side)> = group.iter().map(|node| (node, Side::New)).collect();
        sides.extend(parents.iter().map(|node| (node, Side::Old)));
        let first = group.iter().next().expect("a group has a member");
        if group.len() > 1 {
            let tested = Tally::by(&self.sifted.runs, |run| run.node);
            sides.retain(|(node, _)| tested.contains_key(node) || graph.role(*node).is_some());
            sides.truncate(16);
        }

        let (mut wants, mut verified) = (Vec::new(), true);
        let mut stranger = (parents.is_empty()).then_some(first);
        for (node, side) in sides {
            match self.shown(node, side) {
                Shown::Yes => {}
                Shown::NotYet(want) => wants.push(want),
                Shown::Untestable if group.len() == 1 && graph.role(node) == Some(Role::Parent) => {
                    verified = false;
                    stranger = stranger.or(Some(node).filter(|_| self.graft_of(first).is_none()));
                }
                Shown::Untestable => verified = false,
                Shown::Opposite if side == Side::New => return Verdict::Instead(State::Stuck(Trouble::Undecided)),
                Shown::Opposite if matches!(graph.role(node), Some(Role::End | Role::MergeBase)) => {
                    return Verdict::Instead(State::Stuck(Trouble::Misbehaves(node)));
                }
                Shown::Opposite => stranger = Some(node),
            }
        }
        if let Some(origin) = stranger.or(self.graft_of(first).map(|_| first))
            && let Some(verdict) = self.check_branch(origin, first)
        {
            return verdict;
        }
        if wants.is_empty() {
            Verdict::Stands { verified }
        } else {
            Verdict::Needs(wants)
        }
    }

    fn graft_of(&self, node: Node) -> Option<Node> {
        self.evidence
            .grafts
            .iter()
            .find(|(nodes, _)| nodes.contains(node))
            .map(|(_, onto)| *onto)
    }

    /// `suspect` lies on a branch that may never have behaved: it starts at `origin`, a root or a parent that
    /// misbehaves. The merge that brings the branch in is judged first. If that is guilty, the branch is tested
    /// again, each commit merged with one that behaves.
    fn check_branch(&self, origin: Node, suspect: Node) -> Option<Verdict> {
        let graph = &self.search.graph;
        let behaves = |node: &Node| {
            self.evidence.marks.get(node) == Some(&Side::Old)
                || Tally::at(&self.sifted.runs, *node).only() == Some(Side::Old)
        };
        let seen = self
            .sifted
            .runs
            .iter()
            .map(|run| run.node)
            .chain(self.evidence.marks.keys().copied());
        let mut known: Vec<Node> = seen.filter(behaves).collect();
        known.sort_by_key(|&node| (graph.role(node).is_none(), node));
        known.dedup();
        known.retain(|&node| match graph.role(node) {
            _ if origin != suspect && graph.role(origin).is_none() => graph.ancestors(node).contains(origin),
            Some(role) => role != Role::Parent,
            None => graph.is_anchored(node),
        });
        let in_branch = graph.descendants(&[suspect]);
        let entry = self.graft_of(suspect).into_iter().chain(known).find_map(|onto| {
            let in_trunk = graph.descendants(&[onto]);
            let merge = (0..=graph.tip()).find(|&node| in_branch[node as usize] && in_trunk[node as usize])?;
            Some((onto, in_trunk, merge))
        });
        let Some((onto, in_trunk, merge)) = entry else {
            return Some(Verdict::Instead(State::Stuck(Trouble::Misbehaves(origin))));
        };

        let trunk = graph.parents(merge).iter().filter(|&&parent| in_trunk[parent as usize]);
        let mut wants = Vec::new();
        for (node, side) in trunk.map(|&parent| (parent, Side::Old)).chain([(merge, Side::New)]) {
            match self.shown(node, side) {
                Shown::NotYet(want) => wants.push(want),
                // The belief turns away from the branch once this has been seen often enough.
                Shown::Opposite
                    if self.search.settings.judge != Judge::Trusted && !self.evidence.marks.contains_key(&node) =>
                {
                    wants.push(Request::once(node));
                }
                _ => {}
            }
        }
        if !wants.is_empty() {
            return Some(Verdict::Needs(wants));
        }
        if self.graft_of(suspect).is_some() && self.graft_of(origin).is_some() {
            return (origin != suspect).then_some(Verdict::Instead(State::Stuck(Trouble::Misbehaves(origin))));
        }
        let from_origin = graph.descendants(&[origin]);
        let nodes = (0..from_origin.len())
            .filter(|&node| from_origin[node] && !in_trunk[node] && self.graft_of(node as Node).is_none());
        let nodes: Spans = nodes.map(|node| node as Node).collect();
        Some(Verdict::Instead(if nodes.is_empty() {
            State::Stuck(Trouble::Misbehaves(origin))
        } else {
            State::Graft { nodes, onto, merge }
        }))
    }

    /// Whether a commit's own runs show `side`: from a clean build, and on a worker that has shown both sides.
    fn shown(&self, node: Node, side: Side) -> Shown {
        if let Some(&marked) = self.evidence.marks.get(&node) {
            return if marked == side { Shown::Yes } else { Shown::Opposite };
        }
        let settings = &self.search.settings;
        let runs = &self.sifted.runs;
        let tally = Tally::at(runs, node);
        if self.testable.closed.contains(node) {
            return if tally.only() == Some(side) {
                Shown::Yes
            } else {
                Shown::Untestable
            };
        }
        if settings.judge == Judge::Trusted {
            return match tally.only() {
                None => Shown::NotYet(Request::once(node)),
                Some(seen) if seen == side => Shown::Yes,
                Some(_) => Shown::Opposite,
            };
        }

        let bad = self.rates.log_odds_bad(tally, settings.failing);
        let odds = if side == settings.failing { bad } else { -bad };
        let clean = || runs.iter().filter(|run| run.node == node && run.is_clean());
        if odds <= -2.0 * SETTLED && clean().next().is_some() {
            return Shown::Opposite;
        }
        // The belief says nothing of commits outside the range, so their own runs must settle it.
        let needed = if self.search.graph.role(node).is_some() {
            SETTLED
        } else {
            -SETTLED
        };
        let workers = Tally::by(runs, |run| run.worker);
        let mut able: Vec<WorkerId> = workers
            .iter()
            .filter(|(_, tally)| tally.count(side.other()) > 0)
            .map(|(worker, _)| *worker)
            .collect();
        let anyone = able.is_empty();
        // With a flaky test, one clean run would not show up a stale build, so the clean ones must suffice by themselves.
        let alone = self.rates.log_odds_bad(Tally::of(clean()), settings.failing)
            * if side == settings.failing { 1.0 } else { -1.0 };
        let unaided = !self.flaky
            || alone >= SETTLED
            || runs.iter().all(|run| run.is_clean())
            || clean().count() >= 2 * settings.patience;
        if unaided
            && odds >= needed
            && clean().any(|run| run.side() == Some(side) && (anyone || able.contains(&run.worker)))
        {
            return Shown::Yes;
        }
        able.retain(|worker| self.evidence.workers.contains(worker));
        let other_side = runs.iter().rev().find(|run| run.side() == Some(side.other()));
        match other_side {
            // Every worker that showed the other side has left, so one of those at hand must show it.
            Some(run) if able.is_empty() && !self.testable.closed.contains(run.node) => {
                Shown::NotYet(Request::once(run.node))
            }
            _ => Shown::NotYet(Request {
                node,
                clean: true,
                on: able,
                times: 1,
            }),
        }
    }
}
