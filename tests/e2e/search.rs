//! The search on awkward histories and with unreliable tests.

use serde_json::json;

use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::{notes, number, text};
use crate::support::lab::Lab;
use crate::support::shell::read;

/// Fails in a fixed pattern that has nothing to do with the commit: a number from 0 to 99 for each run.
const DIE: &str = "$(($(wc -l <$LAB/runs | cksum | cut -d' ' -f1) % 100))";

#[test]
fn a_history_with_merges_is_bisected_whole_by_first_parents_or_from_several_good_ends() {
    let mut plan = Plan::new().line(10, &[]);
    let side = plan.commit(&[3], &[("side", "x")]);
    let mut plan = plan.line(20, &[(16, BUG)]);
    let merge = plan.commit(&[10, 20], &[BUG]);
    let (lab, history) = Lab::of(plan.line(30, &[]));
    let test = lab.test(JUDGE);
    lab.run(&format!("-j 3 {test}")).found(&history[16]);
    lab.run(&format!("-j 3 --first-parent {test}")).found(&history[merge]);
    let good_ends = format!("--good {} --good {}", history[10], history[side]);
    let result = lab.run(&format!("{good_ends} {test}")).found(&history[16]);
    assert_eq!(result["commits"], 19);
}

#[test]
fn a_good_end_on_another_branch_has_its_merge_base_tested() {
    for culprit in [5, 25] {
        let mut plan = Plan::new().line(30, &[(culprit, BUG)]);
        let release = plan.commit(&[12], &[("state", "fine on the release branch\n")]);
        plan.commit(&[30], &[]);
        let (lab, history) = Lab::of(plan);
        let ended = lab.call(&format!(
            "run --json -j 2 --good {} {}",
            history[release],
            lab.test(JUDGE)
        ));
        if culprit == 5 {
            assert_eq!(ended.halted("merge-base-bad")["commit"], history[12])
        } else {
            drop(ended.found(&history[25]))
        }
    }
}

#[test]
fn an_unrelated_root_is_not_blamed_for_lacking_the_project() {
    for (culprit, inside) in [(4, false), (24, false), (14, true)] {
        let mut plan = Plan::new().line(8, &[(culprit, BUG)]);
        plan.commit(&[], &[("vendor", "fine\n")]);
        let mut plan = plan.line(19, &[(culprit, ("vendor", "broken\n"))]);
        plan.commit(&[8, 19], &[("vendor", if inside { "broken\n" } else { "fine\n" })]);
        let (lab, history) = Lab::of(plan.line(28, &[(culprit, BUG)]));
        for slots in [1, 4] {
            lab.run(&format!("-j {slots} --test '[ -e state ] && ! grep -qr broken *'"))
                .found(&history[culprit]);
        }
    }
}

#[test]
fn a_path_says_where_to_look_first_and_hides_nothing() {
    let (lab, history) = Lab::of(Plan::new().line(500, &[(100, ("library", "new")), (333, BUG)]));
    lab.run(&format!("--deterministic --path state {}", lab.test(JUDGE)))
        .found(&history[333]);
    assert!(lab.runs().len() <= 5);
    lab.run(&format!("--path library {}", lab.test(JUDGE)))
        .found(&history[333]);
}

#[test]
fn skipped_commits_are_never_tested() {
    let (lab, history) = Lab::planted(40, 30);
    lab.run(&format!(
        "--skip {}..{} --skip {} {}",
        history[10],
        history[25],
        history[35],
        lab.test(JUDGE)
    ))
    .found(&history[30]);
    let tested = lab.tested(&history);
    assert!(!tested.iter().any(|at| matches!(at, 11..=25 | 35)), "{tested:?}");

    let skip_parent = format!("--skip {} {}", history[29], lab.test(JUDGE));
    let result = lab.run(&skip_parent).exits(3).json();
    assert_eq!(result["candidates"], json!([history[29], history[30]]));
}

#[test]
fn good_auto_finds_a_recent_culprit_without_testing_old_history() {
    let (lab, history) = Lab::planted(3000, 2960);
    lab.call(&format!("run --json --good auto {}", lab.test(JUDGE)))
        .found(&history[2960]);
    let tested = lab.tested(&history);
    assert!(tested.iter().all(|&at| at > 2500), "{tested:?}");
    lab.call("run --json --good auto -j 4 --test false")
        .halted("good-end-fails");
}

