//! `--in-place`: the user's warm tree is used, and all of their work survives.

use nix::sys::signal::Signal;

use crate::support::fleet::{BUILD_ARTIFACT, JUDGE_ARTIFACT};
use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::notes;
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{quoted, read, sh, wait_until};
use crate::support::sshd::Sshd;

/// Works only in a tree that the user has configured, and only at that tree's path.
const TIED_BUILD: &str = "--build 'cp \"$(cat out/sources)/state\" out/'";
const JUDGE_OUTPUT: &str = "grep -q 'my edit' library && [ -e staged ] || exit 255; ! grep -q broken out/state";

/// Old commits track `draft` and `out/config`, and have a file where the user has the folder `data`.
fn history() -> Plan {
    let mut changes = vec![(23, BUG), (1, ("doomed", "tracked\n")), (1, ("mode", "x\n"))];
    for name in ["draft", "out/config", "data"] {
        changes.extend([(1, (name, "old\n")), (30, (name, ""))]);
    }
    Plan::new().line(40, &changes)
}

fn do_some_work(lab: &Lab) {
    let work = "echo stashed >>library && git stash -q && echo 'my edit' >>library && git add library
        echo 'and more' >>library; echo new >staged; git add staged; echo later >intended; git add -N intended
        rm doomed; chmod +x mode; mkdir -p out data; pwd >out/sources; ln -s nowhere 'a link'
        echo mine >draft; echo mine >out/config; echo mine >data/set";
    sh(&lab.repo, work);
}

fn work(lab: &Lab) -> String {
    let git = "git status --porcelain --branch; git diff; git diff --cached; git stash list; git for-each-ref";
    sh(
        &lab.repo,
        &format!("{git}; cat draft out/config data/set; readlink 'a link'"),
    )
}

#[test]
fn every_kind_of_work_is_given_back_even_if_a_step_cleans_the_tree() {
    let (lab, history) = Lab::of(history());
    do_some_work(&lab);
    let before = work(&lab);
    let test = lab.test(&format!(
        "[ $(git rev-parse HEAD) = $BISECT_COMMIT ] || exit 255; git clean -fdq; {JUDGE_OUTPUT}"
    ));
    let result = lab.run(&format!("--in-place {TIED_BUILD} {test}")).found(&history[23]);
    assert_eq!(work(&lab), before);
    assert_eq!(notes(&result), ["in-place"]);
}

#[test]
fn the_checkout_is_given_back_at_a_halt_after_ctrl_c_and_by_cancel_or_resume_after_a_kill() {
    let (lab, history) = Lab::of(history());
    do_some_work(&lab);
    let before = work(&lab);
    let at_an_old_commit = "if [ $(git rev-list --count HEAD) -lt 30 ]; then . $LAB/trouble; fi";
    let flags = format!(
        "--in-place {TIED_BUILD} {}",
        lab.test(&format!("{at_an_old_commit}; {JUDGE_OUTPUT}"))
    );

    lab.write("trouble", "exit 255");
    let waiting = lab.start_run(&format!("--wait {flags}"));
    wait_until("the halt", || waiting.stderr().contains("back as it was"));
    assert_eq!(work(&lab), before);
    lab.write("trouble", "");
    lab.call("retry").exits(0);
    waiting.wait().found(&history[23]);
    assert_eq!(work(&lab), before);

    for (signal, next) in [
        (Signal::SIGINT, "status"),
        (Signal::SIGKILL, "cancel"),
        (Signal::SIGKILL, "resume"),
    ] {
        lab.write("trouble", "rm $LAB/trouble; sleep 200");
        let job = lab.start_run(&flags);
        wait_until("a test at an old commit", || !lab.root.join("trouble").exists());
        lab.run(&flags).refused("another run is bisecting");
        job.signal(signal);
        job.wait();
        if signal == Signal::SIGKILL {
            lab.run(&lab.test(JUDGE)).refused("`polysect cancel` gives it back");
        }
        lab.write("trouble", "");
        lab.call(next).exits(0);
        assert_eq!(work(&lab), before, "after {next}");
    }
}

