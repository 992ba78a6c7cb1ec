//! What a person's command has changed, in words.

use std::fmt;

use polysect_text::count;

use crate::event::{Answer, AnswerKind};
use crate::reply::Change;

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Answered(answer) => out.write_str(&describe(answer)),
            Self::TakenBack(answer) => write!(out, "taken back: {}", describe(answer)),
            Self::Contradicts {
                commit,
                mark,
                by_person,
            } => write!(
                out,
                "that contradicts {}, which {} {}; `polysect undo` takes the mark back",
                commit.short(),
                if *by_person { "is marked" } else { "tested" },
                mark.word()
            ),
            Self::MarkNamesNoTest => out
                .write_str("that does not say which tests fail there, so none is blamed on it; name them with --test"),
            Self::Retired(steps) => write!(out, "{} retired by the change", count(*steps, "earlier outcome")),
            Self::JudgedAnew(steps) => write!(out, "{} judged anew", count(*steps, "earlier outcome")),
            Self::RunAgain(steps) => write!(
                out,
                "{} to be run again, since no answer was given",
                count(*steps, "step")
            ),
            Self::NothingToCancel(state) => write!(out, "nothing to cancel: its state is {}", state.word()),
        }
    }
}

fn describe(answer: &Answer) -> String {
    let commit = answer.commit.short();
    let tests = match answer.tests.len() {
        0 => String::new(),
        tests => format!(" for {}", count(tests, "test")),
    };
    match answer.kind {
        AnswerKind::Mark(mark) => format!("{commit} is marked {}{tests}", mark.word()),
        AnswerKind::Skip => format!("{commit} is marked skip{tests}"),
        AnswerKind::Retry | AnswerKind::Undo => format!("{commit} is to be tested anew"),
    }
}
