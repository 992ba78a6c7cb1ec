//! Assesses observations that each show a side: runs the guards, builds the belief, and draws the conclusion.

use std::collections::BTreeMap;

use crate::assessment::Assessment;
use crate::belief::Belief;
use crate::conclude::conclude;
use crate::evidence::{Evidence, Side};
use crate::filtered::{Case, Filtered};
use crate::findings::Findings;
use crate::graph::Role;
use crate::guards::Guards;
use crate::narrow::narrow;
use crate::node::Node;
use crate::partition::Site;
use crate::search::Search;
use crate::state::State;
use crate::tally::{Tally, any_mixed, commits_where};
use crate::testable::Testable;

pub(crate) fn assess(search: &Search, evidence: &Evidence) -> Assessment {
    let case = Case::new(search, evidence);
    let mut guards = Guards::new();
    let filtered = guards.filter(case);
    let mut assessment = weigh(search, evidence, &filtered);
    match guards.check(case, &filtered, &assessment.testable) {
        Ok(requests) => assessment.wants = requests,
        Err(trouble) => {
            assessment.state = State::Stuck(trouble);
            return assessment;
        }
    }
    assessment.wants.extend_from_slice(&filtered.requests);
    assessment.state = conclude(search, case, &guards, &filtered, &mut assessment);
    if assessment.state == State::Open {
        assessment.wants.extend(filtered.optional_requests);
    }
    assessment
}

/// An open assessment, with the belief that the filtered observations give.
fn weigh(search: &Search, evidence: &Evidence, filtered: &Filtered) -> Assessment {
    let graph = &search.graph;
    let mut tallies = filtered.by_commit();
    let is_flaky = any_mixed(&tallies);
    tallies.retain(|&node, _| bears_on_culprit(search, filtered, node));

    let old = commits_where(&tallies, |tally| tally.has(Side::Old));
    let new = commits_where(&tallies, |tally| tally.has(Side::New));
    let steady = narrow(graph, &filtered.possible, &old, &new).left;

    let old_side_seen = !old.is_empty() || evidence.marked(Side::Old).next().is_some();
    let prior = search.prior_for(old_side_seen);
    let sites = sites(search, &tallies);
    let without_culprit = side_without_culprit(search, evidence);
    let belief = if search.settings.is_trusted() {
        Belief::new(&prior, &search.models, &steady, &[], None)
    } else {
        let models = search.models_for(&filtered.findings);
        Belief::new(&prior, models, &filtered.possible, &sites, without_culprit)
    };
    let rates = belief.rates(&search.models);
    Assessment {
        state: State::Open,
        wants: Vec::new(),
        findings: Findings {
            flaky: is_flaky.then_some(rates),
            ..filtered.findings.clone()
        },
        hidden: None,
        rates,
        prior,
        belief,
        sites,
        tested: tallies.into_keys().collect(),
        possible: filtered.possible.clone(),
        steady,
        without_culprit,
        marked: evidence.marks.keys().copied().collect(),
        testable: Testable::new(graph, evidence, &filtered.observations),
        splitter: None,
        can_clean: Case::new(search, evidence).can_clean(),
        error_share: evidence.error_share.unwrap_or(1.0),
        confirming: None,
    }
}

fn bears_on_culprit(search: &Search, filtered: &Filtered, node: Node) -> bool {
    let in_range_or_end = matches!(search.graph.role(node), None | Some(Role::End));
    in_range_or_end && !filtered.findings.other_cause.contains(&node)
}

fn sites(search: &Search, tallies: &BTreeMap<Node, Tally>) -> Vec<Site> {
    let site = |(&node, &tally): (&Node, &Tally)| Site {
        contains: search.graph.ancestors(node),
        tally,
    };
    tallies.iter().map(site).collect()
}

/// With no culprit, every commit is on the failing side. None if there must be a culprit.
fn side_without_culprit(search: &Search, evidence: &Evidence) -> Option<Side> {
    let failing = search.settings.failing;
    let marked_passing = evidence.marked(failing.other()).next().is_some();
    let may_have_none = !search.settings.is_trusted() && !marked_passing && search.has_older_end();
    may_have_none.then_some(failing)
}
