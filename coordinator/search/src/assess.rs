//! From the evidence to where the search stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::belief::{Belief, Prior, Site};
use crate::evidence::Tally;
use crate::noise::{Model, models};
use crate::testable::Testable;
use crate::verify::{Boundary, Verdict};
use crate::{Evidence, Graph, Judge, Node, Rates, Request, Role, Shift, Side, Spans, WorkerId};

#[derive(Clone, Debug)]
pub struct Settings {
    pub judge: Judge,
    /// The side on which the test fails: the old one when looking for a fix.
    pub failing: Side,
    pub confidence: f64,
    /// How many passes it takes to believe that a commit never fails.
    pub patience: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            judge: Judge::Test,
            failing: Side::New,
            confidence: 0.99,
            patience: 40,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Open,
    Found {
        culprit: Node,
        confidence: f64,
        verified: bool,
    },
    /// Untestable commits hide the boundary.
    Ambiguous {
        candidates: Spans,
        confidence: f64,
    },
    /// `nodes` are a branch with another past, which `merge` brings in. Their runs must give way to runs of
    /// each one merged with `onto`.
    Graft {
        nodes: Spans,
        onto: Node,
        merge: Node,
    },
    Stuck(Trouble),
}

/// Why a person is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// An end, a merge base or the oldest commit does not behave as it must.
    Misbehaves(Node),
    /// An end cannot be tested.
    Untestable(Node),
    /// The ends fail equally often, or give the same number.
    EndsAlike,
    /// No worker at hand can show both sides.
    WorkersDisagree,
    /// The evidence is at odds with itself, and no run would help.
    Undecided,
}

/// What was learned on the way.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Set once a commit has both passed and failed.
    pub flaky: Option<Rates>,
    /// Incremental builds do not count, so every build from now on must be clean.
    pub clean_only: bool,
    /// That is because one behaved unlike a clean build.
    pub stale_builds: bool,
    /// Workers whose runs do not count for now. They get only the runs that [`Request`]s name them for.
    pub doubted: Vec<WorkerId>,
    /// Those of them that are given up, with the only side they show.
    pub one_sided: Vec<(WorkerId, Side)>,
    /// Commits that show the new side for some other cause than the one that lasts.
    pub other_cause: Vec<Node>,
    /// Marks that other marks contradict.
    pub overruled: Vec<Node>,
    /// The step of the number at the culprit.
    pub step: Option<Shift>,
    /// For each worker that has measured both ends: the number between the sides, and whether higher is newer.
    pub(crate) cuts: BTreeMap<WorkerId, (f64, bool)>,
}

impl Findings {
    /// The side that a worker's number stands for.
    pub fn read(&self, worker: WorkerId, number: f64) -> Option<Side> {
        self.cuts
            .get(&worker)
            .map(|&(cut, rising)| if (number > cut) == rising { Side::New } else { Side::Old })
    }
}

pub struct Assessment {
    pub state: State,
    /// To be run before anything that [`Search::choose`] names.
    pub wants: Vec<Request>,
    pub findings: Findings,
    /// The candidates, once untestable commits seem to hide the answer among them: the time to look for a repair.
    pub hidden: Option<Spans>,
    /// How often the test seems to fail.
    pub rates: Rates,
    pub(crate) prior: Arc<Prior>,
    pub(crate) belief: Belief,
    pub(crate) sites: Vec<Site>,
    /// The commit of each site.
    pub(crate) tested: Vec<Node>,
    pub(crate) possible: Spans,
    /// The commits left if the test is steady.
    pub(crate) steady: Spans,
    pub(crate) without_culprit: Option<bool>,
    pub(crate) marked: Spans,
    pub(crate) testable: Testable,
    /// A testable commit that divides the likeliest class.
    pub(crate) splitter: Option<Node>,
}

pub struct Search {
    pub(crate) graph: Graph,
    pub(crate) settings: Settings,
    pub(crate) models: Vec<Model>,
    wary_models: Vec<Model>,
    prior: Arc<Prior>,
    /// With no older end: a prior that falls with age, so that halving it steps back in growing strides.
    recent: Option<Arc<Prior>>,
    pub(crate) metric: bool,
    /// The share of the prior that no advice has shaped.
    plain: f64,
}

