//! Where a bisect stands, and which runs it needs whatever they would tell about the culprit.

use polysect_proto::event::What;
use polysect_proto::{Amendment, Halt, Overlay, Revert, overlay, short};
use polysect_search::{Assessment, Node, Side, Spans, State, Trouble, WorkerId};

use super::Bisect;
use super::facts::Facts;
use super::judge::Meaning;

/// With `--on-halt continue`, this many questions in a row halt all the same.
const QUESTIONS_IN_A_ROW: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Open,
    Found {
        culprit: Node,
        confidence: f64,
        verified: bool,
    },
    Ambiguous {
        candidates: Spans,
        confidence: f64,
    },
    Halted(Halt),
    Checked,
    Cancelled,
}

/// A run that must be made.
#[derive(Clone, Debug)]
pub struct Job {
    pub node: Node,
    pub overlays: Vec<Overlay>,
    pub clean: bool,
    /// The workers that may test it; any, if empty.
    pub on: Vec<WorkerId>,
    pub not_built_on: Option<WorkerId>,
    /// How many such runs are of use at once.
    pub times: usize,
}

impl Job {
    pub fn once(node: Node, overlays: Vec<Overlay>) -> Self {
        Self {
            node,
            overlays,
            clean: false,
            on: Vec::new(),
            not_built_on: None,
            times: 1,
        }
    }
}

pub struct View {
    pub facts: Facts,
    pub now: Assessment,
    pub standing: Standing,
    pub jobs: Vec<Job>,
    /// Whether the search may choose probes of its own.
    pub exploring: bool,
    /// The steps whose questions nobody has answered.
    pub questions: Vec<usize>,
    /// Whether the evidence itself is why it halted.
    pub stuck: bool,
    pub revert: Option<Revert>,
}

impl View {
    fn of(facts: Facts, now: Assessment, questions: Vec<usize>) -> Self {
        Self {
            facts,
            now,
            standing: Standing::Open,
            jobs: Vec::new(),
            exploring: false,
            questions,
            stuck: false,
            revert: None,
        }
    }
}

/// Something that must be recorded before the bisect's standing can be told.
pub type Decision = Box<What>;

impl Bisect {
    /// A view of no evidence, which stands in when the old one speaks of another range.
    pub(super) fn bare_view(&self) -> View {
        View::of(self.facts(), self.range.search.assess(&Default::default()), Vec::new())
    }

    pub(super) fn derive(&self, facts: Facts, at: u64) -> Result<View, Decision> {
        let mut questions: Vec<(usize, Node)> = Vec::new();
        for (index, node, fact) in facts.own() {
            if matches!(fact.meaning, Meaning::Halt(_)) && !facts.marks.contains_key(&node) {
                questions.push((index, node));
            }
        }
        questions.sort_by_key(|&(index, _)| self.ledger.steps[index].reported);

        let mut evidence = self.evidence(&facts);
        for &(_, node) in &questions {
            // An end is taken at the user's word for now, and asked about before any answer is given.
            match self.is_end(node) && self.spec().rules().continue_on_halt {
                true => drop(evidence.marks.insert(
                    node,
                    if node == self.range.graph().tip() {
                        Side::New
                    } else {
                        Side::Old
                    },
                )),
                false => evidence.unanswered.push(node),
            }
        }
        let now = self.range.search.assess(&evidence);
        let indices = questions.iter().map(|&(index, _)| index).collect();
        let mut view = View::of(facts, now, indices);

        if self.ledger.cancelled {
            view.standing = Standing::Cancelled;
        } else if !self.spec().check.is_empty() {
            self.check(&mut view);
        } else if self.has_no_test() {
            view.standing = self.by_model_alone(&view);
        } else if let Some(index) = self.needed_question(&view, &questions) {
            view.standing = Standing::Halted(self.question(&view, index));
        } else {
            self.conclude(&mut view)?;
            if view.standing == Standing::Open {
                // Another run of a commit whose verdict is waiting would only wait too.
                view.jobs.retain(|job| {
                    !view
                        .facts
                        .own()
                        .any(|(_, node, fact)| node == job.node && fact.meaning == Meaning::Waits)
                });
                view.jobs.splice(0..0, self.picture_jobs(&view.facts));
                view.jobs.extend(self.second_looks(&view));
            }
        }
        if view.standing == Standing::Open {
            let pressing = || {
                self.pressing_question(&view, &questions)
                    .map(|index| self.question(&view, index))
            };
            let overrun = || self.overrun(at).map(|spent| self.budget_spent(&view, &spent));
            if let Some(halt) = self.ledger.halted.clone().or_else(pressing).or_else(overrun) {
                view.standing = Standing::Halted(halt);
            }
        }
        Ok(view)
    }

    fn check(&self, view: &mut View) {
        let facts = &view.facts;
        let waits = facts.own().any(|(_, _, fact)| fact.meaning == Meaning::Waits);
        let mut nodes: Vec<Node> = self
            .spec()
            .check
            .iter()
            .filter_map(|hash| self.range.node(hash))
            .collect();
        nodes.extend(waits.then(|| self.bad_end()).filter(|end| !nodes.contains(end)));
        nodes.retain(|&node| {
            !facts
                .own()
                .any(|(_, tested, fact)| tested == node && fact.meaning != Meaning::Nothing)
        });
        view.jobs = nodes
            .into_iter()
            .map(|node| Job::once(node, facts.overlays.at(node)))
            .collect();
        view.jobs.extend(self.picture_jobs(facts));
        if view.jobs.is_empty() {
            view.standing = Standing::Checked;
        }
    }

