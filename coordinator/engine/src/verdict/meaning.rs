//! Verdicts, and the reasons for them. `words/reasons.rs` puts a reason into words.

use crate::halt::QuestionKind;
use crate::spec::{Mark, Rule};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Mark(Mark),
    Skip,
    Number(f64),
    /// A suite wrote its report. Each group of its tests reads its own verdict from that.
    Results,
    /// Only a person can judge it.
    Question(QuestionKind),
    /// It depends on what the ends have yet to show.
    Waiting,
    /// The step is running, only built, or had a fault.
    None,
    /// The step was run under a spec or an answer that no longer holds.
    Retired,
}

impl Verdict {
    pub const GOOD: Self = Self::Mark(Mark::Good);
    pub const BAD: Self = Self::Mark(Mark::Bad);

    /// Whether the test gave a mark, a number or a report.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Mark(_) | Self::Number(_) | Self::Results)
    }

    pub fn is_question(self) -> bool {
        matches!(self, Self::Question(_))
    }

    /// Whether the commit could not be judged.
    pub fn is_untestable(self) -> bool {
        self == Self::Skip || self.is_question()
    }

    pub fn because(self, reason: Reason) -> Judgement {
        Judgement { verdict: self, reason }
    }
}

impl From<Rule> for Verdict {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Good => Self::GOOD,
            Rule::Bad => Self::BAD,
            Rule::Skip => Self::Skip,
            Rule::Halt => Self::Question(QuestionKind::ExitCode),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Running,
    Built,
    /// The way in which the step ended is the whole reason.
    Ending,
    CommandChanged,
    TestAgain,
    LimitRaised,
    LogCut,
    MatchesBadIf,
    MatchesGoodIf,
    LacksBadIf,
    Measured(f64),
    NoNumber,
    LikeBadEnd,
    UnlikeBadEnd,
    AwaitsBadEnd,
    NoPicture,
    AwaitsEndPictures,
    Picture(Likeness),
    /// The commit has taken down a rig this many times.
    TookDownRigs(usize),
    LostAgents(usize),
    /// It failed on a rig in the same way before.
    Again,
    /// It ran beside another step, and steps disturb each other.
    Overlapped,
    Outage,
    /// A suite's report is the reason.
    Reported,
    NoReport,
    /// The report breaks off before any test has failed.
    CutBeforeFailure,
    /// The test failed, with the nth of the messages that it has had.
    FailedWith(u8),
    /// The report has no result for the test.
    TestMissing,
    /// Nor has any older commit's, so the test was added later.
    TestNotYetAdded,
}

/// Which known picture a picture is like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    End(Mark),
    Marked(Mark),
    Neither,
}
