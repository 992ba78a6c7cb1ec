//! The fixed part of a search: its graph, settings, priors and noise models.

use std::sync::Arc;

use crate::builds::Builds;
use crate::findings::Findings;
use crate::graph::Graph;
use crate::noise::{Model, models};
use crate::prior::Prior;
use crate::settings::Settings;

/// What looked like a stale build may have been flakiness, so a steady test is then this many times less likely.
const WARINESS: f64 = 20.0;
/// Keeps every commit's weight above the rounding of the prior's sums.
const LEAST_WEIGHT: f64 = 1e-14;

pub struct Search {
    pub(crate) graph: Graph,
    pub(crate) settings: Settings,
    pub(crate) models: Vec<Model>,
    /// The models once a stale build was seen.
    wary_models: Vec<Model>,
    prior: Arc<Prior>,
    /// With no older end: the prior until some commit shows the old side.
    recent: Option<Arc<Prior>>,
    pub(crate) metric: bool,
    pub(crate) builds: Builds,
}

impl Search {
    /// With `metric`, runs give numbers.
    pub fn new(graph: Graph, settings: Settings, metric: bool) -> Self {
        let commits = graph.commits();
        let has_older_end = graph.ends().next().is_some();
        let mut wary_models = models(settings.judge, settings.failing);
        wary_models[0].prior /= WARINESS;
        Self {
            models: models(settings.judge, settings.failing),
            wary_models,
            prior: Arc::new(Prior::even(commits)),
            recent: (!has_older_end).then(|| Arc::new(Prior::recent(commits))),
            graph,
            settings,
            metric,
            builds: Builds::default(),
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn set_patience(&mut self, patience: usize) {
        self.settings.patience = patience;
    }

    pub fn set_builds(&mut self, builds: Builds) {
        self.builds = builds;
    }

    /// Says where to look first. `advice` has a weight for each commit in the range, and sums to one. It gets the
    /// `share` of the prior, and the rest stays even.
    pub fn advise(&mut self, advice: &[f64], share: f64) {
        let even = (1.0 - share) / advice.len() as f64;
        let weights = advice.iter().map(|weight| (even + share * weight).max(LEAST_WEIGHT));
        self.prior = Arc::new(Prior::new(weights));
    }

    pub(crate) fn has_older_end(&self) -> bool {
        self.recent.is_none()
    }

    pub(crate) fn prior_for(&self, old_side_seen: bool) -> Arc<Prior> {
        match &self.recent {
            Some(recent) if !old_side_seen => recent.clone(),
            _ => self.prior.clone(),
        }
    }

    pub(crate) fn models_for(&self, findings: &Findings) -> &[Model] {
        if findings.stale_builds {
            &self.wary_models
        } else {
            &self.models
        }
    }
}
