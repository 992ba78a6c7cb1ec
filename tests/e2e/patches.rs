//! Known build fixes, and those that polysect finds by itself.

use crate::support::history::{BUG, BUILD, JUDGE, Plan, library};
use crate::support::json::{list, notes, probes, text};
use crate::support::lab::Lab;
use crate::support::shell::{quoted, read, sh};

fn steps(lab: &Lab) -> String {
    format!("-j 2 --build {} {}", quoted(BUILD), lab.test(JUDGE))
}

#[test]
fn patches_are_taken_as_each_tool_writes_them() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 10, 5));
    let (before, fix) = (&history[9], &history[10]);
    history.git(&format!(
        "show {before}:library >../library.orig && git show {fix}:library >../library"
    ));
    let plain = history.git(&format!("diff {before} {fix}"));
    let forms: [Vec<u8>; 7] = [
        history.git(&format!("show {fix}")).into(),
        history.git(&format!("format-patch --stdout -1 {fix}")).into(),
        history.git(&format!("diff --no-prefix {before} {fix}")).into(),
        sh(&lab.root, "diff -u library.orig library || true").into(),
        format!("\u{feff}{}", plain.trim_end().replace('\n', "\r\n")).into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        plain.into(),
    ];
    for form in forms {
        let patch = lab.write("fix.patch", form);
        lab.run(&format!(
            "--no-repair --deterministic --patch {}^..{before}={patch} {}",
            history[4],
            steps(&lab)
        ))
        .found(&history[5]);
    }
}

#[test]
fn picks_and_patches_apply_in_the_order_given() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 10, 7));
    let patch = lab.write(
        "after.patch",
        "--- a/library\n+++ b/library\n@@ -19,3 +19,3 @@\n line 19\n-line 20\n+patched\n line 21\n",
    );
    // The patch changes the line that the pick puts back.
    let pick = format!("--pick {}:{}", history[4], history[10]);
    let patch = format!("--patch good..main={patch}");
    lab.run(&format!("--no-repair {pick} {patch} {}", steps(&lab)))
        .found(&history[7]);
    lab.run(&format!("--no-repair {patch} {pick} {}", steps(&lab)))
        .halted("patch-fails");
}

#[test]
fn a_pick_follows_a_rename() {
    let broken = library().replace("line 20\n", "syntax error\n");
    let [moved, mended] = [&broken, &library()].map(|text| text.replace("line 18\n", "line eighteen\n"));
    let changes = [
        (4, ("library", &*broken)),
        (7, BUG),
        (10, ("library", "")),
        (10, ("core", &*moved)),
        (13, ("core", &*mended)),
    ];
    let (lab, history) = Lab::of(Plan::new().line(16, &changes));
    let flags = format!("--no-repair --build '! grep -r \"syntax error\" *' {}", lab.test(JUDGE));
    lab.run(&format!("--pick {}:{} {flags}", history[4], history[13]))
        .found(&history[7]);
}

#[test]
fn a_backport_is_recognised_even_after_its_line_has_changed() {
    let [broken, reworded] = ["syntax error\n", "line twenty\n"].map(|text| library().replace("line 20\n", text));
    let changes = [
        (2, ("library", &*broken)),
        (5, ("library", &*library())),
        (7, ("library", &*reworded)),
        (11, BUG),
    ];
    let mut plan = Plan::new().line(16, &changes);
    let fix = plan.commit(&[3], &[("library", &library())]);
    let (lab, history) = Lab::of(plan);
    let pick = format!("--pick {}:{}", history[2], history[fix]);
    lab.run(&format!("--no-repair --bad {} {pick} {}", history[16], steps(&lab)))
        .found(&history[11]);
}

#[test]
fn a_pick_with_no_break_goes_only_where_the_build_fails() {
    let (lab, history) = Lab::of(Plan::unbuildable(10, 30, 17));
    let result = lab
        .run(&format!("--no-repair --pick {} {}", history[30], steps(&lab)))
        .found(&history[17]);
    for probe in probes(&result) {
        let is_broken = (10..30).contains(&history.number(text(&probe["commit"])));
        assert_eq!(list(&probe["patches"]).len(), usize::from(is_broken), "{probe}");
    }
}

#[test]
fn a_patch_that_does_not_apply_halts_until_it_is_mended() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 10, 7));
    let patch = lab.write(
        "fix.patch",
        "--- a/library\n+++ b/library\n@@ -1,2 +1,2 @@\n nowhere\n-to be\n+found\n",
    );
    let halt = lab
        .run(&format!(
            "--no-repair --patch {}..{}={patch} {}",
            history[3],
            history[9],
            steps(&lab)
        ))
        .halted("patch-fails");
    assert!(read(format!("{}/library", text(&halt["checkout"]))).contains("syntax error"));
    lab.write("fix.patch", history.git(&format!("show {}", history[10])));
    lab.call("resume --json").found(&history[7]);
}

