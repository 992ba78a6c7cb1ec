//! What the trials of one or two models come to.

use std::collections::BTreeMap;

use polysect_coordinator::trial::{Asked, Attempt, Score};
use serde::Serialize;

use super::cases::Case;
use super::wilcoxon::{self, Wilcoxon};
use crate::show::{self, line};

type Way = (&'static str, fn(&Score) -> &Attempt);

const WAYS: [Way; 3] = [
    ("plain", |score| &score.plain),
    ("alone", |score| &score.alone),
    ("merged", |score| &score.merged),
];
/// The lower ends of the bins of confidence.
const BINS: [f64; 4] = [0.0, 0.6, 0.8, 0.95];

#[derive(Serialize)]
pub struct Report {
    models: Vec<Summary>,
    /// The second model against the first.
    comparison: Vec<Comparison>,
}

#[derive(Serialize)]
struct Summary {
    model: String,
    ways: Vec<WaySummary>,
    calibration: Vec<Bin>,
    calibration_error: Option<f64>,
    /// Means: with the symptom and no model, and merged.
    test_runs_without: Option<f64>,
    test_runs_with: Option<f64>,
    cases: Vec<CaseScore>,
}

#[derive(Serialize)]
struct CaseScore {
    name: String,
    category: String,
    culprit: String,
    #[serde(flatten)]
    score: Score,
}

#[derive(Serialize)]
struct WaySummary {
    way: &'static str,
    right: usize,
    /// It blamed another commit, or none.
    wrong: usize,
    undecided: usize,
    /// The mean, where it named a commit.
    claimed_confidence: Option<f64>,
    right_by_category: BTreeMap<String, usize>,
    steps: usize,
    step_accuracy: Option<f64>,
    seconds_per_step: Option<f64>,
    tokens_per_step: Option<f64>,
}

#[derive(Serialize)]
struct Bin {
    from: f64,
    steps: usize,
    confidence: f64,
    accuracy: f64,
}

#[derive(Serialize)]
struct Comparison {
    way: &'static str,
    measure: &'static str,
    #[serde(flatten)]
    test: Wilcoxon,
}

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

fn accuracy<'a>(steps: impl IntoIterator<Item = &'a Asked>) -> Option<f64> {
    mean(steps.into_iter().map(|step| f64::from(step.right)))
}

fn sum_up_way((way, attempt): Way, cases: &[CaseScore]) -> WaySummary {
    let attempts = || cases.iter().map(|case| attempt(&case.score));
    let steps = || attempts().flat_map(|attempt| &attempt.steps);
    let mut right_by_category = BTreeMap::<_, usize>::new();
    for case in cases {
        *right_by_category.entry(case.category.clone()).or_default() += usize::from(attempt(&case.score).right);
    }
    WaySummary {
        way,
        right: right_by_category.values().sum(),
        wrong: attempts()
            .filter(|attempt| !attempt.right && attempt.named.is_some())
            .count(),
        undecided: attempts().filter(|attempt| attempt.named.is_none()).count(),
        claimed_confidence: mean(attempts().filter_map(|attempt| attempt.confidence)),
        right_by_category,
        steps: steps().count(),
        step_accuracy: accuracy(steps()),
        seconds_per_step: mean(steps().map(|step| step.seconds)),
        tokens_per_step: mean(steps().map(|step| step.tokens as f64)),
    }
}

fn sum_up(model: String, cases: Vec<CaseScore>) -> Summary {
    let steps = cases
        .iter()
        .flat_map(|case| WAYS.iter().flat_map(|(_, attempt)| &attempt(&case.score).steps));
    let mut binned = BTreeMap::<usize, Vec<&Asked>>::new();
    for (step, confidence) in steps
        .filter(|step| step.fresh)
        .filter_map(|step| Some((step, step.confidence?)))
    {
        binned
            .entry(BINS.iter().rposition(|&from| confidence >= from).unwrap_or(0))
            .or_default()
            .push(step);
    }
    let bin = |(place, steps): (usize, Vec<&Asked>)| Bin {
        from: BINS[place],
        steps: steps.len(),
        confidence: mean(steps.iter().filter_map(|step| step.confidence)).unwrap_or(0.0),
        accuracy: accuracy(steps).unwrap_or(0.0),
    };
    let calibration: Vec<Bin> = binned.into_iter().map(bin).collect();
    Summary {
        model,
        ways: WAYS.into_iter().map(|way| sum_up_way(way, &cases)).collect(),
        calibration_error: mean(
            calibration
                .iter()
                .flat_map(|bin| vec![(bin.confidence - bin.accuracy).abs(); bin.steps]),
        ),
        calibration,
        test_runs_without: mean(cases.iter().map(|case| case.score.tests_only.test_runs as f64)),
        test_runs_with: mean(cases.iter().map(|case| case.score.merged.test_runs as f64)),
        cases,
    }
}

