//! What a build or a test sees, and what becomes of what it does.

use std::path::Path;

use crate::support::history::{BUG, JUDGE, Plan, library};
use crate::support::json::text;
use crate::support::lab::Lab;
use crate::support::shell::{is_alive, quoted, read, sh, wait_until};

#[test]
fn the_culprit_is_found_and_the_users_repository_is_left_as_it_was() {
    let (lab, history) = Lab::planted(200, 77);
    lab.write("repo/library", "work in progress\n");
    let listing = || sh(&history.path, "find . -printf '%p %s %T@\\n' | sort");
    let before = listing();
    let ended = lab.call(&format!("run --good good -j 4 {}", lab.test(JUDGE))).exits(0);
    assert_eq!(listing(), before);
    assert!(!ended.stdout.contains('\x1b'));
    ended
        .says("200 commits")
        .says("Dev <dev@example.org>")
        .says(&format!("Fixes: {} (\"Change 77\")", &history[77][..12]));
}

#[test]
fn a_step_sees_its_commit_and_variables_and_none_of_ours() {
    let (lab, history) = Lab::planted(20, 7);
    let checks = r#"[ "$(git rev-parse HEAD)" = "$BISECT_COMMIT" ] && [ "$PWD" = "$BISECT_ROOT" ] && [ -z "$(cat)$POLYSECT_STATE_DIR" ] &&
        git describe --tags >/dev/null && [ "$(cat set-up)" = once ] && echo "$BISECT_COMMIT" >"$BISECT_OUT/seen" || exit 255"#;
    lab.run(&format!(
        "--setup 'echo once >>set-up' {}",
        lab.test(&format!("{checks}\n{JUDGE}"))
    ))
    .found(&history[7]);
    lab.call(&format!("output {} --save {}", history[7], lab.at("kept")))
        .exits(0);
    assert_eq!(read(lab.at("kept/seen")).trim(), history[7]);
}

#[test]
fn a_mess_in_the_checkout_spoils_no_later_step() {
    let (lab, history) = Lab::planted(40, 23);
    let messes = [
        "echo broken >state; git add -A; git commit -qm mess; git checkout -qb mess",
        "echo broken >state; git update-index --assume-unchanged state; touch .git/index.lock",
        "git config core.sparseCheckout true; git checkout -q main; git bisect start; rm library",
        "rm state; mkdir -p state/x; chmod -R a-w .; git config core.worktree /nowhere",
        "rm -rf .git",
        "cd ..; rm -rf \"$BISECT_ROOT\"",
    ];
    for mess in messes {
        let test = format!(
            "[ -z \"$(git status --porcelain -uno)\" ] && [ -f library ] || exit 255\n{JUDGE}; verdict=$?\n{mess}\nexit $verdict"
        );
        lab.run(&format!("--deterministic {}", lab.test(&test)))
            .found(&history[23]);
    }
}

#[test]
fn builds_are_incremental_also_under_a_patch() {
    let makefile = "all: out/state out/library\nout/%: %\n\tmkdir -p out && cp $< $@ && echo $< >>$(LOG)\n";
    let (lab, history) = Lab::of(Plan::new().line(200, &[(1, ("Makefile", makefile)), (90, BUG)]));
    lab.write("repo/library", format!("{}more\n", library()));
    let patch = lab.write("more.patch", history.git("diff"));
    let flags = format!(
        "--good {} --deterministic --patch good..main={patch} --build 'make -s LOG={}'",
        history[1],
        lab.at("made")
    );
    lab.call(&format!("run --json {flags} --test '! grep -q broken out/state'"))
        .found(&history[90]);
    assert_eq!(read(lab.at("made")).matches("library").count(), 1);
}

#[test]
fn nothing_that_a_step_starts_outlives_it() {
    let (lab, history) = Lab::planted(12, 5);
    let test = lab.test(&format!(
        "sleep 300 & echo $! >>$LAB/pids; setsid sleep 300 & echo $! >>$LAB/pids\n{JUDGE} || wait"
    ));
    lab.run(&format!("-j 3 --timeout 3s {test}")).found(&history[5]);
    let pids = read(lab.at("pids"));
    assert!(!pids.is_empty() && !pids.lines().any(is_alive), "{pids}");

    lab.write("pids", "");
    let job = lab.start_run(&lab.test("sleep 300 & echo $! >>$LAB/pids; wait"));
    wait_until("a step", || !read(lab.at("pids")).is_empty());
    drop(job);
    wait_until("the step to end with its killed run", || {
        !read(lab.at("pids")).lines().any(is_alive)
    });
}

#[test]
fn a_signature_is_found_in_the_middle_of_output_that_is_too_large_to_keep() {
    let (lab, history) = Lab::planted(4, 3);
    let noise = "head -c 9000000 /dev/zero | tr '\\0' '\\377'";
    lab.run(&format!(
        "--deterministic -j 2 --bad-if SIGNATURE {}",
        lab.test(&format!("{noise}; {JUDGE} || echo SIGNATURE; {noise}"))
    ))
    .found(&history[3]);
    let kept = lab
        .call(&format!("output {}", history[3]))
        .exits(0)
        .says("polysect left out");
    assert!(!kept.stdout.contains("SIGNATURE"));
}

