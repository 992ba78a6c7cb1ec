//! Below the culprit: submodules, pins and hunks.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::fleet::Fleet;
use crate::support::history::{BUG, History, JUDGE, Plan};
use crate::support::json::{list, notes, text};
use crate::support::lab::Lab;
use crate::support::shell::{git, quoted, read, sh, wait_until};

type Change<'a> = (usize, (&'a str, &'a str));

/// Commit 1 adds each submodule at its first hash, and commit 6 of 9 moves it to its second.
fn bumping(lab: &Lab, name: &str, moves: &[(&str, &str, &str)], others: &[Change]) -> History {
    let module = |(path, ..): &(&str, _, _)| format!("[submodule \"{path}\"]\n\tpath = {path}\n\turl = ../{path}\n");
    let modules: String = moves.iter().map(module).collect();
    let links: Vec<_> = (moves.iter())
        .flat_map(|(path, from, to)| [(1, *path, format!("commit {from}")), (6, *path, format!("commit {to}"))])
        .collect();
    let mut changes: Vec<Change> = links.iter().map(|(at, path, link)| (*at, (*path, &**link))).collect();
    changes.push((1, (".gitmodules", &modules)));
    changes.extend(others);
    let history = Plan::new().line(9, &changes).write(&lab.root.join(name));
    history.git(&format!("tag -f good {}", history[1]));
    history
}

fn inner(lab: &Lab, name: &str, changes: &[Change]) -> History {
    Plan::new().line(20, changes).write(&lab.root.join(name))
}

fn in_dep(lab: &Lab) -> String {
    lab.test(&format!("cd dep; {JUDGE}"))
}

fn way_down(result: &Value) -> Value {
    let level = |level: &Value| json!([level["path"], level["culprit"]]);
    list(&result["below"]).iter().map(level).collect()
}

#[test]
fn a_fleet_follows_a_bump_of_a_bump_down_to_the_hunk_after_the_client_has_left() {
    let lab = Lab::new();
    let deep = inner(&lab, "deep", &[(13, BUG), (13, ("other", "x"))]);
    let dep = bumping(&lab, "dep", &[("deep", &deep[0], &deep[20])], &[]);
    let history = bumping(&lab, "repo", &[("dep", &dep[1], &dep[9])], &[]);
    let fleet = Fleet::start(&lab);
    let notify = quoted(&format!("echo $BISECT_STATE >>{}", lab.at("told")));
    let test = lab.test(&format!("cd dep/deep || exit 255; {JUDGE}"));
    fleet.detach(&format!("--deterministic --hunks --notify {notify} {test}"));
    sh(&lab.root, "rm -rf dep deep state");
    let _agent = fleet.agent("a1", "--slots 2");
    wait_until("the end", || read(lab.at("told")).contains("found"));

    let result = fleet.ask("status");
    assert_eq!(result["culprit"], history[6].as_str());
    assert_eq!(way_down(&result), json!([["dep", dep[6]], ["dep/deep", deep[13]]]));
    assert_eq!(result["hunks"]["files"], json!([BUG.0]));
    assert_eq!(read(lab.at("told")), "running\nfound\n");
}

#[test]
fn the_guilty_one_of_two_bumps_is_found_after_a_kill_and_the_log_still_replays() {
    let lab = Lab::new();
    let (aside, dep) = (
        inner(&lab, "aside", &[(2, ("a", "a"))]),
        inner(&lab, "dep", &[(13, BUG)]),
    );
    let moves = [("aside", &*aside[0], &*aside[20]), ("dep", &dep[0], &dep[20])];
    let history = bumping(&lab, "repo", &moves, &[]);
    let at_culprit = format!("[ $(git rev-parse HEAD) = {} ] && [ ! -e $LAB/paused ]", dep[13]);
    let test = lab.test(&format!(
        "cd dep; {at_culprit} && touch $LAB/paused && sleep 60; {JUDGE}"
    ));
    let job = lab.start_run(&test);
    wait_until("the inner culprit's step", || lab.root.join("paused").exists());
    job.signal(Signal::SIGKILL);
    drop(job);

    lab.forget_runs();
    let result = lab.call("resume --json").found(&history[6]);
    assert_eq!(way_down(&result), json!([["dep", dep[13]]]));
    assert_eq!(result["below"][0]["verified"], true);
    assert!(lab.tested(&history).iter().all(|&commit| commit == 5));
    lab.write("log", lab.call("log").stdout);
    assert!(
        history
            .git("bisect replay ../log")
            .contains(&format!("{} is the first bad commit", history[6]))
    );
    assert!(lab.call("report").stdout.contains(&dep[13]));
    assert!(lab.call("report --format html").stdout.contains(&dep[13]));
}

