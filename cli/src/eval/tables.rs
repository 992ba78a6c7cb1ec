//! Prints an evaluation's report as tables.

use polysect_text::safe::line;

use super::report::{Comparison, Report, Summary, WaySummary};
use crate::terminal::table;

const SIGNIFICANCE: f64 = 0.05;

pub fn print(report: &Report) {
    for summary in &report.models {
        table::print(ways_table(summary));
        print_savings_and_calibration(summary);
        out!();
    }
    out!("plain: bisection that believes each mark. alone: polysect with no test. merged: polysect with tests.");

    let [first, second] = &report.models[..] else { return };
    let (first, second) = (line(&first.model), line(&second.model));
    out!("\n{second} against {first}, by the paired Wilcoxon signed-rank test");
    let heading = ["", "BETTER IN", "WORSE IN", "W", "P", ""];
    table::print_under(heading, report.comparison.iter().map(comparison_row));
}

/// A column for each way.
fn ways_table(summary: &Summary) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |name: &str, cell: &dyn Fn(&WaySummary) -> String| {
        let mut row = vec![name.to_owned()];
        row.extend(summary.ways.iter().map(cell));
        rows.push(row);
    };
    add(&summary.model, &|way| way.way.to_uppercase());
    for category in summary.ways[0].right_by_category.keys() {
        let size = summary.cases.iter().filter(|case| case.category == *category).count();
        let right = |way: &WaySummary| format!("{}/{size}", way.right_by_category[category]);
        add(&format!("  {category}"), &right);
    }
    let cases = summary.cases.len();
    let share = |right: usize| percent(Some(right as f64 / cases as f64));
    add("Right", &|way| format!("{}/{cases}, {}", way.right, share(way.right)));
    add("Blamed another commit", &|way| way.wrong.to_string());
    add("Named none", &|way| way.undecided.to_string());
    add("Confidence claimed", &|way| percent(way.claimed_confidence));
    add("Steps", &|way| way.steps.to_string());
    add("Right steps", &|way| percent(way.step_accuracy));
    add("Seconds a step", &|way| number(way.seconds_per_step, 2));
    add("Tokens a step", &|way| number(way.tokens_per_step, 0));
    rows
}

fn print_savings_and_calibration(summary: &Summary) {
    let (with, without) = (summary.test_runs_with, summary.test_runs_without);
    let saved = percent(with.zip(without).map(|(with, without)| 1.0 - with / without));
    let (with, without) = (number(with, 1), number(without, 1));
    out!("\nTest runs: {with} with the model and {without} without, so {saved} saved");
    out!("Calibration error: {}", percent(summary.calibration_error));
    for bin in &summary.calibration {
        let (stated, right) = (percent(Some(bin.confidence)), percent(Some(bin.accuracy)));
        out!("  {} answers at {stated} were right in {right}", bin.steps);
    }
}

fn comparison_row(Comparison { way, measure, test }: &Comparison) -> [String; 6] {
    let p = if test.p < 0.001 {
        "<0.001".to_owned()
    } else {
        format!("{:.3}", test.p)
    };
    let remark = if test.p < SIGNIFICANCE { "significant" } else { "" };
    [
        format!("{way}, {}", measure.replace('-', " ")),
        test.better.to_string(),
        test.worse.to_string(),
        test.statistic.to_string(),
        p,
        remark.to_owned(),
    ]
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))
}

fn number(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.decimals$}"))
}