fn compare(first: &Summary, second: &Summary) -> Vec<Comparison> {
    let test = |(way, attempt): Way, measure, value: fn(&Attempt) -> Option<f64>| {
        let pairs = first.cases.iter().zip(&second.cases);
        let pairs = pairs.filter_map(|(a, b)| value(attempt(&a.score)).zip(value(attempt(&b.score))));
        Comparison {
            way,
            measure,
            test: wilcoxon::test(pairs),
        }
    };
    let mut tests: Vec<_> = WAYS
        .into_iter()
        .map(|way| test(way, "success", |attempt| Some(f64::from(attempt.right))))
        .collect();
    tests.push(test(WAYS[0], "step-accuracy", |attempt| accuracy(&attempt.steps)));
    tests.push(test(WAYS[2], "test-runs-saved", |attempt| {
        Some(-(attempt.test_runs as f64))
    }));
    tests
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))
}

impl Report {
    /// Each model's scores are in the order of the cases.
    pub fn new(cases: &[&Case], models: Vec<(String, Vec<Score>)>) -> Self {
        let scored = |(case, score): (&&Case, Score)| CaseScore {
            name: case.name.clone(),
            category: case.category.clone(),
            culprit: case.culprit.clone(),
            score,
        };
        let models: Vec<Summary> = models
            .into_iter()
            .map(|(model, scores)| sum_up(model, cases.iter().zip(scores).map(scored).collect()))
            .collect();
        let comparison = if let [first, second] = &models[..] {
            compare(first, second)
        } else {
            Vec::new()
        };
        Self { models, comparison }
    }

    pub fn print(&self) {
        self.models.iter().for_each(Summary::print);
        out!("plain: bisection that believes each mark. alone: polysect with no test. merged: polysect with tests.");
        let [first, second] = &self.models[..] else { return };
        out!(
            "\n{} against {}, by the paired Wilcoxon signed-rank test",
            line(&second.model),
            line(&first.model)
        );
        let row = |Comparison { way, measure, test }: &Comparison| {
            let verdict = if test.p < 0.05 { "significant" } else { "" };
            let p = if test.p < 0.001 {
                "<0.001".to_owned()
            } else {
                format!("{:.3}", test.p)
            };
            vec![
                format!("{way}, {}", measure.replace('-', " ")),
                test.better.to_string(),
                test.worse.to_string(),
                test.statistic.to_string(),
                p,
                verdict.to_owned(),
            ]
        };
        let heading = ["", "BETTER IN", "WORSE IN", "W", "P", ""].map(str::to_owned).to_vec();
        show::table(
            &[heading]
                .into_iter()
                .chain(self.comparison.iter().map(row))
                .collect::<Vec<_>>(),
        );
    }
}

impl Summary {
    fn print(&self) {
        let row = |name: &str, cell: &dyn Fn(&WaySummary) -> String| {
            [name.to_owned()]
                .into_iter()
                .chain(self.ways.iter().map(cell))
                .collect::<Vec<_>>()
        };
        let number =
            |value: Option<f64>, digits: usize| value.map_or("-".to_owned(), |value| format!("{value:.digits$}"));
        let (all, mut rows) = (self.cases.len(), vec![row(&self.model, &|way| way.way.to_uppercase())]);
        for category in self.ways[0].right_by_category.keys() {
            let size = self.cases.iter().filter(|case| case.category == *category).count();
            rows.push(row(&format!("  {category}"), &|way| {
                format!("{}/{size}", way.right_by_category[category])
            }));
        }
        rows.extend([
            row("Right", &|way| {
                format!("{}/{all}, {}", way.right, percent(Some(way.right as f64 / all as f64)))
            }),
            row("Blamed another commit", &|way| way.wrong.to_string()),
            row("Named none", &|way| way.undecided.to_string()),
            row("Confidence claimed", &|way| percent(way.claimed_confidence)),
            row("Steps", &|way| way.steps.to_string()),
            row("Right steps", &|way| percent(way.step_accuracy)),
            row("Seconds a step", &|way| number(way.seconds_per_step, 2)),
            row("Tokens a step", &|way| number(way.tokens_per_step, 0)),
        ]);
        show::table(&rows);
        let saved = self
            .test_runs_with
            .zip(self.test_runs_without)
            .map(|(with, without)| 1.0 - with / without);
        let (with, without) = (number(self.test_runs_with, 1), number(self.test_runs_without, 1));
        out!(
            "\nTest runs: {with} with the model and {without} without, so {} saved",
            percent(saved)
        );
        out!("Calibration error: {}", percent(self.calibration_error));
        for bin in &self.calibration {
            out!(
                "  {} answers at {} were right in {}",
                bin.steps,
                percent(Some(bin.confidence)),
                percent(Some(bin.accuracy))
            );
        }
        out!();
    }
}
