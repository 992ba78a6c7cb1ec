//! What the user chose for a search.

use crate::evidence::Side;

/// What gives the verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judge {
    /// A test whose every result is true.
    Trusted,
    /// A test that is probably steady and may be flaky.
    Test,
    /// A noisy number, cut at a threshold that is itself an estimate.
    Number,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub judge: Judge,
    /// The side on which the test fails: the old one when looking for a fix.
    pub failing: Side,
    /// How sure the answer must be.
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

impl Settings {
    pub(crate) fn is_trusted(&self) -> bool {
        self.judge == Judge::Trusted
    }
}
