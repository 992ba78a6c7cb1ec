//! From the search's assessment, the guards and the inquiries to a state, and to the runs that are needed next.

use polysect_search::{Assessment, Node, Spans, Trouble};

use super::questions::Questions;
use super::{budget, troubles};
use crate::advice::alone;
use crate::advice::prior::Prior;
use crate::case::Case;
use crate::event::{Amendment, Event};
use crate::guards::guard::Requests;
use crate::halt::{Halt, Halted};
use crate::ids::Time;
use crate::inquiries::control::Control;
use crate::inquiries::lookups::{Lookup, Lookups};
use crate::inquiries::progress::Progress;
use crate::inquiries::repair::Repair;
use crate::inquiries::revert::{Revert, RevertResult};
use crate::request::Request;
use crate::spec::{Overlay, OverlayKind};
use crate::state::State;
use crate::verdict::meaning::Verdict;

#[derive(Default)]
pub struct Conclusion {
    pub state: State,
    /// The runs that come before any probe, in order.
    pub requests: Vec<Request>,
    /// Whether the search may choose probes of its own.
    pub exploring: bool,
    /// Whether the bisect has halted because of its evidence.
    pub stuck: bool,
    pub revert: Option<RevertResult>,
    /// While this is set, the other fields are not known yet.
    pub pending: Option<Pending>,
}

pub enum Pending {
    /// A decision, which must be recorded first.
    Record(Event),
    LookUp(Lookup),
}

impl Conclusion {
    fn of(state: impl Into<State>) -> Self {
        Self {
            state: state.into(),
            ..Self::default()
        }
    }

    fn needs(requests: Vec<Request>) -> Self {
        Self {
            requests,
            ..Self::default()
        }
    }

    fn after(pending: Pending) -> Self {
        Self {
            pending: Some(pending),
            ..Self::default()
        }
    }

    fn is_open(&self) -> bool {
        self.state == State::Running && self.pending.is_none()
    }

    /// Waits for an inquiry, and goes on with its result once it is done.
    fn awaiting<T>(progress: Progress<T>, then: impl FnOnce(T) -> Self) -> Self {
        match progress {
            Progress::Needs(requests) => Self::needs(requests),
            Progress::LooksUp(lookup) => Self::after(Pending::LookUp(lookup)),
            Progress::Done(result) => then(result),
        }
    }
}

/// All that a conclusion is drawn from.
pub struct Grounds<'a> {
    pub case: Case<'a>,
    pub assessment: &'a Assessment,
    pub guards: &'a Requests,
    pub questions: &'a Questions,
    pub prior: &'a Prior,
    pub lookups: &'a Lookups,
}

