//! Which advice to seek next: a hint to work out, and a question for the model.

use polysect_proto::opinion::Kind;
use polysect_proto::{Opinion, Verdict, answer};
use polysect_search::{Node, Side};
use polysect_text::{count, key};
use tokio_util::sync::CancellationToken;

use super::advised::is_exhausted;
use super::facts::Facts;
use super::judge::Meaning;
use super::standing::View;
use super::{Bisect, Standing};
use crate::advice::{Errand, Question, SURE_PERCENT, Source, Task};

/// The model is left alone after this many questions in a row without an answer.
const FAILURES_IN_A_ROW: usize = 3;
/// Beside tests, it is asked no more once they have refuted this many of its answers, or once it is this sure.
const MOST_REFUTED: usize = 2;
const SURE_ENOUGH: f64 = 0.95;
/// In a wide range: how many commits are offered for the shortlist, and how many are read, beside tests and alone.
const OFFERED: usize = 150;
const READ: [usize; 2] = [8, 40];
/// Beside tests, a diff that is cut is worth only so many questions.
const MOST_CUT: usize = 10;
const MOST_FAILURES_READ: usize = 8;

pub(super) fn hint_key(spec: &polysect_proto::Spec, source: &str) -> String {
    key([
        source,
        &crate::range::span(spec).join(" "),
        &spec.symptom,
        &format!("{:?}", spec.suspects),
        &super::keys(spec).1,
    ])
}

impl Bisect {
    /// The place in the ledger of a step in which the bad end failed, and said something.
    fn failure_in(&self, facts: &Facts) -> Option<usize> {
        let said = |index: usize| {
            self.ledger.steps[index]
                .outcome
                .as_ref()
                .is_some_and(|outcome| !outcome.tail.is_empty())
        };
        facts
            .own()
            .find(|(index, node, fact)| *node == self.bad_end() && fact.meaning == Meaning::Bad && said(*index))
            .map(|(index, ..)| index)
    }

    /// How the key of a hint starts that was made for today's spec.
    pub(super) fn hint_key(&self, source: &str) -> String {
        hint_key(self.spec(), source)
    }

    /// The quickest first.
    pub(super) fn wanted_hint(&self, facts: &Facts) -> Option<(Source, String)> {
        let (spec, failure) = (self.spec(), self.failure_in(facts));
        let made = |source: &Source| {
            let start = self.hint_key(source.word());
            self.ledger.hints.iter().find_map(|hint| hint.key.strip_prefix(&start))
        };
        let deep = Source::Symptom { deep: true };
        let wanted = [
            (Source::Suspect, "", !spec.suspects.is_empty()),
            (
                Source::Symptom { deep: false },
                " messages",
                !spec.symptom.is_empty() && made(&deep).is_none(),
            ),
            (Source::Trace, "", failure.is_some()),
            (
                deep,
                if failure.is_some() {
                    " changes and output"
                } else {
                    " changes"
                },
                !spec.symptom.is_empty(),
            ),
        ];
        let (source, stage, _) = wanted
            .into_iter()
            .find(|(source, stage, useful)| *useful && made(source) != Some(stage))?;
        let key = self.hint_key(source.word()) + stage;
        Some((source, key))
    }

    pub fn next_hint(&self) -> Option<(Source, String)> {
        self.wanted_hint(&self.view().facts)
            .filter(|_| self.consults && self.is_open() && self.spec().check.is_empty())
    }

    /// Why the model is asked no more, with the reason for a halt. A resume gives it another chance.
    pub(super) fn model_trouble(&self) -> Option<(&'static str, String)> {
        let (model, all) = (self.spec().model.as_ref()?, || {
            self.ledger.opinions.iter().map(|(_, opinion)| opinion)
        });
        if self.requests_left() == 0 {
            return Some((
                "budget-spent",
                format!(
                    "the model has had its {}; --llm-max-requests raises that",
                    count(model.max_requests as usize, "request")
                ),
            ));
        }
        if all()
            .map(|opinion| opinion.prompt_tokens + opinion.completion_tokens)
            .sum::<u64>()
            + u64::from(model.prompt_tokens)
            > model.max_tokens
        {
            return Some((
                "budget-spent",
                format!(
                    "the model has had its {} tokens; --llm-max-tokens raises that",
                    model.max_tokens
                ),
            ));
        }
        let recent = self
            .asked()
            .rev()
            .take_while(|(turn, _)| *turn > self.ledger.resumed)
            .map(|(_, opinion)| opinion);
        let failed: Vec<&Opinion> = recent
            .filter(|opinion| !opinion.too_wide)
            .take_while(|opinion| !opinion.error.is_empty())
            .collect();
        let verdicts = failed
            .iter()
            .filter(|opinion| matches!(opinion.kind(), Kind::Range | Kind::Commit))
            .count();
        let last = failed
            .first()
            .filter(|last| last.fatal || verdicts >= FAILURES_IN_A_ROW)?;
        Some(("model-fails", format!("the model is asked no more: {}", last.error)))
    }