#[test]
fn what_the_user_does_after_a_kill_is_kept_too() {
    let (lab, _) = Lab::of(history());
    do_some_work(&lab);
    let before = work(&lab);
    let kill_a_run = || {
        lab.forget_runs();
        let job = lab.start_run(&format!("--in-place {}", lab.test("sleep 200")));
        wait_until("a test", || !lab.runs().is_empty());
        drop(job);
    };

    kill_a_run();
    sh(&lab.repo, "echo second thoughts | tee -a state >>draft");
    lab.call("cancel").exits(0).says("meanwhile are in");
    assert_eq!(work(&lab), before);
    assert_eq!(
        sh(&lab.repo, "grep -rl 'second thoughts' .git/polysect/changes-* | wc -l").trim(),
        "2"
    );

    kill_a_run();
    sh(&lab.repo, "git checkout -qf main");
    lab.call("cancel").exits(0);
    assert_eq!(work(&lab), before);

    kill_a_run();
    sh(&lab.repo, "git checkout -qf main && echo second thoughts >>state");
    lab.call("cancel").exits(0).says("left as it is");
    sh(
        &lab.repo,
        "grep -q second state && git apply .git/polysect/work-*/uncommitted.patch && grep -q 'and more' library",
    );
}

#[test]
fn what_git_does_not_see_in_a_file_comes_back_too() {
    let (lab, history) = Lab::of(Plan::new().line(9, &[(2, ("book", "a\n")), (5, BUG), (7, ("book", "b\n"))]));
    let hide = "git config filter.strip.clean 'sed /^OUT/d'; echo 'book filter=strip' >.git/info/attributes
        echo 'OUT of three days' >>book; git add book; chmod 600 book";
    sh(&lab.repo, hide);
    lab.run(&format!("--in-place {}", lab.test(JUDGE))).found(&history[5]);
    assert_eq!(
        sh(&lab.repo, "git status --porcelain; stat -c %a book; cat book"),
        "600\nb\nOUT of three days\n"
    );
}

#[test]
fn files_links_and_folders_may_take_each_others_place() {
    let changes = [
        (1, ("d/x", "x\n")),
        (1, ("tool/a", "a\n")),
        (4, BUG),
        (7, ("tool/a", "")),
    ];
    for staged in ["", "git add -A d e"] {
        let (lab, history) = Lab::of(Plan::new().line(9, &changes));
        history.git(&format!("tag -f good {}", history[1]));
        sh(&lab.repo, &format!("mv d e; ln -s e d; echo mine >tool; {staged}"));
        let state = || sh(&lab.repo, "git status --porcelain --branch; readlink d; cat tool e/x");
        let before = state();
        let flags = format!(
            "--in-place --build '[ ! -d tool ] || touch tool/a.o' {}",
            lab.test(JUDGE)
        );
        lab.run(&flags).found(&history[4]);
        assert_eq!(state(), before);
    }
}

#[test]
fn what_cannot_be_kept_is_refused_beforehand() {
    let (lab, history) = Lab::planted(8, 5);
    let flags = format!("--in-place {}", lab.test(JUDGE));
    for (start, end, cause) in [
        ("bisect start", "bisect reset", "a git bisect is in progress"),
        ("revert -n HEAD~3", "revert --abort", "a git revert is in progress"),
        (
            "update-index --assume-unchanged state",
            "update-index --no-assume-unchanged state",
            "overlook state",
        ),
    ] {
        history.git(start);
        lab.run(&flags).refused(cause);
        history.git(end);
    }
    lab.run(&format!("--state-dir out/state {flags}"))
        .refused("inside the checkout");
    lab.write("bin/unshare", "#!/bin/sh\necho 'Operation not permitted' >&2; exit 1\n");
    let forbidden = format!("PATH={}:$PATH {BINARY} run --good good -j 2 {flags}", lab.at("bin"));
    lab.spawn(&forbidden)
        .wait()
        .says("Operation not permitted")
        .refused("Drop -j");
    assert!(lab.runs().is_empty());
}

#[test]
fn a_file_that_no_commit_changes_is_never_built_again_on_one_slot_or_several() {
    let makefile = "all: out/state out/library\nout/%: %\n\tcp $< $@; echo $< >>$(LOG)\n";
    let (lab, history) = Lab::of(Plan::new().line(30, &[(1, ("Makefile", makefile)), (12, BUG)]));
    history.git(&format!("tag -f good {}", history[1]));
    let build = format!("make -s LOG={}", lab.at("log"));
    sh(&lab.repo, &format!("echo 'my edit' >>library; mkdir out; {build}"));
    for slots in [3, 1] {
        let test = lab.test("! grep -q broken out/state");
        lab.run(&format!("--in-place -j {slots} --build {} {test}", quoted(&build)))
            .found(&history[12]);
    }
    sh(&lab.repo, &format!("{build}; cmp state out/state"));
    assert_eq!(read(lab.at("log")).matches("library").count(), 1);
}

