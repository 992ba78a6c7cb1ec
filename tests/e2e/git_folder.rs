//! What scripts expect of a checkout's `.git`.

use crate::support::fleet::{Fleet, bisect_both_ways};
use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::notes;
use crate::support::lab::Lab;
use crate::support::shell::{git, sh};

#[test]
fn a_script_has_the_stashes_other_refs_and_the_state_of_git_bisect() {
    let (lab, history) = Lab::planted(12, 5);
    git(&lab.root, "clone -q repo clone");
    let stash = "for word in older newer; do echo $word >library; git stash -q; done";
    sh(
        &lab.root.join("clone"),
        &format!("{stash}; git update-ref refs/review/7 main~3"),
    );
    let checks = [
        "git stash apply -q stash@{1} && grep -q older library",
        "git rev-parse -q --verify refs/review/7",
        "git symbolic-ref refs/remotes/origin/HEAD",
        "[ $(git rev-parse BISECT_HEAD) = $BISECT_COMMIT ]",
        &format!("[ $(git rev-parse refs/bisect/bad) = {} ]", history[12]),
        "git for-each-ref refs/bisect | grep -q good-",
        "git reflog | grep -q checkout",
    ];
    let test = lab.test(&format!("{} || exit 255; {JUDGE}", checks.join(" && ")));
    bisect_both_ways(&lab, &lab.at("clone"), &format!("--good good {test}"), &history[5]);
}

#[test]
fn a_stash_that_no_command_reads_is_not_uploaded() {
    let (lab, history) = Lab::planted(4, 2);
    lab.write("repo/library", "secret");
    history.git("stash -q");
    let stash = history.git("rev-parse stash");
    let fleet = Fleet::start(&lab);
    fleet.detach("--test 'true # nothing to stash'");
    git(&lab.root, &format!("-C hub/mirrors/* cat-file -e {}", history[2]));
    git(
        &lab.root,
        &format!("-C hub/mirrors/* cat-file -e {} && exit 1 || true", stash.trim()),
    );
}

#[test]
fn a_script_that_calls_git_bisect_skip_is_told_to_exit_with_125() {
    let (lab, history) = Lab::planted(16, 3);
    let skip = format!("[ $BISECT_COMMIT != {} ] || {{ git bisect skip; exit 1; }}", history[2]);
    let test = lab.test(&format!("{skip}; {JUDGE}"));
    lab.run(&test).says("make it exit with 125").exits(3);
    lab.run(&format!("--in-place {test}")).refused("make it exit with 125");
}

#[test]
fn git_works_where_only_the_checkout_can_be_seen() {
    let lab = Lab::new();
    let inner = Plan::new().line(2, &[]).write(&lab.root.join("inner"));
    let changes = [
        (
            1,
            (
                ".gitmodules",
                "[submodule \"dep\"]\n\tpath = deep/dep\n\turl = ../inner\n",
            ),
        ),
        (1, ("deep/dep", &*format!("commit {}", inner[2]))),
        (5, BUG),
    ];
    let history = Plan::new().line(8, &changes).write(&lab.repo);
    let boxed = "cp -a . $BISECT_OUT/box && cd $BISECT_OUT/box && sed -i 's,^/,/nowhere/,' $(find . -name alternates)";
    let works = "git describe --tags && git -C deep/dep describe --tags";
    let test = lab.test(&format!(
        "({boxed} && {works}) || exit 255; rm -rf $BISECT_OUT/box; {JUDGE}"
    ));
    bisect_both_ways(
        &lab,
        &lab.at("repo"),
        &format!("--good {} {test}", history[1]),
        &history[5],
    );
}

#[test]
fn carried_files_outlast_git_clean_or_the_halt_says_why_not() {
    let (lab, history) = Lab::planted(10, 4);
    lab.write("repo/the word", "broken\n");
    let judge = |clean: &str| lab.test(&format!("git clean {clean}; w=$(cat 'the word') && ! grep -q $w state"));
    lab.run(&format!("--build 'git clean -fdx' {}", judge("-fd")))
        .found(&history[4]);
    lab.run(&judge("-fdx"))
        .says("removed the carried file the word")
        .halted("good-end-fails");
}

#[test]
fn a_filter_gets_its_key_locally_and_a_fleet_says_that_it_does_not() {
    let changes = [
        (1, (".gitattributes", "secret filter=crypt\n")),
        (1, ("secret", "cnffjbeq\n")),
        (5, BUG),
    ];
    let (lab, history) = Lab::of(Plan::new().line(8, &changes));
    lab.write("repo/.git/crypt/turn", "#!/bin/sh\ntr a-z n-za-m\n");
    for way in ["clean", "smudge"] {
        history.git(&format!(
            "config filter.crypt.{way} '$(git rev-parse --git-dir)/crypt/turn'"
        ));
    }
    history.git("config filter.crypt.required true && rm secret && git checkout -q secret");
    let test = lab.test(&format!("grep -q password secret || exit 255; {JUDGE}"));
    let run = |place: &str| lab.call(&format!("run --json --good {} {place} {test}", history[1]));
    assert!(notes(&run("").found(&history[5])).is_empty());

    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "--slots 1");
    run(&fleet.client)
        .says("the filter `crypt` needs that")
        .halted("end-untestable");
}

#[test]
fn a_conditional_include_adds_its_settings_and_repeats_no_other() {
    let (lab, history) = Lab::planted(4, 2);
    let work = lab.write("work.gitconfig", "[shop]\nteam = tills\n");
    let condition = format!("[includeIf \"gitdir:{}/\"]\npath = {work}\n", lab.at("repo"));
    let global = lab.write(
        "global.gitconfig",
        format!("[http]\nextraHeader = X-Shop: 1\n{condition}"),
    );
    let checks = "[ $(git config shop.team) = tills ] && [ $(git config --get-all http.extraHeader | wc -l) = 1 ]";
    let test = lab.test(&format!("{checks} || exit 255; {JUDGE}"));
    let line = format!(
        "GIT_CONFIG_GLOBAL={global} {} run --json --good good {test}",
        crate::support::lab::BINARY
    );
    lab.spawn(&line).wait().found(&history[2]);
}
