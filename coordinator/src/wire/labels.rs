//! Labels and examples.

use polysect_advice::examples::{Example, Source};
use polysect_advice::labels::{Decision, Label, State};
use polysect_proto as proto;
use polysect_proto::decision::What;

use super::advice::{read_chat, write_chat};
use super::spec::{read_model, write_model};
use super::values::{MARKS, Table, Unknown, by_word, read_optional, write_optional};

pub const STATES: Table<State, proto::label::State> = Table {
    what: "state of a label",
    rows: &[
        (State::Draft, proto::label::State::Unspecified),
        (State::Queued, proto::label::State::Queued),
        (State::Passed, proto::label::State::Passed),
        (State::Accepted, proto::label::State::Accepted),
        (State::Corrected, proto::label::State::Corrected),
        (State::Discarded, proto::label::State::Discarded),
    ],
};

pub fn read(label: proto::Label) -> Result<Label, Unknown> {
    Ok(Label {
        id: label.id,
        state: STATES.read(label.state)?,
        example: read_example(label.example.unwrap_or_default())?,
        source_key: label.source_key,
        origin: label.origin,
        subject: label.subject,
        symptom: label.symptom,
        find_fix: label.find_fix,
        diff: label.diff,
        model: read_model(label.model.unwrap_or_default()),
        keyed: label.keyed,
        samples: label.samples,
        proposed: MARKS.read(label.proposed)?,
        confidence: label.confidence,
        consistency: label.consistency,
        reasoning: label.reasoning,
        shots: label.shots,
    })
}

pub fn write(label: Label) -> proto::Label {
    proto::Label {
        id: label.id,
        state: STATES.write(label.state).into(),
        example: Some(write_example(label.example)),
        source_key: label.source_key,
        origin: label.origin,
        subject: label.subject,
        symptom: label.symptom,
        find_fix: label.find_fix,
        diff: label.diff,
        model: Some(write_model(label.model)),
        keyed: label.keyed,
        samples: label.samples,
        proposed: MARKS.write(label.proposed).into(),
        confidence: label.confidence,
        consistency: label.consistency,
        reasoning: label.reasoning,
        shots: label.shots,
    }
}

fn read_example(example: proto::Example) -> Result<Example, Unknown> {
    let read_source = |word: String| by_word("source of a mark", &word, &Source::ALL, Source::word);
    Ok(Example {
        chat: read_chat(example.chat.unwrap_or_default()),
        answer: example.answer,
        commit: example.commit.into(),
        base: read_optional(example.base),
        mark: MARKS.read(example.mark)?,
        source: read_optional(example.source).map(read_source).transpose()?,
    })
}

pub fn write_example(example: Example) -> proto::Example {
    proto::Example {
        chat: Some(write_chat(example.chat)),
        answer: example.answer,
        commit: example.commit.to_string(),
        base: write_optional(example.base.as_ref()),
        mark: MARKS.write(example.mark).into(),
        source: example.source.map_or("", Source::word).to_owned(),
    }
}

/// None unless it is good, bad or discard.
pub fn read_decision(what: Option<What>) -> Option<Decision> {
    match what? {
        What::Mark(mark) => MARKS.read(mark).ok()?.map(Decision::Mark),
        What::Discard(_) => Some(Decision::Discard),
    }
}