impl Grounds<'_> {
    pub fn conclude(&self, now: Time) -> Conclusion {
        let case = self.case;
        let mut conclusion = if case.ledger.actions.cancelled {
            Conclusion::of(State::Cancelled)
        } else if case.spec.is_check() {
            self.check()
        } else if !case.spec.has_test() {
            let state = alone::state(case, self.assessment, self.prior);
            Conclusion::of(state.unwrap_or_else(|| troubles::halt(case, self.assessment, Trouble::Undecided).into()))
        } else if let Some(question) = self.questions.needed(case, self.assessment) {
            Conclusion::of(question.halt(case))
        } else {
            self.with_guards(self.search())
        };
        if conclusion.is_open()
            && let Some(halted) = self.interruption(now)
        {
            conclusion.state = halted.into();
        }
        conclusion
    }

    /// A halt of a search that could go on.
    fn interruption(&self, now: Time) -> Option<Halted> {
        let case = self.case;
        if let Some(halted) = &case.ledger.halted {
            return Some(halted.clone());
        }
        if let Some(question) = self.questions.pressing(case, self.assessment) {
            return Some(question.halt(case));
        }
        let budget = budget::spent(case.ledger, now)?;
        let commits_left = self.assessment.candidates_left(case.spec.confidence);
        Some(Halt::BudgetSpent { budget, commits_left }.anywhere())
    }

    fn check(&self) -> Conclusion {
        let case = self.case;
        let mut nodes: Vec<Node> = case
            .spec
            .check
            .iter()
            .filter_map(|commit| case.range.node(commit))
            .collect();
        let awaits_bad_end = case.observations().any(|seen| seen.verdict == Verdict::Waiting);
        if awaits_bad_end && !nodes.contains(&case.bad_end()) {
            nodes.push(case.bad_end());
        }
        let untested = nodes.into_iter().filter(|&node| case.at(node).next().is_none());
        let requests: Vec<Request> = untested
            .map(|node| case.request(node))
            .chain(self.guards.first.clone())
            .collect();
        if requests.is_empty() {
            Conclusion::of(State::Checked)
        } else {
            Conclusion::needs(requests)
        }
    }

    fn with_guards(&self, mut conclusion: Conclusion) -> Conclusion {
        if conclusion.is_open() {
            // Another run of a commit whose verdict is waiting would only wait too.
            let is_waiting = |node: Node| self.case.at(node).any(|seen| seen.verdict == Verdict::Waiting);
            conclusion.requests.retain(|request| !is_waiting(request.node));
            conclusion.requests.splice(0..0, self.guards.first.iter().cloned());
            conclusion.requests.extend(self.guards.last.iter().cloned());
        }
        conclusion
    }

    fn search(&self) -> Conclusion {
        use polysect_search::State::{Ambiguous, Found, Graft, Open, Stuck};

        let rests_on_skips = match self.assessment.state {
            Found { verified, .. } => !verified,
            Ambiguous { .. } | Stuck(_) => true,
            Open => self.assessment.hidden.is_some(),
            Graft { .. } => false,
        };
        if rests_on_skips && !self.guards.skip_checks.is_empty() {
            return Conclusion::needs(self.guards.skip_checks.clone());
        }
        match self.assessment.state {
            Open => self.open(),
            Found {
                culprit,
                confidence,
                verified,
            } => self.found(
                culprit,
                State::Found {
                    culprit,
                    confidence,
                    verified,
                },
            ),
            Ambiguous {
                ref candidates,
                confidence,
            } => {
                let state = State::Ambiguous {
                    candidates: candidates.clone(),
                    confidence,
                };
                self.repair(candidates, || self.control(candidates, || Conclusion::of(state)))
            }
            Graft { ref nodes, onto, merge } => self.graft(nodes, onto, merge),
            Stuck(trouble) => self.stuck(trouble),
        }
    }

    fn open(&self) -> Conclusion {
        let explore = || Conclusion {
            exploring: true,
            ..Conclusion::default()
        };
        let mut conclusion = match &self.assessment.hidden {
            Some(hidden) => self.repair(hidden, explore),
            None => explore(),
        };
        let of_search = self.assessment.wants.iter().map(|request| Request {
            clean: request.clean,
            on: request.on.clone(),
            times: request.times,
            ..self.case.request(request.node)
        });
        conclusion
            .requests
            .splice(0..0, of_search.chain(self.guards.skip_checks.iter().cloned()));
        conclusion
    }

    fn found(&self, culprit: Node, state: State) -> Conclusion {
        self.control(&Spans::from_iter([culprit]), || {
            if !self.case.spec.verify_revert {
                return Conclusion::of(state);
            }
            let revert = Revert::new(self.case, culprit).advance(self.assessment, self.lookups);
            Conclusion::awaiting(revert, |result| Conclusion {
                revert: Some(result),
                ..Conclusion::of(state)
            })
        })
    }

    fn repair(&self, group: &Spans, if_hopeless: impl FnOnce() -> Conclusion) -> Conclusion {
        Conclusion::awaiting(
            Repair::new(self.case, self.lookups).advance(group),
            |repair| match repair {
                Some(amendment) => Conclusion::after(Pending::Record(Event::Amendment(amendment))),
                None => if_hopeless(),
            },
        )
    }

    fn control(&self, answer: &Spans, if_it_stands: impl FnOnce() -> Conclusion) -> Conclusion {
        Conclusion::awaiting(
            Control::new(self.case, self.assessment, answer).advance(),
            |suspect| match suspect {
                Some(patch) => Conclusion::after(Pending::Record(Event::Distrusted(patch.content))),
                None => if_it_stands(),
            },
        )
    }

    fn graft(&self, branch: &Spans, onto: Node, merge: Node) -> Conclusion {
        let range = self.case.range;
        let onto = range.commit(onto);
        let name = format!("a merge with {}", onto.short());
        let amendment = Amendment {
            overlay: Overlay {
                kind: OverlayKind::Merge,
                content: onto.to_string(),
                name,
            },
            commits: range.commits(branch.iter()),
            origin: range.commit(merge),
            parent: None,
            files: Vec::new(),
        };
        if self.case.ledger.decisions.amendments.contains(&amendment) {
            return self.stuck(Trouble::Undecided);
        }
        Conclusion::after(Pending::Record(Event::Amendment(amendment)))
    }

    fn stuck(&self, trouble: Trouble) -> Conclusion {
        Conclusion {
            stuck: true,
            ..Conclusion::of(troubles::halt(self.case, self.assessment, trouble))
        }
    }
}
