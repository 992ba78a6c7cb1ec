//! A suite's results as a table: a column for each tested commit, and a row for each group of tests.

use maud::{Markup, html};
use polysect_proto::{Grid, GridRow, Status, Tally, Verdict, short};
use polysect_text::count;
use polysect_text::safe::line;

use crate::widgets::{sign, tone};

const MIXED: &str = "◐";

pub fn chart(status: &Status, grid: &Grid) -> Markup {
    let name = |hash: &str| line(&status.spec().with_versions(short(hash)));
    let is_culprit = |hash: &str| status.culprits.iter().any(|cause| cause.commit().hash == hash);
    html! {
        .scroll tabindex="0" {
            table.grid {
                thead { tr {
                    th scope="col" { "Tests that behave alike" }
                    @for hash in &grid.commits { th.blamed[is_culprit(hash)] scope="col" { span { (name(hash)) } } }
                } }
                tbody {
                    @for row in &grid.rows {
                        tr {
                            th scope="row" { (label(row, &name)) }
                            @for (hash, tally) in grid.commits.iter().zip(&row.cells) {
                                (cell(*tally, &name(hash), *hash == row.culprit))
                            }
                        }
                    }
                }
            }
        }
        p.faint {
            "Oldest commit first. " (sign(Verdict::Good)) " passed, " (sign(Verdict::Bad)) " failed, " (MIXED) " both, "
            (sign(Verdict::Skip)) " no result; empty if the tests were not asked for. A frame marks the culprit."
            @if grid.rows_left_out > 0 { " Left out: " (count(grid.rows_left_out as usize, "smaller group")) "." }
        }
    }
}

fn label(row: &GridRow, name: &impl Fn(&str) -> String) -> Markup {
    html! {
        code title=(line(&row.test)) { (line(&row.test)) }
        span.faint {
            @if row.tests > 1 { "and " (row.tests - 1) " more; " }
            @if row.culprit.is_empty() { (row.standing) } @else {
                a href={ "#culprit-" (row.culprit) } { (name(&row.culprit)) }
            }
        }
    }
}

fn cell(tally: Tally, commit: &str, is_culprit: bool) -> Markup {
    let of = |verdict| (sign(verdict), tone(verdict));
    let (sign, tone) = match (tally.passed, tally.failed, tally.missing) {
        (0, 0, 0) => return html! { td {} },
        (0, 0, _) => of(Verdict::Skip),
        (0, ..) => of(Verdict::Bad),
        (_, 0, _) => of(Verdict::Good),
        _ => (MIXED, tone(Verdict::Halt)),
    };
    let runs = count((tally.passed + tally.failed + tally.missing) as usize, "run");
    let title = format!(
        "{commit}: failed in {} and passed in {} of {runs}",
        tally.failed, tally.passed
    );
    html! { td.(tone).blamed[is_culprit] title=(title) { (sign) } }
}
