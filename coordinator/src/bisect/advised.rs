//! What advice comes to: a prior for the search, and with no test, the answer itself.

use std::collections::HashMap;

use polysect_proto::opinion::Kind;
use polysect_proto::{Hint, ModelReport, Opinion, Probe, Verdict, answer, short};
use polysect_search::{Node, Side, Spans};
use polysect_text::{count, key};

use super::facts::Facts;
use super::judge::Meaning;
use super::ledger::Turn;
use super::standing::{Job, View};
use super::{Bisect, Standing};
use crate::advice::SURE_PERCENT;

/// Advice gets at most this share of the prior, so that wrong advice costs about one run.
const SHARE: f64 = 0.5;
/// The chance that an answer is right: when it counts in full, when it does not, and when it says that a diff which
/// was cut changes nothing.
const FULL: f64 = 0.95;
const UNSURE: f64 = 0.65;
const CUT: f64 = 0.55;
const DIFFS_SHOWN: usize = 8;
/// A model repeats its own mistakes, so a question is asked no more once one mark leads by this much. If its answers
/// differ, it is asked more often than that.
const LEAD: usize = 3;
const MOST_SAMPLES: usize = 9;

pub(super) fn model_key(spec: &polysect_proto::Spec) -> String {
    let model = spec.model.clone().unwrap_or_default();
    key([&model.url, &model.name, &spec.symptom, &spec.find_fix.to_string()])
}

/// By how many answers one mark leads the other.
fn lead(samples: &[&Opinion]) -> usize {
    let said = |verdict: Verdict| samples.iter().filter(|opinion| opinion.verdict() == verdict).count();
    said(Verdict::Bad).abs_diff(said(Verdict::Good))
}

/// Whether asking this once more is of no use.
pub(super) fn is_exhausted(samples: &[&Opinion]) -> bool {
    let unanswered = samples
        .iter()
        .filter(|opinion| opinion.verdict() == Verdict::Unspecified)
        .count();
    lead(samples) + unanswered >= LEAD || samples.len() >= MOST_SAMPLES
}

#[derive(Default)]
pub(super) struct Advice {
    /// What the prior was last made of.
    made_of: Option<(Vec<String>, usize, usize)>,
    /// The commits that tests and marks leave.
    pub left: Spans,
    /// Each commit's chance by the hints and the model. Empty with no model.
    pub weights: Vec<f64>,
    pub opinions: Vec<polysect_search::Opinion>,
    /// How many of those that count in full have been proved wrong.
    pub refuted: usize,
}

impl Bisect {
    pub fn has_no_test(&self) -> bool {
        self.spec().steps().test.is_empty()
    }

    pub(super) fn model_key(&self) -> String {
        model_key(self.spec())
    }

    /// The questions to today's model about today's symptom.
    pub(super) fn asked(&self) -> impl DoubleEndedIterator<Item = &(Turn, Opinion)> + Clone {
        let key = self.model_key();
        self.ledger
            .opinions
            .iter()
            .filter(move |(_, opinion)| opinion.key == key)
    }

    fn verdicts(&self) -> impl DoubleEndedIterator<Item = (Turn, Node, &Opinion)> {
        let verdicts = self.asked().filter(|(_, opinion)| {
            matches!(opinion.kind(), Kind::Range | Kind::Commit) && opinion.verdict() != Verdict::Unspecified
        });
        verdicts.filter_map(|(turn, opinion)| Some((*turn, self.range.node(&opinion.commit)?, opinion)))
    }

