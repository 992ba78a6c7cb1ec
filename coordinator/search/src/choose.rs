//! Choosing a probe: the one that tells most per second, given those that are running.

use crate::belief::{Belief, Site};
use crate::evidence::Tally;
use crate::outlook::{Future, Outlook};
use crate::{Assessment, Judge, Node, Search, Spans};

/// One commit from each of this many bands of the belief is weighed exactly.
const BANDS: usize = 16;
/// While a steady test is at least this likely, plan as plain bisection would, and repeat only on spare slots.
const STEADY: f64 = 0.3;
/// A running probe gives way to one that would tell this many times more in the time that it has left.
const GIVE_WAY: f64 = 4.0;
/// Rounding leaves about this much of no information at all.
const NOTHING: f64 = 1e-11;

/// What is known about the slot to fill.
pub struct Question<'a> {
    /// Commits whose results are on their way.
    pub running: &'a [Node],
    /// How many slots are being filled at this moment, this one included.
    pub free: usize,
    /// Commits worth a look because they are cheap here.
    pub at_hand: &'a [Node],
    /// What a probe would take, in any unit; infinite for one that cannot be had.
    pub cost: &'a dyn Fn(Node) -> f64,
}

impl<'a> Question<'a> {
    /// One slot, on which every probe costs the same.
    pub fn beside(running: &'a [Node]) -> Self {
        Self {
            running,
            free: 1,
            at_hand: &[],
            cost: &|_| 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub node: Node,
    /// What its result is expected to tell.
    pub bits: f64,
}

/// The models that a choice is made under.
#[derive(Clone, Copy, PartialEq)]
enum Lens {
    Steady,
    Noisy,
}

impl Search {
    /// None when no probe is worth starting.
    pub fn choose(&self, now: &Assessment, question: &Question) -> Option<Choice> {
        self.choose_through(now, question).map(|(choice, _)| choice)
    }

    /// With no older end, one early pass clears so much history that it looks like luck. That is no reason to go further back.
    fn looks_steady(&self, now: &Assessment) -> bool {
        let stepping_back = self.graph.ends().next().is_none() && now.findings.flaky.is_none() && !self.metric;
        self.settings.judge == Judge::Trusted || stepping_back || now.belief.chance_of_model(0) >= STEADY
    }

    fn choose_through(&self, now: &Assessment, question: &Question) -> Option<(Choice, Lens)> {
        let trusted = self.settings.judge == Judge::Trusted;
        if self.looks_steady(now) {
            let choice = self.best(now, question, Lens::Steady);
            if trusted || choice.is_some() {
                return choice.map(|choice| (choice, Lens::Steady));
            }
        }
        let idle = question.running.is_empty() && now.wants.is_empty();
        let worthwhile = if idle {
            0.0
        } else {
            0.1 * (1.0 - self.settings.confidence)
        };
        self.best(now, question, Lens::Noisy)
            .filter(|choice| choice.bits > worthwhile)
            .map(|choice| (choice, Lens::Noisy))
    }

    /// Which of the running probes to cancel. Each comes with the share of a probe's time that it still needs.
    pub fn pointless(&self, now: &Assessment, running: &[(Node, f64)]) -> Vec<bool> {
        let nodes: Vec<Node> = running.iter().map(|(node, _)| *node).collect();
        let other = self.choose_through(now, &Question::beside(&nodes));
        let lens = if self.settings.judge == Judge::Trusted {
            Lens::Steady
        } else {
            Lens::Noisy
        };
        let (other_bits, lens) = other.map_or((0.0, lens), |(choice, lens)| (choice.bits, lens));
        let alone = self.outlook(now, &[], lens);
        let pointless = |&(node, left): &(Node, f64)| {
            let bits = alone.bits(&now.prior, &self.graph.ancestors(node));
            !now.wants.iter().any(|want| want.node == node)
                && (bits < NOTHING.max(1e-3 * (1.0 - self.settings.confidence)) || bits * GIVE_WAY < other_bits * left)
        };
        running.iter().map(pointless).collect()
    }

    /// What one result at each of these commits would tell, were it the only one on its way.
    pub fn bits(&self, now: &Assessment, nodes: &[Node]) -> Vec<f64> {
        let alone = self.outlook(
            now,
            &[],
            if self.looks_steady(now) {
                Lens::Steady
            } else {
                Lens::Noisy
            },
        );
        nodes
            .iter()
            .map(|&node| alone.bits(&now.prior, &self.graph.ancestors(node)))
            .collect()
    }

    fn outlook(&self, now: &Assessment, running: &[Node], lens: Lens) -> Outlook {
        let running: Vec<Spans> = running.iter().map(|&node| self.graph.ancestors(node)).collect();
        let dividers = running.iter().map(|contains| Site {
            contains: contains.clone(),
            tally: Tally::default(),
        });
        let contained = self.no_culprit_contained();
        if lens == Lens::Steady {
            let models = &self.models[..1];
            let belief = Belief::new(&now.prior, models, &now.steady, &dividers.collect::<Vec<_>>(), None);
            return Outlook::new(belief, models, &running, contained);
        }
        let sites: Vec<Site> = now.sites.iter().cloned().chain(dividers).collect();
        let belief = Belief::new(
            &now.prior,
            self.models_for(&now.findings),
            &now.possible,
            &sites,
            now.without_culprit,
        );
        Outlook::new(belief, &self.models, &running, contained)
    }

    fn best(&self, now: &Assessment, question: &Question, lens: Lens) -> Option<Choice> {
        let outlook = self.outlook(now, question.running, lens);
        let open = |node: Node| {
            if now.marked.contains(node) {
                0.0
            } else {
                now.testable.chance(node)
            }
        };
        let size = |future: &Future| -> usize {
            let classes = outlook.belief.classes.iter().zip(&future.masses);
            classes
                .filter(|(_, mass)| **mass > 0.0)
                .map(|(class, _)| class.size)
                .sum()
        };
        let futures: Vec<&Future> = outlook.futures.iter().filter(|future| size(future) > 1).collect();
        let weigh = |node: Node| {
            let bits = open(node) * outlook.bits(&now.prior, &self.graph.ancestors(node));
            (Choice { node, bits }, bits / (question.cost)(node))
        };
        let top = |nodes: Vec<Node>| {
            let weighed = nodes
                .into_iter()
                .map(weigh)
                .filter(|(choice, worth)| choice.bits > NOTHING && *worth > 0.0);
            weighed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(choice, _)| choice)
        };

        // Slots filled together should cut equal parts, which halving again and again does not give.
        if let (Lens::Steady, Some(first), 2.., []) = (lens, futures.first(), question.free, question.at_hand) {
            let parts = parts_of_first(&futures, question.free).min(size(first));
            let even = self.splitters(now, &outlook.belief, first, (parts / 2) as f64 / parts as f64, &open);
            let sure = even
                .into_iter()
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .filter(|(_, fit)| *fit > 0.9);
            if let Some(choice) = sure.and_then(|(node, _)| top(vec![node])) {
                return Some(choice);
            }
        }

        let splitters = futures
            .iter()
            .map(|future| self.splitters(now, &outlook.belief, future, 0.5, &open));
        let mut shortlist: Vec<Node> = splitters
            .filter(|found| !found.is_empty())
            .take(3)
            .flatten()
            .map(|(node, _)| node)
            .collect();
        shortlist.extend(question.at_hand);
        if lens == Lens::Noisy {
            for future in outlook.futures.iter().take(24) {
                for class in outlook.belief.by_density(&future.masses).into_iter().take(2) {
                    let leader = outlook.belief.classes[class].member;
                    shortlist.push(leader);
                    shortlist.extend(
                        self.graph
                            .parents(leader)
                            .iter()
                            .filter(|&&parent| parent <= self.graph.tip()),
                    );
                }
            }
            shortlist.extend(now.tested.iter().rev().take(48));
        }
        shortlist.sort_unstable();
        shortlist.dedup();
        top(shortlist).or_else(|| top(now.splitter.into_iter().collect()))
    }

    /// For each band of the belief, the commit that comes nearest to holding the share `aim` of it, with a
    /// score of at most one.
    fn splitters(
        &self,
        now: &Assessment,
        belief: &Belief,
        future: &Future,
        aim: f64,
        open: &impl Fn(Node) -> f64,
    ) -> Vec<(Node, f64)> {
        let density = |class: usize| future.masses[class] / belief.classes[class].prior;
        let weighty = |segment: &crate::belief::Segment| future.masses[segment.class] > 1e-5;
        let (Some(first), Some(last)) = (
            belief.segments.iter().position(weighty),
            belief.segments.iter().rposition(weighty),
        ) else {
            return Vec::new();
        };
        let (from, to) = (belief.segments[first].from, belief.segments[last].to);
        let (mut below, mut total) = (Vec::with_capacity((to - from) as usize + 1), 0.0);
        for segment in &belief.segments[first..=last] {
            below.resize((segment.from - from) as usize + 1, total);
            let (start, density) = (total, density(segment.class));
            below.extend((segment.from..segment.to).map(|node| start + density * now.prior.of(segment.from, node + 1)));
            total = below[below.len() - 1];
        }
        let mut bands = [(0, 0.0); BANDS];
        self.graph.ancestry.weigh(from, to, &below, |node, weight| {
            let share = weight / total;
            let near = if share <= aim {
                share / aim
            } else {
                (1.0 - share) / (1.0 - aim)
            };
            let (band, fit) = (
                &mut bands[((share * BANDS as f64) as usize).min(BANDS - 1)],
                near * (2.0 - near),
            );
            if fit > band.1 && fit > 1e-9 {
                let fit = fit * open(node);
                if fit > band.1 {
                    *band = (node, fit);
                }
            }
        });
        bands.into_iter().filter(|band| band.1 > 0.0).collect()
    }
}

/// Deals `slots` cuts among the futures so that the largest part is smallest; returns the first one's parts.
fn parts_of_first(futures: &[&Future], slots: usize) -> usize {
    let mut parts = vec![1usize; futures.len()];
    for _ in 0..slots {
        let part = |index: usize| futures[index].chance / parts[index] as f64;
        let largest = (0..futures.len())
            .rev()
            .max_by(|&a, &b| part(a).total_cmp(&part(b)))
            .unwrap_or(0);
        parts[largest] += 1;
    }
    parts[0]
}
