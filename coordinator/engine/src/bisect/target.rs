//! A target: one search for one culprit. A plain bisect has one. A suite has one for each group of its tests.

use polysect_search::{Assessment, Evidence, Node};

use super::conclusion::{Conclusion, Grounds};
use super::questions::Questions;
use crate::advice::prior::Prior;
use crate::case::Case;
use crate::guards::guard::Requests;
use crate::inquiries::lookups::Lookups;
use crate::verdict::judged::Judged;

/// What all targets of a bisect have in common.
#[derive(Clone, Copy)]
pub struct Common<'a> {
    /// With the verdicts of the steps as a whole.
    pub steps: Case<'a>,
    pub guards: &'a Requests,
    pub prior: &'a Prior,
    pub lookups: &'a Lookups,
}

/// What sets one of several targets apart, beside its verdicts.
#[derive(Clone, Default)]
pub struct Aim {
    /// As in the search's evidence.
    pub error_share: Option<f64>,
    /// With `--all`: the culprits that were found before.
    pub earlier: Vec<Node>,
    /// Its tests depend on others, so only runs of the whole suite count.
    pub needs_whole_suite: bool,
}

pub struct Target {
    pub aim: Aim,
    pub judged: Judged,
    pub assessment: Assessment,
    pub questions: Questions,
    /// Its own, if it is one of several.
    pub conclusion: Conclusion,
}

impl<'a> Common<'a> {
    pub fn case(self, judged: &'a Judged) -> Case<'a> {
        Case { judged, ..self.steps }
    }

    pub fn assess(self, mut judged: Judged, aim: Aim) -> Target {
        let case = self.case(&judged);
        let questions = Questions::of(case);
        let mut evidence = Evidence {
            error_share: aim.error_share,
            named_shifts: aim.earlier.clone(),
            ..case.evidence()
        };
        questions.add_to(&mut evidence, case);
        let assessment = case.range.search.assess(&evidence);
        if !case.spec.steps.metric.is_empty() {
            let weighed: Vec<usize> = case.weighed().map(|(seen, _)| seen.index).collect();
            judged.place_numbers(&assessment.findings, &weighed);
        }
        Target {
            aim,
            judged,
            assessment,
            questions,
            conclusion: Conclusion::default(),
        }
    }

    pub fn grounds(self, target: &'a Target) -> Grounds<'a> {
        Grounds {
            case: self.case(&target.judged),
            steps: self.steps,
            assessment: &target.assessment,
            guards: self.guards,
            questions: &target.questions,
            prior: self.prior,
            lookups: self.lookups,
        }
    }
}