    fn weighed_opinions(&self) -> Vec<polysect_search::Opinion> {
        let mut samples = HashMap::<(Node, bool), Vec<&Opinion>>::new();
        for (_, node, opinion) in self.verdicts() {
            samples
                .entry((node, opinion.kind() == Kind::Commit))
                .or_default()
                .push(opinion);
        }
        let mut weighed = Vec::new();
        for ((node, alone), samples) in samples {
            let agree = lead(&samples) > 1;
            for opinion in samples {
                let side = self.side(opinion.verdict() == Verdict::Bad);
                let trust = if side == Side::Old && !opinion.left_out.is_empty() {
                    CUT
                } else if agree || opinion.confidence >= SURE_PERCENT {
                    FULL
                } else {
                    UNSURE
                };
                weighed.push(polysect_search::Opinion {
                    node,
                    side,
                    alone,
                    trust,
                });
            }
        }
        weighed.sort_by_key(|opinion| (opinion.node, opinion.alone));
        weighed
    }

    /// Each commit's share of what `--path` and the hints say; None if they say nothing.
    fn hinted(&self, hints: &[&Hint]) -> Option<Vec<f64>> {
        let graph = self.range.graph();
        let listed = |hint: &&Hint| {
            hint.commits
                .iter()
                .zip(&hint.weights)
                .filter_map(|(hash, weight)| Some((self.range.node(hash)?, *weight)))
                .collect()
        };
        let mut lists: Vec<Vec<(Node, f64)>> = hints
            .iter()
            .map(listed)
            .chain([self.range.touching.iter().map(|node| (node, 1.0)).collect()])
            .collect();
        lists
            .iter_mut()
            .for_each(|list| list.retain(|(node, weight)| *node <= graph.tip() && *weight > 0.0));
        lists.retain(|list| !list.is_empty());
        let mut shares = vec![0.0; if lists.is_empty() { return None } else { graph.commits() }];
        for list in &lists {
            let total = list.iter().map(|(_, weight)| weight).sum::<f64>() * lists.len() as f64;
            list.iter()
                .for_each(|(node, weight)| shares[*node as usize] += weight / total);
        }
        Some(shares)
    }

    /// The prior is over the whole range, and is not renewed for the part that is left: refuted advice is spent.
    pub(super) fn take_advice(&mut self, facts: &Facts) {
        if self.spec().model.is_some() {
            let (left, opinions) = (self.range.search.left(&self.evidence(facts)), self.weighed_opinions());
            let refuted = opinions
                .iter()
                .filter(|opinion| opinion.trust == FULL && self.range.search.refutes(&left, opinion))
                .count();
            (self.advice.left, self.advice.opinions, self.advice.refuted) = (left, opinions, refuted);
        }
        let hints: Vec<&Hint> = self
            .ledger
            .hints
            .iter()
            .filter(|hint| hint.key.starts_with(&self.hint_key(&hint.source)))
            .collect();
        let made_of = Some((
            hints.iter().map(|hint| hint.key.clone()).collect(),
            self.advice.opinions.len(),
            self.advice.refuted,
        ));
        if made_of == self.advice.made_of {
            return;
        }
        let (hinted, even) = (self.hinted(&hints), 1.0 / self.range.graph().commits() as f64);
        self.advice.made_of = made_of;
        if self.spec().model.is_none() {
            return hinted
                .into_iter()
                .for_each(|hinted| self.range.search.advise(&hinted, SHARE));
        }
        let is_silent = hinted.is_none() && self.advice.opinions.is_empty();
        let hinted = hinted.unwrap_or_else(|| vec![even; self.range.graph().commits()]);
        self.advice.weights = hinted
            .iter()
            .map(|share| SHARE * share + (1.0 - SHARE) * even)
            .collect();
        self.range.search.weigh(&mut self.advice.weights, &self.advice.opinions);
        if self.has_no_test() {
            self.range.search.advise(&self.advice.weights, 1.0);
        } else if !is_silent {
            let weight = if self.advice.opinions.is_empty() {
                0.0
            } else {
                0.9 * 0.5f64.powi(self.advice.refuted as i32)
            };
            let advice: Vec<f64> = hinted
                .iter()
                .zip(&self.advice.weights)
                .map(|(hinted, judged)| (1.0 - weight) * hinted + weight * judged)
                .collect();
            self.range.search.advise(&advice, SHARE);
        }
    }

