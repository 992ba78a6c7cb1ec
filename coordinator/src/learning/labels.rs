//! A model's labels: which of them pass, and what a person's decision makes of one.

use polysect_proto::label::State;
use polysect_proto::opinion::Kind;
use polysect_proto::{Example, Label, Opinion, Spec, Verdict, decision};
use polysect_search::Node;
use polysect_text::key;

use crate::advice::shots::{self, Lesson};
use crate::advice::{Form, Prompt, Provider, Question, SURE_PERCENT};
use crate::range::Range;

pub fn id(spec: &Spec, commit: &str) -> String {
    key([&spec.source().key, commit, &spec.symptom, &spec.find_fix.to_string()])[..10].to_owned()
}

/// A label that has yet to be asked for.
pub fn draft(range: &Range, spec: &Spec, node: Node) -> Result<Label, String> {
    let base = range
        .graph()
        .parents(node)
        .first()
        .map(|&parent| range.hash(parent))
        .unwrap_or_default();
    let (opinion, prompt) = Question::on(Kind::Commit, base, range.hash(node)).pose(spec, &range.mirror, "");
    let Opinion {
        commit,
        base,
        diff,
        chat,
        error,
        ..
    } = opinion;
    prompt.ok_or(error)?;
    Ok(Label {
        id: id(spec, &commit),
        source_key: spec.source().key.clone(),
        origin: spec.source().origin.clone(),
        subject: range.commits.subject(&commit),
        symptom: spec.symptom.clone(),
        find_fix: spec.find_fix,
        diff,
        model: spec.model.clone(),
        example: Some(Example {
            chat,
            commit,
            base,
            ..Example::default()
        }),
        ..Label::default()
    })
}

fn answer(label: &Label, form: Form, mark: Verdict) -> String {
    form.answer(&label.symptom, mark, mark != Verdict::bad_if(label.find_fix))
}

fn settle(label: &mut Label, state: State, mark: Verdict, source: &str, answer: String) {
    let example = Example {
        mark: mark.into(),
        source: source.to_owned(),
        answer,
        ..label.example().clone()
    };
    (label.example, label.state) = (Some(example), state.into());
}

pub fn lesson(label: &Label) -> Option<Lesson> {
    (label.state() == State::Corrected).then(|| Lesson {
        question: label.example().chat.clone().unwrap_or_default().user,
        diff: label.diff.clone(),
        answers: [Form::Brief, Form::Verdict].map(|form| answer(label, form, label.example().mark())),
    })
}

pub fn decide(label: &mut Label, decision: Option<decision::What>) -> Result<(), &'static str> {
    let form = Form::of(&label.model.clone().unwrap_or_default());
    match decision {
        Some(decision::What::Discard(_)) => settle(label, State::Discarded, Verdict::Unspecified, "", String::new()),
        Some(decision::What::Mark(mark)) if [Verdict::Good, Verdict::Bad].map(i32::from).contains(&mark) => {
            let mark = Verdict::bad_if(mark == i32::from(Verdict::Bad));
            let state = if mark == label.proposed() {
                State::Accepted
            } else {
                State::Corrected
            };
            settle(label, state, mark, "human", answer(label, form, mark));
        }
        _ => return Err("a decision is good, bad or discard"),
    }
    Ok(())
}

/// What the model has cost so far.
#[derive(Default)]
pub struct Spent {
    pub requests: u32,
    pub tokens: u64,
}

/// Asks the model, unless it has been asked with these very lessons. Returns whether it was.
pub async fn ask(label: &mut Label, model_key: &str, lessons: &[Lesson], spent: &mut Spent) -> Result<bool, String> {
    let (model, chat) = (
        label.model.clone().unwrap_or_default(),
        label.example().chat.clone().unwrap_or_default(),
    );
    let (form, diff) = (Form::of(&model), label.diff.clone());
    let mut prompt = Prompt {
        chat,
        shots: Vec::new(),
        form,
        diff,
        left_out: String::new(),
        shown: 1.0,
    };
    let shots = shots::add(&mut prompt, &model, lessons);
    if label.state() != State::Unspecified && shots == label.shots {
        return Ok(false);
    }
    let provider = Provider {
        model: &model,
        key: model_key,
        most_requests: u32::MAX,
    };
    let mut samples: Vec<(Opinion, String)> = Vec::new();
    while samples.len() < label.samples as usize
        && samples.first().is_none_or(|(first, _)| first.confidence < SURE_PERCENT)
    {
        if spent.requests >= model.max_requests || spent.tokens >= model.max_tokens {
            return Err("the model has had all that --llm-max-requests and --llm-max-tokens allow".to_owned());
        }
        let mut opinion = Opinion::default();
        let reply = provider.answer(&prompt, &[], &mut opinion).await.unwrap_or_default();
        spent.requests += opinion.requests;
        spent.tokens += opinion.prompt_tokens + opinion.completion_tokens;
        provider.silence(&opinion).map_or(Ok(()), Err)?;
        samples.push((opinion, reply));
    }

    let votes = |opinion: &Opinion| {
        samples
            .iter()
            .filter(|(other, _)| other.verdict == opinion.verdict && other.error.is_empty())
            .count()
    };
    let (best, reply) = samples
        .iter()
        .rev()
        .max_by_key(|(opinion, _)| votes(opinion))
        .ok_or("no sample was asked for")?;
    // One answer is not consistent with anything, and a sure one among others that differ is not sure.
    let (confidence, consistency) = match samples.len() {
        1 => (best.confidence, 0),
        all => (0, (100 * votes(best) / all) as u32),
    };
    let state = if confidence.max(consistency) >= SURE_PERCENT {
        State::Passed
    } else {
        State::Queued
    };
    let answer = if form == Form::Brief {
        answer(label, form, best.verdict())
    } else {
        Form::object(reply).unwrap_or_default().to_owned()
    };
    settle(label, state, best.verdict(), "llm", answer);
    (label.proposed, label.confidence, label.consistency, label.shots) =
        (best.verdict, best.confidence, consistency, shots);
    label.reasoning = if best.error.is_empty() {
        &best.reasoning
    } else {
        &best.error
    }
    .clone();
    Ok(true)
}
