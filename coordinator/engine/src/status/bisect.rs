//! The status of one bisect. `proto/polysect/v1/bisects.proto` describes each field.

use polysect_search::{Assessment, Node, Rates, Shift};

use super::many::{self, Cause, Grid, Unexplained};
use super::model::ModelReport;
use super::notes;
use super::probes::{self, Probe};
use super::repairs::{self, UsedRepair};
use crate::below::results::{Inside, Reduced};
use crate::bisect::loaded::Bisect;
use crate::bisect::pace::Pace;
use crate::case::Case;
use crate::halt::Halted;
use crate::ids::{BisectId, CommitId, Time};
use crate::inquiries::revert::RevertResult;
use crate::note::Note;
use crate::plan::steps::running_tests;
use crate::schedule::announcer;
use crate::schedule::entry::Entry;
use crate::schedule::waiting::Waiting;
use crate::spec::{Mark, Spec};
use crate::state::{State, StateKind};
use crate::verdict::signature::PassingLines;

/// How many of the likeliest commits are listed while the search is open.
const MOST_CANDIDATES: usize = 10;
/// How much of the signature is shown, and how many of the latest passes it is set against.
const SIGNATURE_LINES: usize = 5;
const PASSES_COMPARED: usize = 4;
/// How finely a stretch of the range is drawn.
const PARTS_OF_A_STRETCH: u32 = 120;
/// The close-up holds the culprit with at least this chance.
const CLOSE_UP_CHANCE: f64 = 0.8;

pub struct Status<'a> {
    pub id: &'a BisectId,
    pub spec: &'a Spec,
    pub state: StateKind,
    pub started: Time,
    pub working_ms: u64,
    pub commits: usize,
    pub culprit: Option<Culprit>,
    pub lead: Option<Lead>,
    pub candidates: Candidates,
    /// The lines that set the bad end's failure apart from passing runs.
    pub signature: Vec<String>,
    pub halted: Option<&'a Halted>,
    pub repairs: Vec<UsedRepair<'a>>,
    pub probes: Vec<Probe<'a>>,
    pub waiting: Option<&'a Waiting>,
    pub time_left_ms: u64,
    pub notes: Vec<Note>,
    pub flaky: Option<Rates>,
    pub revert: Option<&'a RevertResult>,
    /// Steps are still running, or a halt or the end has yet to be explained or announced.
    pub busy: bool,
    pub model: Option<ModelReport<'a>>,
    pub stretches: Vec<Stretch>,
    /// These four are for a bisect that seeks several culprits.
    pub culprits: Vec<Cause<'a>>,
    pub unexplained: Vec<Unexplained<'a>>,
    pub open_tests: usize,
    pub grid: Option<Grid<'a>>,
    /// The search below the culprit.
    pub inside: &'a [Inside],
    pub reduced: Option<&'a Reduced>,
}

pub struct Culprit {
    pub commit: CommitId,
    pub verified: bool,
    /// With `--metric`.
    pub shift: Option<Shift>,
}

/// The probable culprit, while there is no answer.
pub struct Lead {
    pub commit: CommitId,
    /// About how many more runs its proof takes, once that has begun.
    pub runs_left: Option<usize>,
}

pub struct Candidates {
    /// Each with its chance.
    pub listed: Vec<(CommitId, f64)>,
    /// The chance that the culprit is among those.
    pub confidence: f64,
    pub left: usize,
}

pub struct Stretch {
    pub first: u32,
    pub last: u32,
    pub chances: Vec<f64>,
}

impl<'a> Status<'a> {
    pub(crate) fn of(entry: &'a Entry, now: Time) -> Self {
        let bisect = &entry.bisect;
        let ledger = &bisect.ledger;
        let assessment = bisect.assessment();
        let commits = bisect.case().range.graph().commits();
        let ranking = assessment.ranking(MOST_CANDIDATES);
        let is_explaining = entry.errands.is_explaining(bisect);
        Self {
            id: &bisect.id,
            spec: bisect.spec(),
            state: bisect.state().kind(),
            started: ledger.started,
            working_ms: ledger.steps.working_ms(now),
            commits,
            culprit: culprit(bisect),
            lead: lead(bisect),
            signature: signature(bisect.case()),
            probes: probes::all(bisect, ranking.first().map(|&(node, _)| node), now),
            candidates: candidates(bisect, ranking),
            halted: bisect.top_state().halted(),
            repairs: repairs::used(bisect.case_of_steps()),
            waiting: entry.waiting.as_ref().filter(|_| bisect.is_running()),
            time_left_ms: if bisect.is_running() { time_left_ms(bisect) } else { 0 },
            notes: notes::all(bisect),
            flaky: assessment.findings.flaky,
            revert: bisect.view.conclusion.revert.as_ref(),
            busy: !ledger.steps.is_idle() || is_explaining || !announcer::untold(bisect).is_empty(),
            model: ModelReport::of(bisect, is_explaining),
            stretches: stretches(assessment, commits as Node),
            culprits: many::causes(bisect),
            unexplained: many::unexplained(bisect),
            open_tests: many::open_tests(bisect),
            grid: many::grid(bisect),
            inside: &bisect.descent.inside,
            reduced: bisect.descent.reduced.as_ref(),
        }
    }
}