    /// The commit that the model's answers and the marks leave likeliest, with its chance.
    pub(super) fn favourite(&self) -> Option<(Node, f64)> {
        let left = || {
            self.advice
                .left
                .iter()
                .map(|node| (node, self.advice.weights[node as usize]))
        };
        let total: f64 = left().map(|(_, weight)| weight).sum();
        left()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(node, weight)| (node, weight / total))
    }

    /// Whether the model has put a commit like this on that side. One that never does could not have told them apart.
    fn has_said(&self, side: Side) -> bool {
        self.advice.opinions.iter().any(|opinion| opinion.side == side)
    }

    /// An old end. Its diff from itself is empty, so the right answer about it is known without a test.
    pub(super) fn control(&self) -> Option<Node> {
        Some(self.range.graph().ends().next()?.0)
    }

    pub(super) fn passes_control(&self) -> bool {
        let control = self.control();
        let said = |side| {
            self.advice
                .opinions
                .iter()
                .filter(|opinion| (Some(opinion.node), opinion.side) == (control, side))
                .count()
        };
        control.is_none() && self.has_said(Side::Old) || said(Side::Old) > said(Side::New)
    }

    pub(super) fn by_model_alone(&self, view: &View) -> Standing {
        let Some((culprit, confidence)) = self.favourite() else {
            return Standing::Halted(self.trouble(view, polysect_search::Trouble::Undecided));
        };
        let marked = |node: &Node, side: Side| {
            view.facts
                .marks
                .get(node)
                .is_some_and(|kind| *kind != answer::Kind::Skip && self.side(*kind == answer::Kind::Bad) == side)
        };
        let verified = marked(&culprit, Side::New)
            && self
                .range
                .graph()
                .parents(culprit)
                .iter()
                .all(|parent| marked(parent, Side::Old));
        let discerning = self.has_said(Side::Old) && self.has_said(Side::New);
        let sure = confidence >= self.spec().confidence;
        if verified || sure && discerning && self.passes_control() {
            return Standing::Found {
                culprit,
                confidence,
                verified,
            };
        }
        let (reason, why) = match self.model_trouble() {
            Some(trouble) => trouble,
            None if self.open_question(view).is_some() || self.wanted_hint(&view.facts).is_some() => {
                return Standing::Open;
            }
            None if discerning && sure => (
                "undecided",
                "the model does not take an empty diff for harmless, so it cannot judge this".to_owned(),
            ),
            None if discerning => (
                "undecided",
                "the model's answers do not settle on one commit".to_owned(),
            ),
            None => (
                "undecided",
                "the model gives one answer whatever it is shown, so it cannot judge this".to_owned(),
            ),
        };
        Standing::Halted(self.halt(reason, "", None, format!("{why}. With a --test, a model is not needed")))
    }

    /// The failures that the model takes for something other than the symptom.
    fn doubted(&self) -> impl Iterator<Item = &(Turn, Opinion)> {
        self.asked().filter(|(_, opinion)| {
            opinion.kind() == Kind::Failure && opinion.verdict() == Verdict::Good && opinion.confidence >= SURE_PERCENT
        })
    }

    /// One more run, from clean, of each of those that still matters.
    pub(super) fn second_looks(&self, view: &View) -> Vec<Job> {
        let look = |(turn, opinion): &(Turn, Opinion)| {
            let node = self
                .range
                .node(&opinion.commit)
                .filter(|node| !self.spec().deterministic && !view.facts.marks.contains_key(node))?;
            let later = |(index, tested, fact): (usize, Node, &super::facts::Fact)| {
                tested == node && self.ledger.steps[index].granted > *turn && fact.meaning != Meaning::Nothing
            };
            (!view.facts.own().any(later)).then(|| Job {
                clean: true,
                ..Job::once(node, view.facts.overlays.at(node))
            })
        };
        self.doubted().filter_map(look).collect()
    }

    pub(super) fn explanation(&self, culprit: Node) -> Option<&Opinion> {
        let explains = |opinion: &Opinion| opinion.kind() == Kind::Commit && !opinion.reasoning.is_empty();
        self.verdicts()
            .rfind(|(_, node, opinion)| *node == culprit && explains(opinion))
            .map(|(.., opinion)| opinion)
    }

    pub(super) fn model_report(&self) -> Option<ModelReport> {
        self.spec().model.as_ref()?;
        let all = || self.ledger.opinions.iter().map(|(_, opinion)| opinion);
        let explanation = if let Standing::Found { culprit, .. } = self.standing() {
            self.explanation(*culprit)
        } else {
            None
        };
        // A model that takes the culprit for innocent has explained nothing.
        let explanation = explanation
            .filter(|opinion| self.side(opinion.verdict() == Verdict::Bad) == Side::New)
            .cloned()
            .unwrap_or_default();
        Some(ModelReport {
            answers: self.verdicts().count() as u32,
            refuted: self
                .advice
                .opinions
                .iter()
                .filter(|opinion| self.range.search.refutes(&self.advice.left, opinion))
                .count() as u32,
            requests: all().map(|opinion| opinion.requests).sum(),
            prompt_tokens: all().map(|opinion| opinion.prompt_tokens).sum(),
            completion_tokens: all().map(|opinion| opinion.completion_tokens).sum(),
            explanation: explanation.reasoning,
            fix: explanation.fix,
            explaining: self.is_explaining(),
        })
    }

    /// `expected` gives the verdict that the likeliest culprit implies.
    pub(super) fn model_probes(&self, expected: impl Fn(Node) -> Verdict) -> Vec<(Turn, Probe)> {
        let recent = self
            .verdicts()
            .rev()
            .take(DIFFS_SHOWN)
            .last()
            .map_or(0, |(turn, ..)| turn);
        let probe = |(turn, node, opinion): (Turn, Node, &Opinion)| {
            let alone = opinion.kind() == Kind::Commit;
            let read = if alone {
                "its own change".to_owned()
            } else {
                format!("the changes since {}", short(&opinion.base))
            };
            let cut = if opinion.left_out.is_empty() {
                String::new()
            } else {
                format!(", without {}", opinion.left_out)
            };
            let probe = Probe {
                commit: opinion.commit.clone(),
                subject: self.range.commits.subject(&opinion.commit),
                verdict: opinion.verdict,
                reason: format!("the model read {read}{cut}"),
                source: "llm".to_owned(),
                reasoning: opinion.reasoning.clone(),
                diff: if turn >= recent {
                    opinion.diff.clone()
                } else {
                    String::new()
                },
                // Tells two answers about one commit apart.
                started: self.ledger.started + turn as u64,
                counts: self.has_no_test() && (!alone || self.side(opinion.verdict() == Verdict::Bad) == Side::New),
                agrees: opinion.verdict() == expected(node),
                ..Probe::default()
            };
            (turn, probe)
        };
        self.verdicts().map(probe).collect()
    }

    pub(super) fn model_notes(&self) -> Vec<(&'static str, String)> {
        let doubt = |(_, opinion): &(Turn, Opinion)| {
            (
                "different-failure",
                format!(
                    "the model takes the failure at {} for another than the symptom: {}",
                    short(&opinion.commit),
                    opinion.reasoning
                ),
            )
        };
        let mut notes: Vec<_> = self.doubted().map(doubt).collect();
        notes.extend(
            self.model_trouble()
                .filter(|_| !self.has_no_test())
                .map(|(_, why)| ("model-stopped", why)),
        );
        let cut: Vec<&Opinion> = self
            .verdicts()
            .map(|(.., opinion)| opinion)
            .filter(|opinion| !opinion.left_out.is_empty())
            .collect();
        if let Some(last) = cut.last().filter(|_| !self.is_open()) {
            notes.push((
                "diff-cut",
                format!(
                    "{} did not fit the model's prompt; the last left out {}",
                    count(cut.len(), "diff"),
                    last.left_out
                ),
            ));
        }
        notes
    }
}