impl Search {
    /// With `metric`, runs give numbers.
    pub fn new(graph: Graph, settings: Settings, metric: bool) -> Self {
        let commits = graph.commits();
        let recent = graph.ends().next().is_none().then(|| {
            Arc::new(Prior::new(
                (0..commits).map(|node| ((commits - node) as f64 + 24.0).powf(-1.7)),
            ))
        });
        let prior = Arc::new(Prior::new(std::iter::repeat_n(1.0, commits)));
        let mut wary_models = models(settings.judge, settings.failing);
        wary_models[0].prior /= 20.0;
        Self {
            wary_models,
            models: models(settings.judge, settings.failing),
            graph,
            settings,
            prior,
            recent,
            metric,
            plain: 1.0,
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn set_patience(&mut self, patience: usize) {
        self.settings.patience = patience;
    }

    /// Says where to look first. `advice` has a weight for each commit in the range, and sums to one. It gets the
    /// `share` of the prior, and the rest stays even.
    pub fn advise(&mut self, advice: &[f64], share: f64) {
        let even = (1.0 - share) / advice.len() as f64;
        // The floor keeps every commit above the rounding of the prior's sums.
        self.prior = Arc::new(Prior::new(
            advice.iter().map(|weight| (even + share * weight).max(1e-14)),
        ));
        self.plain = 1.0 - share;
    }

    pub fn assess(&self, evidence: &Evidence) -> Assessment {
        let assess = |evidence| {
            if self.metric {
                self.assess_numbers(evidence)
            } else {
                self.assess_sides(evidence)
            }
        };
        let now = assess(evidence);
        let clean = Evidence {
            runs: evidence.runs.iter().filter(|run| run.is_clean()).copied().collect(),
            ..evidence.clone()
        };
        // Ends that are alike may be a stale build, so that verdict is left to clean ones.
        if now.state != State::Stuck(Trouble::EndsAlike) || clean.runs.len() == evidence.runs.len() {
            return now;
        }
        let mut now = assess(&clean);
        now.findings.clean_only = true;
        now.findings.stale_builds |= matches!(now.state, State::Found { .. } | State::Ambiguous { .. });
        now
    }

    /// What passed for a stale build may have been flakiness, so after one a steady test is much less likely.
    pub(crate) fn models_for(&self, findings: &Findings) -> &[Model] {
        if findings.stale_builds {
            &self.wary_models
        } else {
            &self.models
        }
    }

    /// With no culprit every commit is on the failing side.
    pub(crate) fn no_culprit_contained(&self) -> bool {
        self.settings.failing == Side::New
    }

    pub(crate) fn assess_sides(&self, evidence: &Evidence) -> Assessment {
        let (graph, trusted) = (&self.graph, self.settings.judge == Judge::Trusted);
        let sifted = self.sift(evidence);
        let testable = Testable::new(graph, evidence, &sifted.runs);
        let mut tallies = Tally::by(&sifted.runs, |run| run.node);
        let flaky = tallies.values().any(|tally| tally.is_mixed());
        tallies.retain(|node, _| !sifted.odd.contains(node) && graph.role(*node).is_none_or(|role| role == Role::End));

        let showing = |side| -> Vec<Node> {
            tallies
                .iter()
                .filter(|(_, tally)| tally.count(side) > 0)
                .map(|(node, _)| *node)
                .collect()
        };
        let (old, new) = (showing(Side::Old), showing(Side::New));
        let (steady, _) = self.narrow(&sifted.possible, &old, &new);
        let seen_old = !old.is_empty() || evidence.marks.values().any(|side| *side == Side::Old);
        let prior = self
            .recent
            .as_ref()
            .filter(|_| !seen_old)
            .unwrap_or(&self.prior)
            .clone();
        let site = |(node, tally): (&Node, &Tally)| Site {
            contains: graph.ancestors(*node),
            tally: *tally,
        };
        let sites: Vec<Site> = tallies.iter().map(site).collect();
        let vouched = evidence.marks.values().any(|side| *side != self.settings.failing);
        let without_culprit = (!trusted && !vouched && self.recent.is_none()).then(|| self.no_culprit_contained());
        let belief = match trusted {
            true => Belief::new(&prior, &self.models, &steady, &[], None),
            false => Belief::new(
                &prior,
                self.models_for(&sifted.findings),
                &sifted.possible,
                &sites,
                without_culprit,
            ),
        };
        let rates = belief.rates(&self.models);
        let mut now = Assessment {
            state: State::Open,
            wants: Vec::new(),
            findings: Findings {
                flaky: flaky.then_some(rates),
                ..sifted.findings.clone()
            },
            hidden: None,
            rates,
            prior,
            belief,
            sites,
            tested: tallies.into_keys().collect(),
            possible: sifted.possible.clone(),
            steady,
            without_culprit,
            marked: evidence.marks.keys().copied().collect(),
            splitter: None,
            testable,
        };

        let given_up = |worker: &WorkerId| now.findings.one_sided.iter().any(|(other, _)| other == worker);
        if !evidence.workers.is_empty() && evidence.workers.iter().all(given_up) {
            now.state = State::Stuck(Trouble::WorkersDisagree);
            return now;
        }
        match self.check_ends(evidence, &sifted, &now.testable) {
            Ok(wants) => now.wants = wants,
            Err(trouble) => {
                now.state = State::Stuck(trouble);
                return now;
            }
        }
        // A doubted worker's runs do not count, so the answer need not wait for the doubt to be settled.
        let (for_doubted, needed): (Vec<Request>, Vec<Request>) =
            sifted.wants.iter().cloned().partition(|want| !want.on.is_empty());
        now.wants.extend(needed);
        self.conclude(evidence, &sifted, &mut now);
        if now.state == State::Open {
            now.wants.extend(for_doubted);
        }
        now
    }

    fn conclude(&self, evidence: &Evidence, sifted: &crate::sift::Sifted, now: &mut Assessment) {
        let masses = now.belief.masses();
        let likeliest = (0..masses.len())
            .max_by(|&a, &b| masses[a].total_cmp(&masses[b]))
            .unwrap_or(0);
        // Had the advice been worthless, a wrong answer would be at most this much likelier than the belief says.
        let confidence = 1.0 - (1.0 - masses[likeliest]) / self.plain.max(0.01);
        let sure = confidence >= self.settings.confidence;
        if likeliest == now.belief.classes.len() {
            if now.wants.is_empty() && (sure || now.belief.classes.is_empty()) {
                now.state = State::Stuck(if sure { Trouble::EndsAlike } else { Trouble::Undecided });
            }
            return;
        }
        // While the test looks steady, the runs that verify the answer are the repeats that it needs anyway.
        if !sure && (now.findings.flaky.is_some() || masses[likeliest] < 0.5) {
            return;
        }
        let group = now.belief.members(likeliest);
        if group.len() > 1 {
            let open = group.without(&now.testable.closed).without(&now.marked);
            let divides = |node: &Node| !group.without(&self.graph.ancestors(*node)).is_empty();
            let enclosed = |node: Node| now.testable.is_enclosed(node, group.len() / 2 + 1);
            now.splitter = open.iter().find(divides).or_else(|| self.outside_splitter(&group, now));
            if open.len() < group.len()
                && open.iter().all(|node| enclosed(node) || !divides(&node))
                && now.wants.is_empty()
            {
                now.hidden = Some(group.clone());
            }
            if now.splitter.is_some() {
                return;
            }
        }
        let boundary = Boundary {
            search: self,
            evidence,
            sifted,
            testable: &now.testable,
            rates: now.rates,
            flaky: now.findings.flaky.is_some(),
        };
        match boundary.check(&group) {
            Verdict::Needs(wants) => now.wants.extend(wants),
            _ if !now.wants.is_empty() => {}
            Verdict::Instead(state) if sure || matches!(state, State::Graft { .. }) => now.state = state,
            Verdict::Stands { verified } if sure => {
                now.state = match group.0[..] {
                    [(culprit, end)] if end == culprit + 1 => State::Found {
                        culprit,
                        confidence,
                        verified,
                    },
                    _ => State::Ambiguous {
                        candidates: group,
                        confidence,
                    },
                };
            }
            _ => {}
        }
    }

    /// A testable commit that branches off among the untestable `group`, and so holds a part of it.
    fn outside_splitter(&self, group: &Spans, now: &Assessment) -> Option<Node> {
        let members: Vec<Node> = group.iter().collect();
        let some = self.graph.descendants(&members);
        let all = self.graph.descendants(&members[members.len() - 1..]);
        let open = |node: &Node| {
            !now.testable.closed.contains(*node) && !now.marked.contains(*node) && !now.tested.contains(node)
        };
        let untold = |node: &Node| now.findings.other_cause.iter().all(|odd| odd != node);
        (0..=self.graph.tip())
            .filter(|&node| some[node as usize] && !all[node as usize])
            .filter(open)
            .find(untold)
    }
}

impl Assessment {
    fn likely_classes(&self, chance: f64) -> Vec<usize> {
        let masses = self.belief.masses();
        let mut rest = chance * masses[..self.belief.classes.len()].iter().sum::<f64>();
        self.belief
            .by_density(&masses)
            .into_iter()
            .take_while(|&class| {
                let needed = rest > 0.0;
                rest -= masses[class];
                needed
            })
            .collect()
    }

    /// The fewest commits that hold the culprit with this chance. While the test looks steady, it is taken to be.
    pub fn candidates_left(&self, chance: f64) -> usize {
        let likely = self
            .likely_classes(chance)
            .into_iter()
            .map(|class| self.belief.classes[class].size)
            .sum();
        let steady = self.findings.flaky.is_none() && self.findings.cuts.is_empty() && !self.steady.is_empty();
        if steady { self.steady.len().min(likely) } else { likely }
    }

    /// The likeliest commits with their chances, the likeliest first.
    pub fn ranking(&self, most: usize) -> Vec<(Node, f64)> {
        let masses = self.belief.masses();
        let mut ranked = Vec::new();
        for class in self.belief.by_density(&masses).into_iter().take(most) {
            let density = masses[class] / self.belief.classes[class].prior;
            let members = self.belief.members(class);
            ranked.extend(
                members
                    .iter()
                    .rev()
                    .take(most)
                    .map(|node| (node, density * self.prior.of(node, node + 1))),
            );
        }
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.truncate(most);
        ranked
    }

    /// The chance that the culprit is in each of at most `parts` equal parts of the commits `from..to`.
    pub fn chances(&self, from: Node, to: Node, parts: u32) -> Vec<f64> {
        let (masses, parts) = (self.belief.masses(), parts.min(to - from));
        let edge = |part: u32| from + (u64::from(to - from) * u64::from(part) / u64::from(parts)) as Node;
        let chance = |part: u32| {
            let (from, to, segments) = (edge(part), edge(part + 1), &self.belief.segments);
            let within = segments[segments.partition_point(|segment| segment.to <= from)..]
                .iter()
                .take_while(|segment| segment.from < to);
            within
                .map(|segment| {
                    masses[segment.class] / self.belief.classes[segment.class].prior
                        * self.prior.of(segment.from.max(from), segment.to.min(to))
                })
                .sum()
        };
        (0..parts).map(chance).collect()
    }

    /// The first of the fewest commits that hold the culprit with this chance, and the end of them.
    pub fn extent(&self, chance: f64) -> (Node, Node) {
        let likely = self.likely_classes(chance);
        let mut segments = self
            .belief
            .segments
            .iter()
            .filter(|segment| likely.contains(&segment.class));
        segments
            .next()
            .map_or((0, 0), |first| (first.from, segments.next_back().unwrap_or(first).to))
    }

    /// About how many more runs the answer needs, one after another.
    pub fn runs_left(&self) -> f64 {
        let masses = self.belief.masses();
        let classes = self.belief.classes.iter().zip(&masses).filter(|(_, mass)| **mass > 0.0);
        let bits: f64 = classes
            .map(|(class, mass)| mass * (class.size as f64 / mass).log2())
            .sum();
        match self.findings.flaky {
            None => bits,
            Some(Rates { when_bad, when_good }) => {
                let entropy = crate::noise::entropy;
                let per_run = entropy((when_bad + when_good) / 2.0) - (entropy(when_bad) + entropy(when_good)) / 2.0;
                (bits + 2.0) / per_run.max(0.01)
            }
        }
    }
}