    /// A question without whose answer the search cannot end.
    fn needed_question(&self, view: &View, questions: &[(usize, Node)]) -> Option<usize> {
        let graph = self.range.graph();
        let borders = |group: &Spans, node: Node| {
            group.contains(node) || group.iter().any(|member| graph.parents(member).contains(&node))
        };
        let needed = |&&(_, node): &&(usize, Node)| match (&view.now.state, &view.now.hidden) {
            (State::Stuck(Trouble::Untestable(end)), _) => *end == node,
            (State::Found { culprit, verified, .. }, _) => {
                self.is_end(node) || !verified && borders(&[*culprit].into_iter().collect(), node)
            }
            (State::Ambiguous { candidates, .. }, _) => self.is_end(node) || borders(candidates, node),
            (_, Some(hidden)) => hidden.contains(node),
            _ => false,
        };
        let (indices, nodes): (Vec<usize>, Vec<Node>) = questions.iter().filter(needed).copied().unzip();
        let worth = indices.into_iter().zip(if nodes.is_empty() {
            Vec::new()
        } else {
            self.range.search.bits(&view.now, &nodes)
        });
        worth.rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// A question that halts the bisect though the search could go round it.
    fn pressing_question(&self, view: &View, questions: &[(usize, Node)]) -> Option<usize> {
        let steps = &self.ledger.steps;
        let mut fresh = questions
            .iter()
            .map(|&(index, _)| index)
            .filter(|&index| steps[index].reported > self.ledger.attended());
        if !self.spec().rules().continue_on_halt {
            // The person is here, so an older question that halves the range is worth their while too.
            let telling = |&&(_, node): &&(usize, Node)| self.range.search.bits(&view.now, &[node])[0] > 0.8;
            return fresh
                .next()
                .or_else(|| questions.iter().find(telling).map(|&(index, _)| index));
        }
        let answered = view
            .facts
            .own()
            .filter(|(_, _, fact)| !matches!(fact.meaning, Meaning::Halt(_) | Meaning::Nothing));
        let answered: Vec<usize> = answered.map(|(index, ..)| steps[index].reported).collect();
        let fresh: Vec<usize> = fresh.collect();
        let unbroken = |run: &&[usize]| {
            !answered
                .iter()
                .any(|turn| (steps[run[0]].reported..steps[run[run.len() - 1]].reported).contains(turn))
        };
        let deadly = fresh
            .iter()
            .find(|&&index| view.facts.all[index].meaning == Meaning::Halt("commit-kills-rigs"));
        deadly
            .or(fresh.windows(QUESTIONS_IN_A_ROW).find(unbroken).map(|run| &run[0]))
            .copied()
    }

    fn conclude(&self, view: &mut View) -> Result<(), Decision> {
        // No answer, halt or repair may rest on a skip that could be one worker's fault.
        let checks = self.second_workers(&view.facts);
        match view.now.state.clone() {
            State::Found { verified: false, .. } | State::Ambiguous { .. } | State::Stuck(_) if !checks.is_empty() => {
                view.jobs = checks
            }
            State::Open if view.now.hidden.is_some() && !checks.is_empty() => view.jobs = checks,
            State::Open => {
                let repairing = view
                    .now
                    .hidden
                    .as_ref()
                    .map(|hidden| self.repair(view, hidden))
                    .transpose()?
                    .flatten();
                view.exploring = repairing.is_none();
                let job = |want: &polysect_search::Want| Job {
                    node: want.node,
                    overlays: view.facts.overlays.at(want.node),
                    clean: want.clean,
                    on: want.on.clone(),
                    not_built_on: None,
                    times: want.times,
                };
                view.jobs = view.now.wants.iter().map(job).chain(checks).chain(repairing).collect();
            }
            State::Ambiguous { candidates, confidence } => match self.repair(view, &candidates)? {
                Some(job) => view.jobs.push(job),
                None => {
                    view.jobs = self.controls(view, &candidates)?;
                    if view.jobs.is_empty() {
                        view.standing = Standing::Ambiguous { candidates, confidence };
                    }
                }
            },
            State::Found {
                culprit,
                confidence,
                verified,
            } => {
                view.jobs = self.controls(view, &[culprit].into_iter().collect())?;
                if view.jobs.is_empty() && self.spec().verify_revert {
                    match self.revert(view, culprit) {
                        Ok(revert) => view.revert = Some(revert),
                        Err(job) => view.jobs.push(job),
                    }
                }
                if view.jobs.is_empty() {
                    view.standing = Standing::Found {
                        culprit,
                        confidence,
                        verified,
                    };
                }
            }
            State::Graft { nodes, onto, merge } => {
                let content = self.range.hash(onto);
                let overlay = Overlay {
                    kind: overlay::Kind::Merge.into(),
                    name: format!("a merge with {}", short(&content)),
                    content,
                };
                let commits = nodes.iter().map(|node| self.range.hash(node)).collect();
                let amendment = Amendment {
                    overlay: Some(overlay),
                    commits,
                    origin: self.range.hash(merge),
                    ..Amendment::default()
                };
                if !self.ledger.amendments.contains(&amendment) {
                    return Err(What::Amendment(amendment).into());
                }
                (view.standing, view.stuck) = (Standing::Halted(self.trouble(view, Trouble::Undecided)), true);
            }
            State::Stuck(trouble) => {
                (view.standing, view.stuck) = (Standing::Halted(self.trouble(view, trouble)), true)
            }
        }
        Ok(())
    }
}