#[test]
fn several_slots_each_see_a_copy_at_the_checkouts_path_as_the_same_user_and_with_its_history() {
    let (lab, history) = Lab::of(history());
    do_some_work(&lab);
    let before = work(&lab);
    let is_at_home = format!(
        "[ \"$PWD $(id -u)\" = '{} {}' ]",
        lab.repo.display(),
        nix::unistd::getuid()
    );
    let test = lab.test(&format!(
        "{is_at_home} && git describe --tags || exit 255; {JUDGE_OUTPUT}"
    ));
    lab.run(&format!("--in-place -j 3 {TIED_BUILD} {test}"))
        .found(&history[23]);
    assert_eq!(work(&lab), before);
    assert_eq!(
        sh(&lab.repo, "ls out ../state/checkouts | xargs"),
        "../state/checkouts: out: config sources\n"
    );
}

#[test]
fn submodules_follow_each_commit_in_a_linked_work_tree() {
    let lab = Lab::new();
    let inner = Plan::new().line(6, &[(4, BUG)]).write(&lab.root.join("inner"));
    let [old, new] = [&inner[1], &inner[6]].map(|hash| format!("commit {hash}"));
    let modules = "[submodule \"dep\"]\n\tpath = dep\n\turl = ../inner\n";
    let changes = [(1, (".gitmodules", modules)), (1, ("dep", &*old)), (7, ("dep", &*new))];
    let history = Plan::new().line(12, &changes).write(&lab.root.join("main"));
    history.git(&format!("tag -f good {} && git worktree add -q ../repo", history[1]));
    sh(&lab.repo, "git submodule -q update --init; echo mine >dep/draft");
    let state = || {
        sh(
            &lab.repo,
            "git status --porcelain --branch; git submodule status; cat dep/draft",
        )
    };
    let before = state();
    for slots in [1, 2] {
        let test = lab.test(&format!("cd dep && [ -e draft ] || exit 255; {JUDGE}"));
        lab.run(&format!("--in-place -j {slots} {test}")).found(&history[7]);
        assert_eq!(state(), before);
    }
    sh(&lab.repo, "echo edit >>dep/library");
    lab.run(&format!("--in-place {}", lab.test(JUDGE)))
        .refused("the submodule dep has changes");
}

#[test]
fn a_repair_and_a_carried_file_leave_nothing_behind() {
    let (lab, history) = Lab::of(Plan::unbuildable(4, 14, 9));
    let outside = lab.write("outside", "carried");
    let test = lab.test(&format!("[ -e outside ] || exit 255; {JUDGE}"));
    let flags = format!("--in-place --carry {outside} --build \"! grep 'syntax error' library\" {test}");
    let ended = lab.run(&flags);
    assert!(!ended.stderr.contains("meanwhile"), "{}", ended.stderr);
    ended.found(&history[9]);
    assert_eq!(history.git("status --porcelain --branch"), "## main\n");
}

#[test]
fn what_is_built_in_place_is_tested_on_a_rig() {
    let (lab, history) = Lab::planted(20, 8);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let flags = format!(
        "--in-place {} {BUILD_ARTIFACT} {}",
        sshd.flags(&["rig1"]),
        lab.test(JUDGE_ARTIFACT)
    );
    lab.run(&flags).found(&history[8]);
    assert!(lab.repo.join("out/rev").exists());
}

#[test]
fn a_stale_build_halts_and_fresh_checkouts_then_find_the_culprit() {
    let texts: Vec<String> = (0..4).map(|block| format!("block {block}\n")).collect();
    let mut changes = vec![
        (1, ("Makefile", "out/state: library\n\tmkdir -p out && cp state $@\n")),
        (23, BUG),
    ];
    changes.extend(
        texts
            .iter()
            .enumerate()
            .map(|(block, text)| (10 * block + 10, ("library", &**text))),
    );
    let (lab, history) = Lab::of(Plan::new().line(45, &changes));
    history.git(&format!("tag -f good {}", history[1]));
    let test = lab.test("! grep -q broken out/state");
    lab.run(&format!("--in-place --build 'sleep 0.02; make -s' {test}"))
        .halted("stale-build");
    lab.call("resume --json --in-place=no").found(&history[23]);
}
