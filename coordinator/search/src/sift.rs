//! Errors that repeat. More runs only make them look surer, so rules keep such runs from the belief.

use std::collections::BTreeMap;

use crate::evidence::Tally;
use crate::{Evidence, Findings, Judge, Node, Observation, Request, Role, Search, Seen, Side, Spans};

/// A result that came this many times with no exception is taken to be steady.
const REPEATS: usize = 4;
/// The most build errors that are tried again from clean, in case every commit words its own.
const ERRORS_CHECKED: usize = 8;

/// The runs that count, and what is needed to decide on the others.
pub(crate) struct Sifted {
    pub runs: Vec<Observation>,
    /// The commits that the marks leave possible.
    pub possible: Spans,
    /// Commits whose results count for the commit itself, and say nothing of the culprit.
    pub odd: Vec<Node>,
    pub wants: Vec<Request>,
    pub findings: Findings,
}

impl Search {
    pub(crate) fn sift(&self, evidence: &Evidence) -> Sifted {
        let mut sifted = Sifted {
            runs: evidence
                .runs
                .iter()
                .filter(|run| !evidence.marks.contains_key(&run.node))
                .copied()
                .collect(),
            possible: self.graph.ancestors(self.graph.tip()),
            odd: Vec::new(),
            wants: Vec::new(),
            findings: Findings::default(),
        };
        self.obey_marks(&evidence.marks, &mut sifted);
        if self.settings.judge == Judge::Trusted {
            let latest: BTreeMap<Node, usize> =
                sifted.runs.iter().enumerate().map(|(at, run)| (run.node, at)).collect();
            sifted.runs = sifted
                .runs
                .iter()
                .enumerate()
                .filter(|(at, run)| latest[&run.node] == *at)
                .map(|(_, run)| *run)
                .collect();
        } else {
            self.doubt_workers(evidence, &mut sifted);
            doubt_builds(&mut sifted);
        }
        self.doubt_failures(&mut sifted);
        sifted
    }

    fn obey_marks(&self, marks: &BTreeMap<Node, Side>, sifted: &mut Sifted) {
        let marked = |side| marks.iter().filter(move |mark| *mark.1 == side).map(|mark| *mark.0);
        let (old, new): (Vec<Node>, Vec<Node>) = (marked(Side::Old).collect(), marked(Side::New).collect());
        (sifted.possible, sifted.findings.overruled) = self.narrow(&sifted.possible, &old, &new);
        let possible = &sifted.possible;
        if marks.is_empty() || possible.is_empty() {
            return;
        }
        // A run that shows the new side below a mark stays: it may tell of a branch with another past.
        sifted.runs.retain(|run| {
            run.side() != Some(Side::Old)
                || run.node >= self.graph.tip()
                || !possible.without(&self.graph.ancestors(run.node)).is_empty()
        });
    }

    /// Plain bisection: the commits left by these results, and the `new` commits that cannot be squared with the
    /// rest. A breakage that a later commit is free of did not last, so old results prevail.
    pub(crate) fn narrow(&self, possible: &Spans, old: &[Node], new: &[Node]) -> (Spans, Vec<Node>) {
        let cleared = old
            .iter()
            .filter(|&&node| node != self.graph.tip())
            .map(|&node| self.graph.ancestors(node));
        let cleared = Spans::from_runs(cleared.flat_map(|spans| spans.0).collect());
        let mut left = possible.without(&cleared);
        // Between failures with no common cause, follow the one that shares most of the past that behaved.
        let mut new: Vec<(Node, Spans)> = new.iter().map(|&node| (node, self.graph.ancestors(node))).collect();
        new.retain(|(node, _)| *node <= self.graph.tip());
        new.sort_by_cached_key(|(node, contains)| {
            std::cmp::Reverse((self.graph.is_anchored(*node), contains.intersection(&cleared).len()))
        });
        let mut odd = Vec::new();
        for (node, contains) in new {
            match left.intersection(&contains) {
                both if both.is_empty() => odd.push(node),
                both => left = both,
            }
        }
        (left, odd)
    }

    /// A worker that has only ever shown one side, against another's word, must show that it can show the other.
    fn doubt_workers(&self, evidence: &Evidence, sifted: &mut Sifted) {
        let workers = Tally::by(&sifted.runs, |run| run.worker);
        if workers.len() < 2 {
            return;
        }
        let runs = sifted.runs.clone();
        for (&worker, side) in workers
            .iter()
            .filter_map(|(worker, tally)| Some((worker, tally.only()?)))
        {
            let own = || runs.iter().filter(|run| run.worker == worker && run.side().is_some());
            let contains =
                |later: Node, earlier: Node| later == earlier || self.graph.ancestors(later).contains(earlier);
            let against = |other: &&Observation| {
                other.side() == Some(side.other())
                    && own().any(|own| match side {
                        Side::Old => contains(own.node, other.node),
                        Side::New => contains(other.node, own.node),
                    })
            };
            let Some(other) = runs.iter().find(against) else {
                continue;
            };
            let end = match side {
                Side::Old => Some(self.graph.tip()),
                Side::New => self.graph.ends().find(|end| end.1 == Role::End).map(|end| end.0),
            };
            let usable =
                |end: &Node| !evidence.marks.contains_key(end) && Tally::at(&runs, *end).count(side.other()) > 0;
            let node = end.filter(usable).unwrap_or(other.node);
            let theirs = Tally::of(runs.iter().filter(|run| {
                run.node == node && workers.get(&run.worker).and_then(|tally| tally.only()) != Some(side)
            }));
            let miss = (theirs.count(side) as f64 + 1.0) / (theirs.total() as f64 + 2.0);
            let needed = ((0.01f64.ln() / miss.ln()).ceil() as usize).clamp(REPEATS, self.settings.patience);
            let tries = runs
                .iter()
                .filter(|run| run.worker == worker && run.node == node)
                .count();
            sifted.runs.retain(|run| run.worker != worker || run.side().is_none());
            sifted.findings.doubted.push(worker);
            if tries >= needed {
                sifted.findings.one_sided.push((worker, side));
            } else if evidence.workers.contains(&worker) {
                sifted.wants.push(Request {
                    node,
                    clean: tries > 0,
                    on: vec![worker],
                    times: needed - tries,
                });
            }
        }
    }

