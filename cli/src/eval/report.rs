//! The figures that the scores of one or two models come to. These types are also the report's JSON.

use std::collections::BTreeMap;

use polysect_coordinator::trial::{Asked, Attempt, Score};
use serde::Serialize;

use super::cases::Case;
use super::wilcoxon::{self, Wilcoxon};

/// The lower ends of the bins of confidence.
const BINS: [f64; 4] = [0.0, 0.6, 0.8, 0.95];

/// A way to use a model in a bisect.
#[derive(Clone, Copy)]
enum Way {
    /// Bisection that believes each mark.
    Plain,
    /// polysect with no test.
    Alone,
    /// polysect with tests.
    Merged,
}

impl Way {
    const ALL: [Self; 3] = [Self::Plain, Self::Alone, Self::Merged];

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Alone => "alone",
            Self::Merged => "merged",
        }
    }

    fn attempt(self, case: &CaseScore) -> &Attempt {
        match self {
            Self::Plain => &case.score.plain,
            Self::Alone => &case.score.alone,
            Self::Merged => &case.score.merged,
        }
    }
}

pub struct ModelScores {
    pub model: String,
    pub cases: Vec<CaseScore>,
}

#[derive(Serialize)]
pub struct CaseScore {
    name: String,
    pub category: String,
    culprit: String,
    #[serde(flatten)]
    score: Score,
}

impl CaseScore {
    pub fn new(case: &Case, score: Score) -> Self {
        Self {
            name: case.name.clone(),
            category: case.category.clone(),
            culprit: case.culprit.clone(),
            score,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub models: Vec<Summary>,
    /// The second model against the first.
    pub comparison: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Summary {
    pub model: String,
    pub ways: Vec<WaySummary>,
    pub calibration: Vec<Bin>,
    pub calibration_error: Option<f64>,
    /// The mean with the symptom and no model.
    pub test_runs_without: Option<f64>,
    /// The mean of the merged way.
    pub test_runs_with: Option<f64>,
    pub cases: Vec<CaseScore>,
}

#[derive(Serialize)]
pub struct WaySummary {
    pub way: &'static str,
    pub right: usize,
    /// It blamed another commit.
    pub wrong: usize,
    /// It blamed none.
    pub undecided: usize,
    /// The mean, where it named a commit.
    pub claimed_confidence: Option<f64>,
    pub right_by_category: BTreeMap<String, usize>,
    pub steps: usize,
    pub step_accuracy: Option<f64>,
    pub seconds_per_step: Option<f64>,
    pub tokens_per_step: Option<f64>,
}

/// The answers that stated about the same confidence.
#[derive(Serialize)]
pub struct Bin {
    from: f64,
    pub steps: usize,
    pub confidence: f64,
    pub accuracy: f64,
}

#[derive(Serialize)]
pub struct Comparison {
    pub way: &'static str,
    pub measure: &'static str,
    #[serde(flatten)]
    pub test: Wilcoxon,
}

impl Report {
    /// The models must have the same cases, in the same order.
    pub fn new(scores: Vec<ModelScores>) -> Self {
        let models: Vec<Summary> = scores.into_iter().map(sum_up).collect();
        let comparison = match &models[..] {
            [first, second] => compare(first, second),
            _ => Vec::new(),
        };
        Self { models, comparison }
    }
}

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sum = 0.0;
    let mut count = 0.0;
    for value in values {
        sum += value;
        count += 1.0;
    }
    (count > 0.0).then(|| sum / count)
}

fn accuracy<'a>(steps: impl IntoIterator<Item = &'a Asked>) -> Option<f64> {
    mean(steps.into_iter().map(|step| f64::from(step.right)))
}

fn sum_up(ModelScores { model, cases }: ModelScores) -> Summary {
    let calibration = calibration(&cases);
    // Each answer counts once, with the gap of its bin.
    let gaps = |bin: &Bin| std::iter::repeat_n((bin.confidence - bin.accuracy).abs(), bin.steps);
    Summary {
        model,
        ways: Way::ALL.into_iter().map(|way| sum_up_way(way, &cases)).collect(),
        calibration_error: mean(calibration.iter().flat_map(gaps)),
        calibration,
        test_runs_without: mean(cases.iter().map(|case| case.score.tests_only.test_runs as f64)),
        test_runs_with: mean(cases.iter().map(|case| case.score.merged.test_runs as f64)),
        cases,
    }
}

fn sum_up_way(way: Way, cases: &[CaseScore]) -> WaySummary {
    let attempts = || cases.iter().map(|case| way.attempt(case));
    let steps = || attempts().flat_map(|attempt| &attempt.steps);
    let is_wrong = |attempt: &&Attempt| !attempt.right && attempt.named.is_some();
    let mut right_by_category = BTreeMap::<_, usize>::new();
    for case in cases {
        *right_by_category.entry(case.category.clone()).or_default() += usize::from(way.attempt(case).right);
    }
    WaySummary {
        way: way.name(),
        right: right_by_category.values().sum(),
        wrong: attempts().filter(is_wrong).count(),
        undecided: attempts().filter(|attempt| attempt.named.is_none()).count(),
        claimed_confidence: mean(attempts().filter_map(|attempt| attempt.confidence)),
        right_by_category,
        steps: steps().count(),
        step_accuracy: accuracy(steps()),
        seconds_per_step: mean(steps().map(|step| step.seconds)),
        tokens_per_step: mean(steps().map(|step| step.tokens as f64)),
    }
}

/// The ways share answers, so only an answer's first use counts.
fn calibration(cases: &[CaseScore]) -> Vec<Bin> {
    let attempts = cases.iter().flat_map(|case| Way::ALL.map(|way| way.attempt(case)));
    let mut binned = BTreeMap::<usize, Vec<&Asked>>::new();
    for step in attempts.flat_map(|attempt| &attempt.steps) {
        if step.fresh
            && let Some(confidence) = step.confidence
        {
            let index = BINS.iter().rposition(|&from| confidence >= from).unwrap_or(0);
            binned.entry(index).or_default().push(step);
        }
    }
    let to_bin = |(index, steps): (usize, Vec<&Asked>)| Bin {
        from: BINS[index],
        steps: steps.len(),
        confidence: mean(steps.iter().filter_map(|step| step.confidence)).unwrap_or(0.0),
        accuracy: accuracy(steps).unwrap_or(0.0),
    };
    binned.into_iter().map(to_bin).collect()
}

fn compare(first: &Summary, second: &Summary) -> Vec<Comparison> {
    // A higher value is better.
    let test = |way: Way, measure, value: fn(&Attempt) -> Option<f64>| {
        let cases = first.cases.iter().zip(&second.cases);
        let pairs = cases.filter_map(|(a, b)| value(way.attempt(a)).zip(value(way.attempt(b))));
        Comparison {
            way: way.name(),
            measure,
            test: wilcoxon::test(pairs),
        }
    };
    let success = |attempt: &Attempt| Some(f64::from(attempt.right));
    let runs_saved = |attempt: &Attempt| Some(-(attempt.test_runs as f64));
    let mut tests = Vec::from(Way::ALL.map(|way| test(way, "success", success)));
    tests.push(test(Way::Plain, "step-accuracy", |attempt| accuracy(&attempt.steps)));
    tests.push(test(Way::Merged, "test-runs-saved", runs_saved));
    tests
}
