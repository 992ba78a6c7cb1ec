//! The labelled diffs that one finished bisect yields.

use std::collections::{BTreeMap, HashSet};

use polysect_proto::opinion::Kind;
use polysect_proto::{Example, ExportRequest, Model, Opinion, Spec, Status, Verdict};
use polysect_search::Node;

use super::Truth;
use crate::StateDir;
use crate::advice::shots::Lesson;
use crate::advice::{self, Form, Question, SURE_PERCENT};
use crate::bisect::Ledger;
use crate::range::Range;

pub struct Finished {
    status: Status,
    ledger: Ledger,
    range: Range,
    truth: Truth,
}

impl Finished {
    /// None unless it has found its culprit.
    pub fn new(status: Status, ledger: Ledger, range: Range) -> Option<Self> {
        let truth = Truth::new(&range, &ledger.spec, &status.culprit.as_ref()?.hash)?;
        Some(Self {
            status,
            ledger,
            range,
            truth,
        })
    }

    /// The commits that a test or a person judged as the verified culprit implies, each with that source.
    fn judged(&self) -> BTreeMap<Node, &str> {
        let proved = self
            .status
            .probes
            .iter()
            .filter(|probe| self.status.verified && probe.counts && probe.agrees && probe.source != "llm");
        proved
            .filter_map(|probe| Some((self.range.node(&probe.commit)?, &*probe.source)))
            .collect()
    }

    fn opinions(&self) -> impl Iterator<Item = (Node, &Opinion)> {
        // A resume may have changed what is sought.
        let start = format!("The symptom: {}\n", self.ledger.spec.symptom);
        let opinions = self.ledger.opinions.iter().map(|(_, opinion)| opinion);
        opinions
            .filter(move |opinion| opinion.chat.as_ref().is_some_and(|chat| chat.user.starts_with(&start)))
            .filter(|opinion| !self.truth.is_misled(&self.range, opinion))
            .filter_map(|opinion| Some((Truth::asked(&self.range, opinion)?, opinion)))
    }

    fn answer(&self, form: Form, kind: Kind, node: Node) -> String {
        form.answer(
            &self.ledger.spec.symptom_or_test(),
            self.truth.mark(kind, node),
            self.truth.is_changed(kind, node),
        )
    }

    /// The model's verdicts that the tests have refuted.
    pub fn lessons(&self) -> Vec<Lesson> {
        let refuted = self.opinions().filter(|(node, opinion)| {
            self.status.verified
                && ![Verdict::Unspecified, self.truth.mark(opinion.kind(), *node)].contains(&opinion.verdict())
        });
        let lesson = |(node, opinion): (Node, &Opinion)| Lesson {
            question: opinion.chat.clone().unwrap_or_default().user,
            diff: opinion.diff.clone(),
            answers: [Form::Brief, Form::Verdict].map(|form| self.answer(form, opinion.kind(), node)),
        };
        refuted.map(lesson).collect()
    }

    /// The diffs that `run` would show of a judged commit: from the older end, from the nearest commit that behaves
    /// like that end, and its own change unless the change sought is older.
    fn diffs(&self, node: Node, judged: &BTreeMap<Node, &str>) -> Vec<Question> {
        let unchanged = judged
            .keys()
            .copied()
            .filter(|&other| !self.truth.changed[other as usize]);
        let parent = self.range.graph().parents(node).first().copied();
        let bases = [
            (Kind::Range, self.range.nearest_before(node, [])),
            (Kind::Range, self.range.nearest_before(node, unchanged)),
            (
                Kind::Commit,
                parent.filter(|_| node == self.truth.culprit || !self.truth.changed[node as usize]),
            ),
        ];
        let question = |(kind, base): (Kind, Option<Node>)| {
            Some(Question::on(kind, self.range.hash(base?), self.range.hash(node)))
        };
        bases.into_iter().filter_map(question).collect()
    }

    /// What the bad end printed when it first failed and said something.
    fn failure(&self, state: &StateDir) -> String {
        let failed = self.status.probes.iter().filter(|probe| {
            probe.commit == self.ledger.spec.bad && probe.number > 0 && probe.verdict() == Verdict::Bad
        });
        let mut outputs = failed.map(|probe| advice::output(&state.step(&self.status.id, probe.number as usize)));
        outputs.find(|output| !output.is_empty()).unwrap_or_default()
    }

    pub fn examples(&self, request: &ExportRequest, state: &StateDir) -> Result<Vec<Example>, String> {
        let usual = Model {
            prompt_tokens: Model::PROMPT_TOKENS,
            ..Model::default()
        };
        let own = self.ledger.spec.model.clone().unwrap_or(usual);
        let (brief, prompt_tokens) = (
            request.brief.unwrap_or(own.brief),
            request.prompt_tokens.unwrap_or(own.prompt_tokens),
        );
        let model = Model {
            brief,
            prompt_tokens,
            ..own.clone()
        };
        let spec = Spec {
            symptom: self.ledger.spec.symptom_or_test(),
            model: Some(model.clone()),
            ..self.ledger.spec.clone()
        };
        let (judged, output) = (self.judged(), self.failure(state));
        let pose = |question: &Question| match question.pose(&spec, &self.range.mirror, &output) {
            (opinion, None) => Err(opinion.error),
            (opinion, Some(_)) => Ok(opinion),
        };

        let mut posed = Vec::new();
        for (node, opinion) in self.opinions() {
            let mark = self.truth.mark(opinion.kind(), node);
            let proved = judged
                .get(&node)
                .copied()
                .filter(|_| mark == self.truth.mark(Kind::Range, node));
            let sure = opinion.verdict() == mark && opinion.confidence >= SURE_PERCENT;
            let Some(source) = proved.or(sure.then_some("llm")) else {
                continue;
            };
            // A resume may have changed the form, which the system's part tells.
            let fresh = pose(&Question::on(
                opinion.kind(),
                opinion.base.clone(),
                opinion.commit.clone(),
            ))?;
            let system = |opinion: &Opinion| opinion.chat.as_ref().map(|chat| chat.system.clone());
            posed.push((
                node,
                if model == own && system(opinion) == system(&fresh) {
                    opinion.clone()
                } else {
                    fresh
                },
                source,
            ));
        }
        for (&node, &source) in judged.range(..=self.range.graph().tip()) {
            for question in self.diffs(node, &judged) {
                posed.push((node, pose(&question)?, source));
            }
        }
        posed.sort_by_key(|(.., source)| *source == "llm");
        let (mut seen, mut examples) = (HashSet::new(), Vec::new());
        for (node, opinion, source) in posed {
            let (kind, chat) = (opinion.kind(), opinion.chat.unwrap_or_default());
            if seen.insert(chat.user.clone()) {
                examples.push(Example {
                    chat: Some(chat),
                    answer: self.answer(Form::of(&model), kind, node),
                    commit: opinion.commit,
                    base: opinion.base,
                    mark: self.truth.mark(kind, node).into(),
                    source: source.to_owned(),
                });
            }
        }
        Ok(examples)
    }
}
