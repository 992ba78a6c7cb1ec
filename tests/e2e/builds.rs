//! What builds cost: broken stretches, their errors, and the compiler's cache.

use crate::support::history::{BUG, BUILD, JUDGE, Plan, library};
use crate::support::json::{list, probes};
use crate::support::lab::Lab;
use crate::support::shell::{quoted, read, sh};

/// The flags of a bisect that logs each build.
fn steps(lab: &Lab, build: &str) -> String {
    let logged = format!("echo >>{}; {build}", lab.at("builds"));
    format!("--build {} {}", quoted(&logged), lab.test(JUDGE))
}

fn builds(lab: &Lab) -> usize {
    read(lab.at("builds")).lines().count()
}

#[test]
fn repeats_need_no_build_and_only_two_builds_start_from_nothing() {
    let (lab, history) = Lab::planted(256, 77);
    let build = format!(
        "[ -d out ] || echo >>{}; mkdir -p out && cp state out/",
        lab.at("clean")
    );
    lab.run(&steps(&lab, &build)).found(&history[77]);
    assert_eq!((builds(&lab), read(lab.at("clean")).len()), (12, 2));
    assert!(lab.runs().len() <= 20 && lab.runs_at(&history[0]) == 0);
}

#[test]
fn a_test_that_uses_up_its_build_gets_a_new_one() {
    let (lab, history) = Lab::planted(16, 5);
    let test = lab.test(&format!("rm out/program || exit 255; {JUDGE}"));
    lab.run(&format!("--build 'mkdir -p out && touch out/program' {test}"))
        .found(&history[5]);
}

#[test]
fn a_warning_that_stops_the_build_is_turned_off_without_a_fix() {
    let source = "int f(void) { int unused; return __LINE__; }\n";
    let (lab, history) = Lab::of(Plan::new().line(32, &[(1, ("src/a.c", source)), (20, BUG)]));
    let build = "[ ! -e src ] || { cd src && LC_ALL=C cc -Wall -Werror -c a.c; }";
    let ended = lab
        .run(&steps(&lab, build))
        .says("-Wunused-variable turned off (src/a.c)");
    let flag = ended.found(&history[20])["repairs"][0]["flag"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(builds(&lab) <= 11, "{} builds", builds(&lab));
    history.git(&format!("tag -f good {}", history[1]));
    lab.run(&format!("--no-repair {flag} {}", steps(&lab, build)))
        .found(&history[20]);
}

#[test]
fn a_long_stretch_is_repaired_without_building_each_commit() {
    let (lab, history) = Lab::of(Plan::unbuildable(20, 140, 77));
    lab.run(&steps(&lab, BUILD)).found(&history[77]);
    assert!(builds(&lab) <= 40, "{} builds", builds(&lab));
}

#[test]
fn an_older_end_that_no_longer_builds_is_repaired_unless_that_is_turned_off() {
    let (lab, history) = Lab::of(Plan::unbuildable(1, 40, 22));
    history.git(&format!("tag -f good {}", history[5]));
    let steps = steps(&lab, BUILD);
    lab.run(&format!("--no-repair {steps}")).halted("end-untestable");
    let result = lab.run(&format!("-j 2 {steps}")).found(&history[22]);
    assert_eq!(result["repairs"][0]["fix"], history[40]);
}

#[test]
fn an_end_that_cannot_be_repaired_halts_after_a_few_builds() {
    let (lab, history) = Lab::planted(200, 22);
    let needs_a_late_commit = format!("git merge-base --is-ancestor {} HEAD", history[120]);
    lab.run(&steps(&lab, &needs_a_late_commit)).halted("end-untestable");
    assert!(builds(&lab) <= 30, "{} builds", builds(&lab));
}

#[test]
fn where_a_repair_does_not_apply_another_is_put_below_it() {
    let [early, late] = ["syntax error\n", "syntax error, moved\n"].map(|text| library().replace("line 20\n", text));
    let changes = [
        (5, ("library", &*early)),
        (12, BUG),
        (30, ("library", &*late)),
        (50, ("library", &*library())),
    ];
    let (lab, history) = Lab::of(Plan::new().line(56, &changes));
    let result = lab.run(&steps(&lab, BUILD)).found(&history[12]);
    let fixes: Vec<_> = list(&result["repairs"]).iter().map(|repair| &repair["fix"]).collect();
    assert_eq!(fixes, [&history[30], &history[50]]);
}

#[test]
fn each_stretch_is_shown_with_its_first_error() {
    let (lab, history) = Lab::of(Plan::new().line(
        12,
        &[
            (3, ("a.c", "int f(void) { return missing; }\n")),
            (6, ("a.c", "#include <absent.h>\n")),
            (7, BUG),
            (9, ("a.c", "")),
        ],
    ));
    let build = "echo cc -Werror; [ ! -e a.c ] || LC_ALL=C cc -c \"$PWD/a.c\" || { seq 5000; false; }";
    let ended = lab.run(&format!("--no-repair {}", steps(&lab, build))).exits(3);
    let error = "a.c:1:10: fatal error: absent.h: No such file or directory";
    assert_eq!(ended.stderr.matches(&format!("fails with: {error}")).count(), 1);
    assert!(probes(&ended.json()).iter().any(|probe| probe["error"] == error));

    let title =
        |first: usize, last: usize| format!("3 commits from {:.10} to {:.10} cannot", history[first], history[last]);
    for command in ["status", "report", "report --format html"] {
        let shown = lab.call(command).says(&title(3, 5)).says(&title(6, 8));
        shown.says("undeclared").says(error).says("--pick");
    }
}

#[test]
fn ccache_compiles_a_file_once_for_all_checkouts() {
    let (lab, history) = Lab::of(Plan::new().line(16, &[(1, ("a.c", "int f(void) { return 1; }\n")), (9, BUG)]));
    history.git(&format!("tag -f good {}", history[1]));
    let ccache = format!("CCACHE_DIR={} ccache", lab.at("ccache"));
    let build = format!("mkdir -p out && cd out && {ccache} cc -g -c \"$BISECT_ROOT/a.c\"");
    lab.run(&steps(&lab, &build)).found(&history[9]);
    // Another build command gets other checkouts.
    lab.run(&steps(&lab, &format!("{build} -o a.o"))).found(&history[9]);
    let statistics = sh(&lab.root, &format!("{ccache} --print-stats"));
    assert!(statistics.lines().any(|line| line == "cache_miss\t1"), "{statistics}");
}
