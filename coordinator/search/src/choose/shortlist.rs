//! Lists the few commits that may be the best probe, and weighs each of them exactly.

use super::lens::Lens;
use super::outlook::{Future, Outlook};
use super::question::{Choice, Question};
use super::splitters::{Splitter, splitters};
use crate::assessment::Assessment;
use crate::graph::Graph;
use crate::node::Node;
use crate::search::Search;

/// Rounding leaves about this much where there is no information at all.
pub(super) const NO_BITS: f64 = 1e-11;
/// A cut into equal parts must fit better than this.
const GOOD_FIT: f64 = 0.9;
/// How many futures add their splitters to the shortlist.
const FUTURES_SPLIT: usize = 3;
/// With a noisy test: how many futures add their likeliest classes, and how many classes each.
const FUTURES_LED: usize = 24;
const LEADERS: usize = 2;
/// With a noisy test: how many tested commits are considered for a repeat.
const REPEATS_LISTED: usize = 48;

pub(super) fn best_probe(search: &Search, assessment: &Assessment, question: &Question, lens: Lens) -> Option<Choice> {
    let outlook = lens.outlook(search, assessment, question.running);
    let chooser = Chooser {
        graph: &search.graph,
        assessment,
        question,
        outlook: &outlook,
    };
    let futures = outlook.futures.iter();
    let unresolved: Vec<&Future> = futures.filter(|future| outlook.candidates(future) > 1).collect();

    // Slots that are filled together should cut equal parts, which repeated halving does not give.
    let fills_together = lens == Lens::Steady && question.free >= 2 && question.at_hand.is_empty();
    if fills_together && let Some(choice) = chooser.best_of(chooser.equal_cut(&unresolved)) {
        return Some(choice);
    }

    let mut shortlist = chooser.halving(&unresolved);
    shortlist.extend(question.at_hand);
    if lens == Lens::Noisy {
        shortlist.extend(chooser.around_leaders());
        shortlist.extend(assessment.tested.iter().rev().take(REPEATS_LISTED));
    }
    shortlist.sort_unstable();
    shortlist.dedup();
    chooser
        .best_of(shortlist)
        .or_else(|| chooser.best_of(assessment.splitter))
}

struct Chooser<'a> {
    graph: &'a Graph,
    assessment: &'a Assessment,
    question: &'a Question<'a>,
    outlook: &'a Outlook,
}

impl Chooser<'_> {
    /// The probe that tells most for its cost, if any tells something.
    fn best_of(&self, nodes: impl IntoIterator<Item = Node>) -> Option<Choice> {
        let weigh = |node: Node| {
            let if_testable = self.outlook.bits(&self.assessment.prior, &self.graph.ancestors(node));
            let bits = self.chance_of_verdict(node) * if_testable;
            let worth = bits / (self.question.cost)(node);
            (bits > NO_BITS && worth > 0.0).then_some((Choice { node, bits }, worth))
        };
        let weighed = nodes.into_iter().filter_map(weigh);
        let (choice, _) = weighed.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        Some(choice)
    }

    fn chance_of_verdict(&self, node: Node) -> f64 {
        if self.assessment.marked.contains(node) {
            0.0
        } else {
            self.assessment.testable.chance(node)
        }
    }

    fn splitters(&self, future: &Future, aim: f64) -> Vec<Splitter> {
        let (prior, belief) = (&self.assessment.prior, &self.outlook.belief);
        splitters(self.graph, prior, belief, &future.masses, aim, |node| {
            self.chance_of_verdict(node)
        })
    }

    /// The middle one of the cuts that would divide the likeliest future into equal parts.
    fn equal_cut(&self, futures: &[&Future]) -> Option<Node> {
        let likeliest = futures.first()?;
        let parts = parts_of_first(futures, self.question.free).min(self.outlook.candidates(likeliest));
        let aim = (parts / 2) as f64 / parts as f64;
        let splitters = self.splitters(likeliest, aim).into_iter();
        let best = splitters.max_by(|a, b| a.fit.total_cmp(&b.fit))?;
        (best.fit > GOOD_FIT).then_some(best.node)
    }

    /// Commits that come near to halving one of the likeliest futures.
    fn halving(&self, futures: &[&Future]) -> Vec<Node> {
        let per_future = futures.iter().map(|future| self.splitters(future, 0.5));
        let found = per_future.filter(|found| !found.is_empty()).take(FUTURES_SPLIT);
        found.flatten().map(|splitter| splitter.node).collect()
    }

    /// The likeliest culprits, and their parents in the range.
    fn around_leaders(&self) -> Vec<Node> {
        let belief = &self.outlook.belief;
        let mut nodes = Vec::new();
        for future in self.outlook.futures.iter().take(FUTURES_LED) {
            for class in belief.by_density(&future.masses).into_iter().take(LEADERS) {
                let leader = belief.classes[class].member;
                nodes.push(leader);
                nodes.extend(self.graph.parents(leader));
            }
        }
        nodes.retain(|&node| node <= self.graph.tip());
        nodes
    }
}

/// Deals `slots` cuts among the futures so that the largest part is smallest. Returns the first future's parts.
fn parts_of_first(futures: &[&Future], slots: usize) -> usize {
    let mut parts = vec![1usize; futures.len()];
    for _ in 0..slots {
        let part = |index: usize| futures[index].chance / parts[index] as f64;
        // Reversed, so that the likelier future wins a tie.
        let indices = (0..futures.len()).rev();
        let largest = indices.max_by(|&a, &b| part(a).total_cmp(&part(b))).unwrap_or(0);
        parts[largest] += 1;
    }
    parts[0]
}
