//! `polysect report`.

use crate::support::history::{BUG, BUILD, HOSTILE, JUDGE, Plan};
use crate::support::json::notes;
use crate::support::lab::Lab;
use crate::support::shell::quoted;

#[test]
fn a_report_has_the_evidence_and_a_command_that_repeats_the_bisect() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 12, 7));
    let test = format!("{JUDGE} || {{ echo 'it broke <b>\n```'; exit 1; }}");
    lab.run(&format!(
        "-j 2 --notify 'true secret' --build {} --test {}",
        quoted(BUILD),
        quoted(&test)
    ))
    .found(&history[7]);
    let markdown = lab
        .call("report")
        .exits(0)
        .says(&history[7])
        .says("is **good**")
        .says("-syntax error")
        .says("` local `")
        .says("-fine\n+broken")
        .says("Time spent: ")
        .stdout;
    assert!(markdown.contains("````text\nit broke <b>\n```\n````") && !markdown.contains("secret"));
    let command = markdown
        .split_once("`sh\npolysect run")
        .unwrap()
        .1
        .trim_end()
        .trim_end_matches('`');
    lab.call(&format!("run --json {command}")).found(&history[7]);

    let html = lab
        .call("report --format html")
        .exits(0)
        .says(&history[7])
        .says("it broke &lt;b&gt;")
        .says("-syntax error")
        .says("+broken")
        .stdout;
    assert!(
        ["<script", "<form", "href=\"/", "src=\"/", "http:"]
            .iter()
            .all(|outside| !html.contains(outside))
    );
}

#[test]
fn a_hostile_subject_stays_text_and_a_cosmetic_culprit_is_warned_of() {
    let (lab, history) = Lab::of(Plan::new().line(
        8,
        &[
            (1, ("a.c", "int x; // fine\n")),
            (8, ("a.c", "int  x; // broken\n")),
            (8, ("README.md", "words\n")),
        ],
    ));
    history.git(&format!("commit -q --amend -m {}", quoted(HOSTILE)));
    assert_eq!(
        notes(&lab.run("--test '! grep -qs broken a.c'").exits(0).json()),
        ["cosmetic-culprit"]
    );
    lab.call("report")
        .says(&format!("``` {HOSTILE} ```"))
        .says("only comments");
    assert!(
        !lab.call("report --format html")
            .says("&lt;img src=x")
            .says("only comments")
            .stdout
            .contains("<img")
    );
}

#[test]
fn a_diff_past_the_limit_is_cut_between_files() {
    let large = "a line\n".repeat(100_000);
    let changes = [(2, ("a", &*large)), (2, ("b", &*large)), (2, BUG)];
    let (lab, history) = Lab::of(Plan::new().line(3, &changes));
    lab.run(&lab.test(JUDGE)).says("a  +100000 -0").found(&history[2]);
    let report = lab.call("report").says("+++ b/a").says("It changes 2 more files");
    assert!(!report.stdout.contains("+++ b/b"));
}
