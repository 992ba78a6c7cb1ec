//! The result of a trial.

use serde::{Deserialize, Serialize};

/// One verdict that a way asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Asked {
    pub right: bool,
    /// What the model stated, from 0 to 1. In the brief form, the share of its answers to this prompt that agree.
    pub confidence: Option<f64>,
    pub seconds: f64,
    pub tokens: u64,
    /// False if an earlier way had this very answer.
    pub fresh: bool,
}

/// How one way ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// The commit that it blamed, if any, and how sure it claimed to be.
    pub named: Option<String>,
    pub confidence: Option<f64>,
    pub right: bool,
    pub test_runs: usize,
    pub steps: Vec<Asked>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Score {
    /// Plain bisection on the model's marks.
    pub plain: Attempt,
    pub alone: Attempt,
    pub merged: Attempt,
    /// With the symptom, and no model.
    pub tests_only: Attempt,
}

/// Gives a commit's exit status and output.
pub type Test<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<(u32, String)>;