#[test]
fn signatures_and_exit_rules_keep_another_failure_from_the_blame() {
    let (lab, history) = Lab::of(Plan::new().line(60, &[(25, ("other", "x")), (36, ("other", "")), (50, BUG)]));
    let test = lab.test(&format!(
        "[ -e other ] && exit 3\n{JUDGE} && echo PASS || {{ echo 'GL error' >&2; exit 1; }}"
    ));
    for rule in ["--bad-if 'GL err'", "--exit 3=skip", ""] {
        lab.run(&format!("--deterministic {rule} {test}")).found(&history[50]);
    }
    lab.run(&format!(
        "--good-if ^PASS$ {}",
        lab.test(&format!("{JUDGE} && echo PASS; true"))
    ))
    .found(&history[50]);
}

#[test]
fn a_crash_is_bad_only_if_the_bad_end_crashes() {
    let (lab, history) = Lab::planted(30, 20);
    lab.run(&format!(
        "-j 3 {}",
        lab.test(&format!("ulimit -c 0; {JUDGE} || kill -SEGV $$"))
    ))
    .found(&history[20]);
    let test = lab.test(&format!(
        "ulimit -c 0; [ $BISECT_COMMIT = {} ] && kill -ABRT $$; {JUDGE}",
        history[19]
    ));
    assert_eq!(lab.run(&test).halted("exit-code")["commit"], history[19]);
}

#[test]
fn small_untracked_files_are_carried_as_they_were_at_the_start() {
    let (lab, history) = Lab::planted(30, 11);
    lab.write(
        "repo/my repro.sh",
        format!(
            "#!/bin/sh\necho 'exit 255' >{}\n[ ! -e out/today ] || exit 255\n. \"$(dirname \"$0\")\"/../helper.sh\n",
            lab.at("helper.sh")
        ),
    );
    lab.write("helper.sh", format!("cmp data/blob data/copy || exit 255; {JUDGE}"));
    lab.write("repo/out/today", "today's build");
    lab.write("repo/data/blob", b"\0\x01");
    lab.write("repo/data/copy", b"\0\x01");
    let ended = lab
        .run("--carry data -j 2 -- './my repro.sh'")
        .says("Carrying ../helper.sh, data, my repro.sh");
    ended.found(&history[11]);
}

#[test]
fn a_test_that_no_checkout_would_have_is_refused_and_a_path_into_the_checkout_warned_of() {
    let (lab, history) = Lab::planted(8, 3);
    lab.run("-- ./missing.sh").refused("./missing.sh");
    let ignored = lab.write("repo/out/test.sh", format!("#!/bin/sh\n{JUDGE}"));
    lab.run("-- out/test.sh").refused("--carry out/test.sh");
    lab.run(&format!("-- {}", quoted(&ignored)))
        .says("points into your own checkout")
        .found(&history[3]);
}

#[test]
fn check_explains_both_ends_or_one_commit() {
    let (lab, history) = Lab::planted(20, 9);
    let test = lab.test(&format!("echo judging; {JUDGE}"));
    lab.call(&format!("check --good good {test}"))
        .exits(0)
        .says("the bad end")
        .says("| judging");
    assert_eq!(lab.runs().len(), 2);
    assert_eq!(
        lab.call(&format!("check {} --json {test}", history[8])).exits(0).json()["probes"][0]["verdict"],
        "good"
    );
    lab.call("check --good good --test 'exit 255'")
        .exits(4)
        .says("exited with 255");
    assert_eq!(lab.call("list --json").json(), serde_json::json!([]));
}

#[test]
fn gc_frees_what_finished_bisects_left_and_keeps_what_a_halted_one_needs() {
    let (lab, history) = Lab::planted(8, 3);
    lab.run(&format!(
        "--build 'head -c 12000000 /dev/urandom >large' {}",
        lab.test(JUDGE)
    ))
    .says("polysect gc")
    .found(&history[3]);
    let first = lab.call("status --json").json()["id"].clone();
    let halt = lab.run("--test 'touch evidence; exit 255'").halted("exit-code");
    assert_ne!(sh(&lab.root, "find state -name large"), "");
    lab.call("gc").exits(0).says("MiB");
    assert_eq!(sh(&lab.root, "find state -name large"), "");
    assert!(Path::new(text(&halt["checkout"])).join("evidence").exists());
    lab.call("cancel").exits(0);
    lab.call("gc").exits(0);
    assert_eq!(sh(&lab.root, "find state/checkouts state/mirrors -mindepth 1"), "");
    lab.call(&format!("retry {} --id {first}", history[3])).exits(0);
    lab.call(&format!("resume --json --id {first}")).found(&history[3]);
}

#[test]
fn the_users_own_build_output_is_not_carried_to_an_old_commit() {
    let (lab, history) =
        Lab::of(Plan::new().line(40, &[(1, ("Makefile", "made: state\n\tcp state made\n")), (13, BUG)]));
    sh(&lab.repo, "make");
    for steps in [
        "--test 'make && ! grep broken made'",
        "--test '[ -e made ] || cat state >made; grep fine made; s=$?; rm made; exit $s'",
        "--build make --artifact made --test '! grep broken made'",
    ] {
        lab.call(&format!("run --json --deterministic --good {} {steps}", history[1]))
            .found(&history[13]);
    }
}