#[test]
fn a_bump_backwards_or_to_a_fork_names_the_fix_that_it_drops() {
    for to_a_fork in [false, true] {
        let lab = Lab::new();
        let mut plan = Plan::new().line(20, &[(1, BUG), (13, (BUG.0, "fine\n"))]);
        let fork = plan.commit(&[5], &[("fork", "x")]);
        let merge = plan.commit(&[20, fork], &[]);
        let dep = plan.write(&lab.root.join("dep"));
        let to = if to_a_fork { merge - 1 } else { 5 };
        let history = bumping(&lab, "repo", &[("dep", &dep[20], &dep[to])], &[]);
        let result = lab.run(&in_dep(&lab)).found(&history[6]);
        assert_eq!(way_down(&result), json!([["dep", dep[13]]]));
        assert_eq!(result["below"][0]["dropped"], true);
    }
}

#[test]
fn inner_commits_get_the_outer_change_that_they_need_and_are_not_blamed_for_its_bug() {
    let build = "--build 'test \"$(cat api)\" = \"$(cat dep/api)\"'";
    for is_outers_bug in [false, true] {
        let lab = Lab::new();
        let bug = if is_outers_bug { ("other", "x") } else { BUG };
        let dep = inner(&lab, "dep", &[(8, ("api", "2")), (13, bug)]);
        let bug = if is_outers_bug { BUG } else { ("other", "x") };
        let history = bumping(
            &lab,
            "repo",
            &[("dep", &dep[0], &dep[20])],
            &[(6, ("api", "2")), (6, bug)],
        );
        let test = lab.test(&format!("({JUDGE}) && cd dep && {JUDGE}"));
        let result = lab.run(&format!("--deterministic {build} {test}")).found(&history[6]);
        let blamed = (!is_outers_bug).then(|| &dep[13]);
        assert_eq!(way_down(&result), json!([["dep", blamed]]));
    }
}

#[test]
fn a_halt_inside_leaves_the_outer_answer_and_a_mark_goes_on() {
    let lab = Lab::new();
    let dep = inner(&lab, "dep", &[(13, BUG), (13, ("odd", "x")), (14, ("odd", ""))]);
    let history = bumping(&lab, "repo", &[("dep", &dep[0], &dep[20])], &[]);
    let test = lab.test(&format!("cd dep; [ ! -e odd ] || exit 255; {JUDGE}"));
    let result = lab.run(&format!("--deterministic {test}")).found(&history[6]);
    assert_eq!(result["below"][0]["state"], "stopped");
    lab.call(&format!("mark bad {}", dep[13])).exits(0);
    let result = lab.call("resume --json").found(&history[6]);
    assert_eq!(way_down(&result), json!([["dep", dep[13]]]));
}

#[test]
fn a_pin_is_fetched_only_when_asked_and_steps_see_the_file_and_the_checkout() {
    let lab = Lab::new();
    let dep = inner(&lab, "dep", &[(13, BUG)]);
    dep.git(&format!("tag v1.0 {} && git tag v2.0 {}", dep[0], dep[20]));
    let [old, new] = ["v1.0", "v2.0"].map(|tag| format!("[wrap-git]\nurl = {}\nrevision = {tag}\n", lab.at("dep")));
    let plan = Plan::new().line(9, &[(1, ("dep.wrap", &old)), (6, ("dep.wrap", &new))]);
    let history = plan.write(&lab.repo);
    history.git(&format!("tag -f good {}", history[1]));
    let test = lab.test(&format!(
        "at=$(sed -n 's/revision = //p' dep.wrap); git -C $LAB/dep show $at:state >state
        [ -z \"$BISECT_PIN_DIR\" ] || cmp state \"$BISECT_PIN_DIR/state\" || exit 255; {JUDGE}"
    ));
    let pin = format!("--pin dep.wrap={}", lab.at("dep"));
    let ended = lab.run(&format!("--deterministic {test}")).says("resume --pin");
    let result = ended.found(&history[6]);
    assert_eq!(notes(&result), ["pin-moved"]);
    assert!(text(&result["notes"][0]["message"]).contains(&lab.at("dep")));
    assert_eq!(sh(&lab.root, "find state/mirrors -path '*refs/polysect*'").trim(), "");

    lab.call("resume --pin missing=/nowhere").refused("missing");
    let result = lab.call(&format!("resume --json {pin}")).found(&history[6]);
    assert_eq!(way_down(&result), json!([["dep.wrap", dep[13]]]));

    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "--slots 2");
    let on_fleet = lab.run(&format!("--deterministic {} {pin} {test}", fleet.client));
    assert_eq!(way_down(&on_fleet.found(&history[6])), way_down(&result));
}