#[test]
fn untestable_commits_give_exactly_the_candidates() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 10, 7));
    let result = lab.run(&format!("--no-repair {}", steps(&lab))).exits(3).json();
    assert_eq!(
        result["candidates"],
        serde_json::json!((4..=10).map(|number| &history[number]).collect::<Vec<_>>())
    );
    lab.call("resume --json --no-repair=no").found(&history[7]);
}

#[test]
fn a_repair_is_found_for_a_build_or_an_exit_125_and_its_flag_repeats_it() {
    let (lab, history) = Lab::of(Plan::unbuildable(10, 40, 22));
    lab.run(&steps(&lab)).found(&history[22]);
    let test = lab.test(&format!("{BUILD} || exit 125\n{JUDGE}"));
    let repairs = lab.run(&test).found(&history[22])["repairs"].clone();
    assert_eq!(
        (repairs.as_array().unwrap().len(), &repairs[0]["fix"]),
        (1, &history[40].as_str().into())
    );
    let again = lab
        .run(&format!("--no-repair {} {test}", text(&repairs[0]["flag"])))
        .found(&history[22]);
    assert_eq!(again["repairs"], serde_json::json!([]));
}

#[test]
fn overlapping_breakages_are_repaired_one_after_the_other() {
    let broken = library().replace("line 20\n", "syntax error\n");
    let changes = [
        (5, ("library", &*broken)),
        (9, ("second", "syntax error\n")),
        (14, BUG),
        (18, ("second", "fine\n")),
        (24, ("library", &*library())),
    ];
    let (lab, history) = Lab::of(Plan::new().line(30, &changes));
    let result = lab
        .run(&format!(
            "-j 2 --build '! grep -rn \"syntax error\" *' {}",
            lab.test(JUDGE)
        ))
        .found(&history[14]);
    assert_eq!(list(&result["repairs"]).len(), 2);
}

#[test]
fn a_fix_that_holds_the_bug_gets_no_other_commit_blamed() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 10, 10));
    let pick = format!("--pick {}:{}", history[4], history[10]);
    lab.run(&steps(&lab)).found(&history[10]);
    lab.run(&format!("{pick} {}", steps(&lab))).found(&history[10]);
    let result = lab.run(&format!("--no-repair {pick} {}", steps(&lab))).exits(3).json();
    assert!(list(&result["candidates"]).contains(&history[10].as_str().into()));
    assert_eq!(notes(&result), ["patch-distrusted"]);
}

#[test]
fn a_fix_that_cannot_be_told_from_the_bug_leaves_the_answer_ambiguous() {
    let (lab, history) = Lab::of(Plan::new().line(16, &[(4, ("state", "syntax error\n")), (10, BUG)]));
    let result = lab
        .run(&format!("--build '! grep \"syntax error\" state' {}", lab.test(JUDGE)))
        .exits(3)
        .json();
    assert_eq!(list(&result["candidates"]), &[&*history[4], &*history[10]]);
    assert_eq!(notes(&result), ["repair-unchecked"]);
}

#[test]
fn a_patch_that_hides_the_bug_gets_no_other_commit_blamed() {
    let (lab, history) = Lab::planted(32, 6);
    let patch = lab.write("hide.patch", "--- a/state\n+++ b/state\n@@ -1 +1 @@\n-broken\n+fine\n");
    lab.run(&format!(
        "--patch {}..{}={patch} {}",
        history[8],
        history[24],
        lab.test(JUDGE)
    ))
    .found(&history[6]);
}

#[test]
fn verify_revert_tells_one_cause_from_two() {
    let (lab, history) = Lab::of(Plan::new().line(
        30,
        &[
            (8, BUG),
            (19, ("second", "broken\n")),
            (25, ("state", "broken for good\n")),
        ],
    ));
    let run = |bad: usize| {
        lab.run(&format!(
            "--verify-revert --bad {} --test '! grep -qr broken *'",
            history[bad]
        ))
    };
    assert_eq!(run(15).found(&history[8])["revert"], "mends");
    assert_eq!(run(30).found(&history[8])["revert"], "does-not-apply");
    let ended = run(22);
    let offer = ended
        .stderr
        .lines()
        .find_map(|line| line.trim().strip_prefix("polysect resume"))
        .unwrap()
        .to_owned();
    assert_eq!(ended.found(&history[8])["revert"], "does-not-mend");
    assert_eq!(
        lab.call(&format!("resume --json {offer}")).found(&history[19])["revert"],
        "mends"
    );
}

#[test]
fn a_leftover_does_not_keep_a_patch_from_adding_its_file() {
    let (lab, history) = Lab::planted(16, 6);
    let patch = lab.write("add.patch", "--- /dev/null\n+++ b/config.h\n@@ -0,0 +1 @@\n+fixed\n");
    lab.run(&format!(
        "--patch {}..{}={patch} --build 'touch config.h' {}",
        history[3],
        history[10],
        lab.test(JUDGE)
    ))
    .found(&history[6]);
}