    fn requests_left(&self) -> u32 {
        let most = self.spec().model.as_ref().map_or(0, |model| model.max_requests);
        most.saturating_sub(self.ledger.opinions.iter().map(|(_, opinion)| opinion.requests).sum())
    }

    fn samples(&self, kind: Kind, node: Node) -> Vec<&Opinion> {
        let hash = self.range.hash(node);
        self.asked()
            .map(|(_, opinion)| opinion)
            .filter(|opinion| opinion.kind() == kind && opinion.commit == hash && !opinion.too_wide)
            .collect()
    }

    fn question_on(&self, kind: Kind, node: Node, base: Option<Node>) -> Question {
        let (commit, base) = (
            self.range.hash(node),
            base.map(|base| self.range.hash(base)).unwrap_or_default(),
        );
        Question {
            about: Opinion {
                kind: kind.into(),
                key: self.model_key(),
                commit,
                base,
                ..Opinion::default()
            },
            again: !self.samples(kind, node).is_empty(),
            only_if_it_fits: false,
            overflows: self.asked().filter(|(_, opinion)| opinion.too_long).count() as u32,
            among: Vec::new(),
            output: String::new(),
            requests_left: self.requests_left(),
        }
    }

    fn about_commit(&self, node: Node) -> Question {
        self.question_on(Kind::Commit, node, self.range.graph().parents(node).first().copied())
    }

    /// The diff starts at the nearest ancestor that a test or a person has seen to behave. The model's own word will
    /// not do: one wrong answer would hide the cause from every later diff.
    fn about_range(&self, view: &View, node: Node) -> Option<Question> {
        let tested = view
            .facts
            .own()
            .filter(|(_, _, fact)| view.now.findings.flaky.is_none() && view.side_of(self, fact) == Some(Side::Old))
            .map(|(_, node, _)| node);
        let marked = view
            .facts
            .marks
            .iter()
            .filter(|(_, kind)| **kind != answer::Kind::Skip && self.side(**kind == answer::Kind::Bad) == Side::Old)
            .map(|(node, _)| *node);
        let base = self.range.nearest_before(node, tested.chain(marked))?;
        Some(self.question_on(Kind::Range, node, Some(base)))
    }

    /// A failure whose last words differ from the bad end's.
    fn about_failure(&self, view: &View) -> Option<Question> {
        let outcome = |index: usize| self.ledger.steps[index].outcome.as_ref();
        let usual = outcome(self.failure_in(&view.facts)?)?.error;
        let read: Vec<&Opinion> = self
            .asked()
            .map(|(_, opinion)| opinion)
            .filter(|opinion| opinion.kind() == Kind::Failure)
            .collect();
        let is_new = |error: u64| {
            error != usual
                && read.iter().all(|opinion| {
                    self.ledger
                        .index(opinion.lease)
                        .and_then(outcome)
                        .is_none_or(|other| other.error != error)
                })
        };
        let odd = |(index, _, fact): &(usize, Node, &super::facts::Fact)| {
            fact.meaning == Meaning::Bad
                && outcome(*index).is_some_and(|outcome| is_new(outcome.error) && !outcome.tail.is_empty())
        };
        let (index, node, _) = view.facts.own().find(odd).filter(|_| read.len() < MOST_FAILURES_READ)?;
        let mut question = self.question_on(Kind::Failure, node, None);
        (question.about.lease, question.output) = (self.ledger.steps[index].grant.lease, outcome(index)?.tail.clone());
        Some(question)
    }

    /// In a range too wide for one diff: a shortlist, and then one commit's diff at a time.
    fn about_likeliest(&self) -> Option<Question> {
        let (graph, weights) = (self.range.graph(), &self.advice.weights);
        let mut likeliest: Vec<Node> = self
            .advice
            .left
            .iter()
            .filter(|&node| graph.parents(node).len() < 2 || self.spec().first_parent)
            .collect();
        likeliest.sort_by(|&a, &b| weights[b as usize].total_cmp(&weights[a as usize]));
        let shortlist = self
            .asked()
            .map(|(_, opinion)| opinion)
            .find(|opinion| opinion.kind() == Kind::Shortlist);
        // A model that needs the brief form is too small for a shortlist, or was tuned on marks alone.
        if shortlist.is_none() && self.spec().model.as_ref().is_some_and(|model| !model.brief) {
            let among = likeliest
                .iter()
                .take(OFFERED)
                .map(|&node| self.range.hash(node))
                .collect();
            return Some(Question {
                among,
                ..self.question_on(Kind::Shortlist, *likeliest.first()?, None)
            });
        }
        let read = self.advice.opinions.iter().filter(|opinion| opinion.alone).count();
        let listed = shortlist
            .iter()
            .flat_map(|opinion| &opinion.shortlist)
            .filter_map(|hash| self.range.node(hash))
            .filter(|&node| self.advice.left.contains(node));
        let unread = listed
            .chain(likeliest.iter().copied().take(OFFERED))
            .find(|&node| self.samples(Kind::Commit, node).is_empty());
        let accused = |node: &Node| {
            let samples = self.samples(Kind::Commit, *node);
            !is_exhausted(&samples)
                && samples.iter().any(|opinion| {
                    opinion.verdict() != Verdict::Unspecified
                        && self.side(opinion.verdict() == Verdict::Bad) == Side::New
                })
        };
        likeliest
            .first()
            .copied()
            .filter(accused)
            .or(unread)
            .filter(|_| read < READ[usize::from(self.has_no_test())])
            .map(|node| self.about_commit(node))
    }