#[test]
fn a_rename_a_mode_a_binary_file_or_one_hunk_of_a_merge_is_found_and_applies() {
    let lab = Lab::new();
    sh(
        &lab.root,
        "git init -q -b main repo && cd repo && git config user.name Dev && git config user.email dev@example.org
        seq 50 >'old name'; seq 60 99 >tool; seq 200 250 >text; printf '\\0a' >image
        git add -A && git commit -qm Start && git tag good && git checkout -qb side
        git mv 'old name' 'new name'; sed -i s/^25/x/ 'new name'; chmod +x tool; echo more >>tool; printf '\\0b' >image
        sed -i 's/^210/a/; s/^240/b/' text; git commit -qam Side && git checkout -q main && git merge -q --no-ff side",
    );
    let merge = git(&lab.repo, "rev-parse HEAD");
    let cases = [
        ("[ -e 'old name' ]", "new name", 0),
        ("[ ! -x tool ]", "tool", 0),
        ("grep -q a image", "image", 0),
        ("grep -q 240 text", "text", 1),
    ];
    for (test, file, hunks) in cases {
        let flags = format!("--deterministic --first-parent --hunks {}", lab.test(test));
        let result = lab.run(&flags).found(merge.trim());
        let diff = text(&result["hunks"]["diff"]);
        assert_eq!(
            (&result["hunks"]["files"], diff.matches("\n@@").count()),
            (&json!([file]), hunks)
        );
        lab.write("part.patch", diff);
        sh(
            &lab.repo,
            &format!("git checkout -q good && git apply --index ../part.patch && ! {test}"),
        );
        git(&lab.repo, "checkout -qf main");
    }
}

#[test]
fn hunks_that_do_not_build_or_fail_otherwise_say_nothing_and_a_budget_gives_the_smallest_so_far() {
    let names: Vec<String> = (10..42).map(|number| format!("f{number}")).collect();
    let changes: Vec<Change> = names.iter().map(|name| (1, (&**name, "x"))).collect();
    let (lab, history) = Lab::of(Plan::new().line(1, &changes));
    let test = lab.test(
        "[ -e f11 -a ! -e f13 ] && echo 'error: no such name' && exit 1
        [ -e f20 ] && echo 'error: wrong sum' && exit 1; true",
    );
    let flags = format!("--deterministic --hunks --build '[ ! -e f15 -o -e f36 ] && [ -e f15 -o ! -e f36 ]' {test}");
    let result = lab.run(&format!("--max-runs 8 {flags}")).found(&history[1]);
    assert_eq!(result["hunks"]["state"], "stopped");
    assert!(list(&result["hunks"]["files"]).contains(&json!("f20")));
    let result = lab.call("resume --json --max-runs 200").found(&history[1]);
    assert_eq!(result["hunks"]["files"], json!(["f20"]));
}

#[test]
fn an_inner_commit_that_only_lacks_the_outer_change_is_not_blamed_even_if_it_fails_like_the_bug() {
    for is_outers_bug in [false, true] {
        let lab = Lab::new();
        let [inners, outers] =
            [!is_outers_bug, is_outers_bug].map(|has_bug| if has_bug { BUG } else { ("other", "x") });
        let dep = inner(&lab, "dep", &[(8, ("api", "2")), (13, inners)]);
        let history = bumping(
            &lab,
            "repo",
            &[("dep", &dep[0], &dep[20])],
            &[(6, ("api", "2")), (6, outers)],
        );
        let test = lab.test(&format!("[ -e api -o ! -e dep/api ] && ({JUDGE}) && cd dep && {JUDGE}"));
        let result = lab.run(&test).found(&history[6]);
        assert_eq!(way_down(&result), json!([["dep", (!is_outers_bug).then(|| &dep[13])]]));
    }
}

#[test]
fn an_inner_commit_is_not_blamed_for_a_shift_that_is_mostly_the_outer_commits() {
    let lab = Lab::new();
    let dep = inner(&lab, "dep", &[(13, ("cost", "5"))]);
    let history = bumping(&lab, "repo", &[("dep", &dep[0], &dep[20])], &[(6, ("cost", "100"))]);
    let test = lab.test("echo took $((100 + $(cat cost) + $(cat dep/cost) + 0))");
    let result = lab
        .run(&format!(r"--deterministic --metric 'took (\d+)' {test}"))
        .found(&history[6]);
    assert_eq!(way_down(&result), json!([["dep", null]]));
    assert!(text(&result["below"][0]["message"]).contains("less than half"));
}

#[test]
fn the_hunk_of_a_flaky_failure_is_found() {
    let changes = ["a", "b", "c", "d"].map(|name| (1, (name, "x")));
    let (lab, history) = Lab::of(Plan::new().line(1, &changes));
    let test = lab.test("[ ! -e c ] || [ $(($(wc -l <$LAB/runs) % 3)) = 0 ]");
    let result = lab.run(&format!("--hunks --max-runs 200 {test}")).found(&history[1]);
    let hunks = &result["hunks"];
    assert_eq!((&hunks["state"], &hunks["files"]), (&json!("found"), &json!(["c"])));
}
