//! The evidence before and after the guards have filtered it.

use std::collections::BTreeMap;

use crate::builds::{Builds, StaleCheck};
use crate::evidence::{Evidence, Observation, WorkerId};
use crate::findings::Findings;
use crate::graph::Graph;
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;
use crate::settings::Settings;
use crate::spans::Spans;
use crate::tally::Tally;

/// The input of one assessment, which no guard can change.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub graph: &'a Graph,
    pub settings: &'a Settings,
    pub builds: &'a Builds,
    pub evidence: &'a Evidence,
}

impl<'a> Case<'a> {
    pub fn new(search: &'a Search, evidence: &'a Evidence) -> Self {
        Self {
            graph: &search.graph,
            settings: &search.settings,
            builds: &search.builds,
            evidence,
        }
    }

    pub fn can_clean(&self) -> bool {
        self.builds.stale_check != StaleCheck::Flip
    }
}

/// The observations that count, and the runs needed to decide about the others.
pub(crate) struct Filtered {
    /// Oldest first.
    pub observations: Vec<Observation>,
    /// The commits that the marks leave possible.
    pub possible: Spans,
    /// The answer waits for these.
    pub requests: Vec<Request>,
    /// The answer does not wait for these. They run only while the search is open anyway.
    pub optional_requests: Vec<Request>,
    pub findings: Findings,
}

impl Filtered {
    /// The evidence before any guard has seen it.
    pub fn everything(case: Case) -> Self {
        Self {
            observations: case.evidence.runs.clone(),
            possible: case.graph.ancestors(case.graph.tip()),
            requests: Vec::new(),
            optional_requests: Vec::new(),
            findings: Findings::default(),
        }
    }

    pub fn at(&self, node: Node) -> impl Iterator<Item = &Observation> {
        self.observations.iter().filter(move |seen| seen.node == node)
    }

    pub fn clean_at(&self, node: Node) -> impl Iterator<Item = &Observation> {
        self.at(node).filter(|seen| seen.is_clean())
    }

    pub fn tally_at(&self, node: Node) -> Tally {
        Tally::of(self.at(node))
    }

    pub fn by_commit(&self) -> BTreeMap<Node, Tally> {
        Tally::by(&self.observations, |seen| seen.node)
    }

    pub fn by_worker(&self) -> BTreeMap<WorkerId, Tally> {
        Tally::by(&self.observations, |seen| seen.worker)
    }

    pub fn is_requested(&self, node: Node) -> bool {
        let mut requests = self.requests.iter().chain(&self.optional_requests);
        requests.any(|request| request.node == node)
    }
}
