//! The search on awkward histories and with unreliable tests.

use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::notes;
use crate::support::lab::Lab;
use crate::support::shell::read;

/// Fails in a fixed pattern that has nothing to do with the commit: a number from 0 to 99 for each run.
const DIE: &str = "$(($(wc -l <$LAB/runs | cksum | cut -d' ' -f1) % 100))";

#[test]
fn merges_first_parent_and_several_good_ends() {
    let mut plan = Plan::new().line(10, &[]);
    let side = plan.commit(&[3], &[("side", "x")]);
    let mut plan = plan.line(20, &[(16, BUG)]);
    let merge = plan.commit(&[10, 20], &[BUG]);
    let (lab, history) = Lab::of(plan.line(30, &[]));
    let test = lab.test(JUDGE);
    lab.run(&format!("-j 3 {test}")).found(&history[16]);
    lab.run(&format!("-j 3 --first-parent {test}")).found(&history[merge]);
    assert_eq!(
        lab.run(&format!("--good {} --good {} {test}", history[10], history[side]))
            .found(&history[16])["commits"],
        19
    );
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
    assert!(
        lab.runs()
            .iter()
            .all(|(commit, _)| !matches!(history.number(commit), 11..=25 | 35))
    );
    assert_eq!(
        lab.run(&format!("--skip {} {}", history[29], lab.test(JUDGE)))
            .exits(3)
            .json()["candidates"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn good_auto_steps_back_no_further_than_it_must() {
    let (lab, history) = Lab::planted(3000, 2960);
    lab.call(&format!("run --json --good auto {}", lab.test(JUDGE)))
        .found(&history[2960]);
    assert!(lab.runs().iter().all(|(commit, _)| history.number(commit) > 2500));
    lab.call("run --json --good auto -j 4 --test false")
        .halted("good-end-fails");
}

#[test]
fn a_flaky_test_is_found_out_with_no_flag() {
    let (lab, history) = Lab::planted(100, 41);
    let result = lab
        .run(&format!(
            "--confidence 0.9999 {}",
            lab.test(&format!("{JUDGE} || [ {DIE} -ge 50 ]"))
        ))
        .says("The test is flaky")
        .found(&history[41]);
    assert!(
        (0.25..0.8).contains(&result["flaky"]["when_bad"].as_f64().unwrap())
            && result["confidence"].as_f64().unwrap() >= 0.9999
    );
}

#[test]
fn a_stale_build_is_found_out() {
    let (lab, history) = Lab::planted(60, 41);
    for slots in [1, 3] {
        let result = lab
            .run(&format!(
                "-j {slots} --build '[ -e built ] || cp state built' --test '! grep -q broken built'"
            ))
            .found(&history[41]);
        assert!(slots > 1 || notes(&result) == ["stale-build"]);
    }
}

#[test]
fn an_older_breakage_is_mentioned_and_the_lasting_one_blamed() {
    let (lab, history) = Lab::of(Plan::new().line(80, &[(10, BUG), (30, ("state", "fine\n")), (70, BUG)]));
    // Failures wait for a pass, which they could otherwise rightly cancel.
    let test = lab.test(&format!(
        "{JUDGE} && {{ sleep 1; exit 0; }}; [ $(wc -l <$LAB/runs) -gt 7 ] || sleep 4; exit 1"
    ));
    lab.run(&format!("-j 7 {test}")).found(&history[70]);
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
    assert!(
        step["interval"][0].as_f64().unwrap() < -170.0 && step["interval"][1].as_f64().unwrap() > -230.0,
        "{step}"
    );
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
    assert!(
        lab.runs()
            .iter()
            .any(|(commit, _)| (1..40).contains(&history.number(commit)))
    );
}