fn culprit(bisect: &Bisect) -> Option<Culprit> {
    let State::Found { culprit, verified, .. } = *bisect.top_state() else {
        return None;
    };
    Some(Culprit {
        commit: bisect.case().range.commit(culprit),
        verified,
        shift: bisect.view.shift,
    })
}

fn lead(bisect: &Bisect) -> Option<Lead> {
    let (spec, assessment) = (bisect.spec(), bisect.assessment());
    let is_open = matches!(bisect.top_state(), State::Running | State::Halted(_) | State::Cancelled);
    // While the search is stuck, its ranking rests on results that make no sense.
    let may_have_lead = is_open && spec.has_test() && !spec.is_check() && !bisect.view.conclusion.stuck;
    let (node, runs_left) = assessment.lead().filter(|_| may_have_lead)?;
    Some(Lead {
        commit: bisect.case().range.commit(node),
        runs_left,
    })
}

fn signature(case: Case) -> Vec<String> {
    // A suite's output speaks of many failures. Each of its culprits has a message instead.
    let failure = case.outcomes(Mark::Bad, Some(case.bad_end())).next_back();
    let Some(failure) = failure.filter(|_| !case.spec.is_suite()) else {
        return Vec::new();
    };
    let passes = case.outcomes(Mark::Good, None).rev().take(PASSES_COMPARED);
    let lines = PassingLines::of(passes).telling_lines(failure).into_iter();
    lines.map(|(_, line)| line).take(SIGNATURE_LINES).collect()
}

fn candidates(bisect: &Bisect, ranking: Vec<(Node, f64)>) -> Candidates {
    let spec = bisect.spec();
    let with_hash = |(node, chance): (Node, f64)| (bisect.case().range.commit(node), chance);
    match *bisect.top_state() {
        State::Found {
            culprit, confidence, ..
        } => Candidates {
            listed: vec![with_hash((culprit, confidence))],
            confidence,
            left: 1,
        },
        State::Ambiguous {
            ref candidates,
            confidence,
        } => {
            let each = confidence / candidates.len() as f64;
            let listed = candidates.iter().map(|node| with_hash((node, each))).collect();
            Candidates {
                listed,
                confidence,
                left: candidates.len(),
            }
        }
        _ => {
            let left = bisect.assessment().candidates_left(spec.confidence);
            if spec.is_check() {
                return Candidates {
                    listed: Vec::new(),
                    confidence: 0.0,
                    left,
                };
            }
            let confidence = ranking.iter().map(|(_, chance)| chance).sum::<f64>().min(1.0);
            Candidates {
                listed: ranking.into_iter().map(with_hash).collect(),
                confidence,
                left,
            }
        }
    }
}

fn time_left_ms(bisect: &Bisect) -> u64 {
    let pace = Pace::of(&bisect.ledger);
    let slots = running_tests(&bisect.ledger).max(1) as f64;
    // Repeats add up in full, while probes that run together tell partly the same.
    let is_proving = bisect
        .active()
        .assessment()
        .lead()
        .is_some_and(|(_, runs)| runs.is_some());
    let runs_per_round = if is_proving { slots } else { (slots + 1.0).log2() };
    let runs_left: f64 = bisect
        .active()
        .view
        .sharing
        .iter()
        .map(|target| target.assessment.runs_left())
        .sum();
    let rounds = (runs_left / runs_per_round).ceil().max(1.0);
    // About half of the artifacts are built while a test runs.
    let build_ms = if bisect.spec().steps.has_artifacts() {
        pace.build_ms / 2.0
    } else {
        pace.build_ms
    };
    (rounds * (pace.test_ms + build_ms)) as u64
}

/// The whole range, and a close-up if the culprit likely lies in less than half of it.
fn stretches(assessment: &Assessment, commits: Node) -> Vec<Stretch> {
    let stretch = |from: Node, to: Node| Stretch {
        first: from + 1,
        last: to,
        chances: assessment.chances(from, to, PARTS_OF_A_STRETCH),
    };
    let (from, to) = assessment.extent(CLOSE_UP_CHANCE);
    let margin = (to - from) / 8 + 8;
    let (from, to) = (from.saturating_sub(margin), (to + margin).min(commits));
    let mut stretches = vec![stretch(0, commits)];
    if 2 * (to - from) < commits {
        stretches.push(stretch(from, to));
    }
    stretches
}
