//! What the model has said, and what it has cost.

use polysect_search::Side;

use crate::advice::transcript::{ModelMark, Transcript};
use crate::bisect::loaded::Bisect;
use crate::opinion::Opinion;
use crate::state::State;

pub struct ModelReport<'a> {
    pub answers: usize,
    pub refuted: usize,
    pub requests: u32,
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    /// Its opinion of the culprit's own change.
    pub explanation: Option<&'a Opinion>,
    pub explaining: bool,
}

impl<'a> ModelReport<'a> {
    pub(super) fn of(bisect: &'a Bisect, explaining: bool) -> Option<Self> {
        let case = bisect.case();
        case.spec.model.as_ref()?;
        let transcript = Transcript::new(case);
        let prior = &bisect.prior;
        Some(Self {
            answers: transcript.marks().count(),
            refuted: prior
                .opinions
                .iter()
                .filter(|opinion| case.range.search.refutes(&prior.left, opinion))
                .count(),
            requests: transcript.all().map(|opinion| opinion.requests).sum(),
            prompt_tokens: transcript.all().map(|opinion| opinion.prompt_tokens).sum(),
            completion_tokens: transcript.all().map(|opinion| opinion.completion_tokens).sum(),
            explanation: explanation(bisect),
            explaining,
        })
    }
}

fn explanation(bisect: &Bisect) -> Option<&Opinion> {
    let State::Found { culprit, .. } = *bisect.state() else {
        return None;
    };
    let explains =
        |said: &ModelMark| said.node == culprit && said.is_for_one_commit() && !said.opinion.reasoning.is_empty();
    let last = Transcript::new(bisect.case()).marks().rfind(explains)?;
    // A model that takes the culprit for innocent has explained nothing.
    (bisect.spec().side(last.mark) == Side::New).then_some(last.opinion)
}