#[test]
fn a_flaky_test_is_detected_with_no_flag() {
    let (lab, history) = Lab::planted(100, 41);
    let result = lab
        .run(&format!(
            "--confidence 0.9999 {}",
            lab.test(&format!("{JUDGE} || [ {DIE} -ge 50 ]"))
        ))
        .says("The test is flaky")
        .found(&history[41]);
    assert!((0.25..0.8).contains(&number(&result["flaky"]["when_bad"])), "{result}");
    assert!(number(&result["confidence"]) >= 0.9999, "{result}");
}

#[test]
fn a_stale_build_is_detected_and_blames_no_other_commit() {
    let (lab, history) = Lab::planted(60, 41);
    let steps = "--build '[ -e built ] || cp state built' --test '! grep -q broken built'";
    let result = lab.run(steps).found(&history[41]);
    assert_eq!(notes(&result), ["stale-build"]);
    // With more slots, a stale result may be cancelled before it is seen, so there need be no note.
    lab.run(&format!("-j 3 {steps}")).found(&history[41]);
}

#[test]
fn an_older_breakage_is_mentioned_and_the_lasting_one_blamed() {
    let (lab, history) = Lab::of(Plan::new().line(80, &[(10, BUG), (30, ("state", "fine\n")), (70, BUG)]));
    // A search has no reason to test both a failing commit and a passing descendant. Moving the bad end makes it.
    lab.run(&format!("--bad {} {}", history[20], lab.test(JUDGE)))
        .found(&history[10]);
    lab.call(&format!("resume --json --bad {}", history[40]))
        .halted("bad-end-passes");

    let result = lab.call("resume --json --bad main").found(&history[70]);
    assert_eq!(notes(&result), ["other-cause"]);
    let message = text(&result["notes"][0]["message"]);
    assert!(message.contains(&history[10][..10]), "{message}");
}

#[test]
fn a_number_is_bisected_and_its_step_reported() {
    let (lab, history) = Lab::planted(64, 23);
    let test = lab.test(&format!(
        "base=800; {JUDGE} && base=1000; echo \"took $((base + {DIE})) ms\""
    ));
    let step = lab
        .run(&format!("--metric 'took ([0-9]+)' {test}"))
        .says("The number goes from")
        .found(&history[23])["step"]
        .clone();
    // The true step is -200, and the noise spans 100.
    let [low, high] = [0, 1].map(|end| number(&step["interval"][end]));
    assert!(
        (-300.0..-170.0).contains(&low) && (-230.0..-100.0).contains(&high),
        "{step}"
    );
    assert!((1000.0..1100.0).contains(&number(&step["before"])), "{step}");
    assert!((800.0..900.0).contains(&number(&step["after"])), "{step}");

    lab.run(&format!(
        "-j 2 --metric 'took ([0-9]+)' {}",
        lab.test(&format!("echo took $((500 + {DIE}))"))
    ))
    .says("do not differ")
    .halted("bad-end-passes");
}

#[test]
fn a_second_bisect_reuses_the_builds() {
    let (lab, history) = Lab::planted(64, 23);
    let build = format!(
        "--artifact out --build 'mkdir -p out; cp state out; echo >>{}'",
        lab.at("builds")
    );
    lab.run(&format!("{build} --test '! grep -q broken out/state'"))
        .found(&history[23]);
    let first = read(lab.at("builds")).len();
    lab.run(&format!("{build} --test 'grep -q fine out/state'"))
        .found(&history[23]);
    assert_eq!(read(lab.at("builds")).len(), first);
}

#[test]
fn a_probe_that_can_no_longer_matter_is_cancelled() {
    let (lab, history) = Lab::of(Plan::new().line(100, &[(1, ("slow", "x")), (40, ("slow", "")), (90, BUG)]));
    // No result comes before a slow test has begun, and the culprit's not before every slow one has been ended.
    let test = lab.test(&format!(
        "[ -e slow ] && echo $$ >>$LAB/slow && exec sleep 3000
         until [ -s $LAB/slow ]; do sleep 0.1; done
         [ $BISECT_COMMIT = {} ] && for pid in $(cat $LAB/slow); do while [ -e /proc/$pid ]; do sleep 0.1; done; done
         {JUDGE}",
        history[90]
    ));
    lab.run(&format!("-j 5 {test}")).found(&history[90]);
    assert!(lab.tested(&history).iter().any(|at| (1..40).contains(at)));
}
