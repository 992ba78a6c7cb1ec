//! The marks that a search among hunks makes for itself.

use std::collections::BTreeMap;

use polysect_search::{Node, Rates, Side, Spans};

use super::inner::Inner;
use crate::spec::Mark;
use crate::verdict::judged::Judged;
use crate::verdict::meaning::Verdict;

/// The odds at which a flaky test's runs settle a set of hunks.
const ODDS: f64 = 200.0;

pub fn add(judged: &mut Judged, inner: &Inner, tip: Node) {
    let spec = &inner.spec;
    let (old, new) = (Some(spec.mark(Side::Old)), spec.mark(Side::New));
    // The top search has tested the tree with no hunks. Numbers and pictures are compared with it, so they need runs.
    if spec.steps.metric.is_empty() && spec.steps.picture.is_empty() {
        judged.marks.insert(tip + 1, old);
    }
    if let Some(rates) = inner.reference.rates {
        settle_flaky(judged, rates);
    }

    // A prefix that cannot be tested does not show the bug, so the search looks at longer ones.
    let nodes_with = |is_such: &dyn Fn(Verdict) -> bool| -> Spans {
        let steps = judged.steps.iter().filter(|step| is_such(step.judgement.verdict));
        steps.filter_map(|step| step.node).collect()
    };
    let shown = nodes_with(&|verdict| verdict == Verdict::Mark(new));
    let shortest = shown.iter().find(|node| judged.marks.get(node) != Some(&old));
    let skipped = nodes_with(&|verdict| verdict == Verdict::Skip).without(&nodes_with(&Verdict::is_result));
    let shorter = skipped.iter().filter(|&node| node < shortest.unwrap_or(tip));
    judged.marks.extend(shorter.map(|node| (node, old)));
}

/// A level may have no passing tree to learn the test's rates from, so it takes those of the top search. A set is run
/// until its results tell which rate it has, and only that mark counts.
fn settle_flaky(judged: &mut Judged, rates: Rates) {
    let good = rates.when_good.clamp(0.01, 0.85);
    let bad = rates.when_bad.clamp(good + 0.1, 0.96);
    let mut log_odds = BTreeMap::<Node, f64>::new();
    for step in &mut judged.steps {
        if let (Some(node), Verdict::Mark(mark)) = (step.node, step.judgement.verdict) {
            step.is_trial = true;
            let odds = log_odds.entry(node).or_default();
            if odds.abs() < ODDS.ln() {
                *odds += if mark == Mark::Bad {
                    bad / good
                } else {
                    (1.0 - bad) / (1.0 - good)
                }
                .ln();
            }
        }
    }
    for (node, odds) in log_odds.into_iter().filter(|(_, odds)| odds.abs() >= ODDS.ln()) {
        judged.marks.entry(node).or_insert(Some(Mark::bad_if(odds > 0.0)));
    }
}