    pub(super) fn open_question(&self, view: &View) -> Option<Question> {
        let (alone, (favourite, chance), advice) = (self.has_no_test(), self.favourite()?, &self.advice);
        if let Some(question) = self.about_failure(view) {
            return Some(question);
        }
        if !alone && (advice.refuted >= MOST_REFUTED || advice.left.len() <= 2) {
            return None;
        }
        // An answer that is not sure counts in full once another agrees with it.
        let last = self.asked().next_back().map(|(_, last)| last).filter(|last| {
            last.verdict() != Verdict::Unspecified && last.confidence < SURE_PERCENT && last.left_out.is_empty()
        });
        if let Some((last, node)) = last
            .and_then(|last| Some((last, self.range.node(&last.commit)?)))
            .filter(|(last, node)| last.kind() != Kind::Failure && self.samples(last.kind(), *node).len() == 1)
        {
            return Some(self.question_on(
                last.kind(),
                node,
                self.range.node(&last.base).filter(|_| !last.base.is_empty()),
            ));
        }
        if chance >= if alone { self.spec().confidence } else { SURE_ENOUGH } {
            // A model that repeats its mistakes agrees with itself too. So it must also see nothing in an empty diff,
            // and something in the favourite's.
            let control = if self.passes_control() {
                favourite
            } else {
                self.control()?
            };
            let question = if control == favourite {
                self.about_range(view, control)?
            } else {
                self.question_on(Kind::Range, control, Some(control))
            };
            return Some(question).filter(|_| alone && !is_exhausted(&self.samples(Kind::Range, control)));
        }
        let wide = self.asked().any(|(_, opinion)| opinion.too_wide);
        if wide
            && self
                .wanted_hint(&view.facts)
                .is_some_and(|(source, _)| matches!(source, Source::Symptom { .. }))
        {
            return None;
        }
        if let Some(question) = wide.then(|| self.about_likeliest()).flatten() {
            return Some(question);
        }
        let cut = self
            .asked()
            .filter(|(_, opinion)| opinion.kind() == Kind::Range && !opinion.left_out.is_empty())
            .count();
        let mut weights = vec![0.0; advice.weights.len()];
        advice
            .left
            .iter()
            .for_each(|node| weights[node as usize] = advice.weights[node as usize]);
        let spent: Vec<Node> = self
            .asked()
            .filter_map(|(_, opinion)| self.range.node(&opinion.commit))
            .filter(|&node| is_exhausted(&self.samples(Kind::Range, node)))
            .collect();
        let node = self
            .range
            .search
            .halve(&weights, |node| !spent.contains(&node))
            .filter(|_| alone || cut < MOST_CUT)?;
        Some(Question {
            only_if_it_fits: !wide,
            ..self.about_range(view, node)?
        })
    }

    pub fn next_question(&self) -> Option<Question> {
        let model = self
            .spec()
            .model
            .as_ref()
            .filter(|_| self.consults && self.spec().check.is_empty() && self.model_trouble().is_none())?;
        match *self.standing() {
            Standing::Open => self.open_question(self.view()),
            // The answer is not held back for a model that has yet to say anything.
            Standing::Found { culprit, .. } if !model.brief && !self.advice.opinions.is_empty() => {
                Some(self.about_commit(culprit)).filter(|question| !question.again)
            }
            _ => None,
        }
    }

    pub fn is_explaining(&self) -> bool {
        !self.is_open() && self.next_question().is_some()
    }

    /// The number of the step whose output advice reads.
    pub fn failure(&self) -> Option<usize> {
        self.failure_in(&self.view().facts).map(|index| index + 1)
    }

    pub fn errand(&self, task: Task, stop: CancellationToken) -> Errand {
        Errand {
            bisect: self.id.clone(),
            spec: self.spec().clone(),
            mirror: self.range.mirror.clone(),
            failure: self.failure(),
            task,
            stop,
        }
    }
}