    /// A commit that always shows the new side though a descendant never does has another cause, since mended.
    fn doubt_failures(&self, sifted: &mut Sifted) {
        let tip = self.graph.tip();
        let tallies = Tally::by(sifted.runs.iter().filter(|run| run.node <= tip), |run| run.node);
        let showing = |side| -> Vec<Node> {
            tallies
                .iter()
                .filter(|(_, tally)| tally.only() == Some(side))
                .map(|(node, _)| *node)
                .collect()
        };
        let old = showing(Side::Old);
        if old.contains(&tip) {
            return;
        }
        let (_, odd) = self.narrow(&sifted.possible, &old, &showing(Side::New));
        let mixed = Tally::by(&sifted.runs, |run| run.node)
            .values()
            .any(|tally| tally.is_mixed());
        let needed = match self.settings.judge {
            Judge::Trusted => 1,
            _ if mixed => 3 * REPEATS,
            _ => REPEATS,
        };
        // Each odd commit is at odds with the descendant that was seen to behave most often, if it has one.
        let mut disputes = BTreeMap::<Option<Node>, Vec<Node>>::new();
        let witnesses: Vec<(Node, Spans)> = match odd.is_empty() {
            true => Vec::new(),
            false => old.iter().map(|&node| (node, self.graph.ancestors(node))).collect(),
        };
        for node in odd {
            let witness = witnesses
                .iter()
                .filter(|(_, contains)| contains.contains(node))
                .map(|(witness, _)| *witness);
            disputes
                .entry(witness.max_by_key(|witness| tallies[witness].old))
                .or_default()
                .push(node);
        }
        for (witness, odd) in disputes {
            let failures: usize = odd.iter().map(|node| tallies[node].new).sum();
            let passes = witness.map_or(needed, |witness| tallies[&witness].old);
            if failures.min(passes) >= needed {
                sifted.odd.extend(odd);
            } else if !mixed {
                sifted
                    .wants
                    .push(Request::once(witness.filter(|_| passes <= failures).unwrap_or(odd[0])));
            }
        }
        sifted.findings.other_cause.clone_from(&sifted.odd);
    }
}

/// If clean and incremental builds of one commit disagree, and flakiness is not why, only clean ones count.
fn doubt_builds(sifted: &mut Sifted) {
    let runs = &sifted.runs;
    let flaky = Tally::by(runs, |run| (run.node, run.worker, run.leftovers))
        .values()
        .any(|tally| tally.is_mixed());
    let mut wants = Vec::new();
    let mut stale = false;
    for (node, tally) in Tally::by(runs, |run| run.node)
        .into_iter()
        .filter(|(_, tally)| tally.is_mixed())
    {
        let clean = Tally::of(runs.iter().filter(|run| run.node == node && run.is_clean()));
        if clean == tally {
            continue;
        }
        if flaky {
            stale |= rates_differ(clean, tally);
        } else if clean.total() >= REPEATS {
            stale = true;
        } else if wants.is_empty() {
            // Repeats on a build at hand are cheap, and may show a flaky test before a clean build is paid for.
            wants.push(Request {
                clean: clean.total() > 0 || tally.total() > REPEATS,
                ..Request::once(node)
            });
        }
    }

    let mut errors = Vec::new();
    for run in runs {
        let Seen::Skip { error } = run.seen else { continue };
        let mut clean = runs
            .iter()
            .filter(|other| other.node == run.node && other.is_clean())
            .peekable();
        let checked = clean.peek().is_some();
        stale |= checked && !run.is_clean() && clean.all(|other| !matches!(other.seen, Seen::Skip { .. }));
        if !errors.contains(&error) {
            errors.push(error);
            let confirmed = runs.iter().any(|other| other.is_clean() && other.seen == run.seen);
            if !checked && !confirmed && errors.len() <= ERRORS_CHECKED {
                wants.push(Request {
                    clean: true,
                    ..Request::once(run.node)
                });
            }
        }
    }

    (sifted.findings.stale_builds, sifted.findings.clean_only) = (stale, stale);
    if stale {
        sifted.runs.retain(Observation::is_clean);
    } else {
        sifted.wants.extend(wants);
    }
}

/// A test of two proportions, strict enough to be made again after every run.
fn rates_differ(clean: Tally, all: Tally) -> bool {
    let (n, m) = (clean.total() as f64, (all.total() - clean.total()) as f64);
    let pooled = all.new as f64 / (n + m);
    let difference = clean.new as f64 / n - (all.new - clean.new) as f64 / m;
    n.min(m) >= 3.0 && difference.abs() > 3.5 * (pooled * (1.0 - pooled) * (1.0 / n + 1.0 / m)).sqrt()
}
