//! Repositories as people have them.

use crate::support::fleet::bisect_both_ways;
use crate::support::history::{BUG, BUILD, JUDGE, Plan};
use crate::support::lab::Lab;
use crate::support::shell::{git, quoted, sh};

#[test]
fn bare_linked_partial_and_sparse_clones_and_urls_are_bisected() {
    let (lab, history) = Lab::planted(20, 9);
    let url = format!("file://{}", lab.at("repo"));
    for line in [
        "clone -q --bare repo bare.git",
        "clone -q repo 'with spaces'",
        "-C repo worktree add -q --detach ../linked",
    ] {
        git(&lab.root, line);
    }
    git(
        &lab.root,
        &format!("clone -q --filter=blob:none {url} blobless && git clone -q --filter=tree:0 {url} treeless"),
    );
    git(
        &lab.root,
        "clone -q repo sparse && git -C sparse sparse-checkout set --no-cone /notes",
    );
    for name in ["bare.git", "with spaces", "linked", "blobless", "treeless", "sparse"] {
        bisect_both_ways(
            &lab,
            &lab.at(name),
            &format!("--good good --test '[ -e state ] || exit 255; {JUDGE}'"),
            &history[9],
        );
    }
    bisect_both_ways(&lab, &url, &format!("--good good {}", lab.test(JUDGE)), &history[9]);
    assert_eq!(
        lab.call(&format!("status --json --repo {url}")).json()["culprit"],
        history[9]
    );
}

#[test]
#[ignore = "needs git 2.45 or later"]
fn a_repository_with_reftable_refs_is_bisected() {
    let (lab, history) = Lab::planted(20, 9);
    git(&lab.root, "clone -q --ref-format=reftable repo reftable");
    bisect_both_ways(
        &lab,
        &lab.at("reftable"),
        &format!("--good good --test 'git describe --tags || exit 255; {JUDGE}'"),
        &history[9],
    );
}

#[test]
fn a_sha256_repository_is_bisected_repaired_and_described() {
    let lab = Lab::new();
    git(&lab.root, "init -q -b main --object-format=sha256 repo");
    let history = Plan::unbuildable(3, 9, 6).write(&lab.repo);
    assert_eq!(history[6].len(), 64);
    let steps = format!("--good good --build {} {}", quoted(BUILD), lab.test(JUDGE));
    bisect_both_ways(&lab, &lab.at("repo"), &format!("--symptom broken {steps}"), &history[6]);
    lab.call(&format!("run --in-place {steps}"))
        .exits(0)
        .says("is the first bad commit");
    lab.call("report --format markdown").exits(0).says("+broken");
    let suspects = lab.call(&format!("suspects --json --fix {}", history[9])).json();
    assert_eq!(suspects["inducing"][0], history[3]);
}

#[test]
fn a_shallow_clone_works_as_far_as_it_goes() {
    let (lab, history) = Lab::planted(30, 25);
    git(
        &lab.root,
        &format!("clone -q --depth 10 file://{} shallow", lab.at("repo")),
    );
    let test = lab.test(&format!("git log --oneline >/dev/null || exit 255; {JUDGE}"));
    bisect_both_ways(&lab, &lab.at("shallow"), &format!("--good main~9 {test}"), &history[25]);
    lab.call(&format!("run --repo ../shallow --good main~15 {test}"))
        .refused("--unshallow");
}

#[test]
fn lfs_files_and_the_users_filters_are_in_place() {
    let lab = Lab::new();
    let commits = "for n in 0 1 2 3 4 5; do echo \"picture $n\" >a.bin; echo \"text $n\" >a.up; git add -A; git commit -qm $n; done";
    sh(
        &lab.root,
        &format!(
            "git init -q -b main repo; cd repo; printf '*.bin filter=lfs -text\\n*.up filter=up\\n' >.gitattributes; {commits}"
        ),
    );
    git(
        &lab.repo,
        "config filter.up.smudge 'tr a-z A-Z' && git config filter.up.clean 'tr A-Z a-z'",
    );
    let test = "--good main~5 --test 'grep -q picture a.bin && grep -q TEXT a.up || exit 255; grep -q [012] a.bin'";
    let culprit = git(&lab.repo, "rev-parse main~2");
    bisect_both_ways(&lab, &lab.at("repo"), test, culprit.trim());
    // This clone has the content of only the newest commit.
    git(
        &lab.root,
        &format!(
            "clone -q -c filter.up.smudge='tr a-z A-Z' file://{} clone",
            lab.at("repo")
        ),
    );
    bisect_both_ways(&lab, &lab.at("clone"), test, culprit.trim());
}

#[test]
fn submodules_are_in_place_and_a_guilty_bump_is_explained() {
    let lab = Lab::new();
    let inner = Plan::new().line(6, &[(4, BUG)]).write(&lab.root.join("inner"));
    let [old, new, gone] = [&inner[1], &inner[6], &"1".repeat(40)].map(|hash| format!("commit {hash}"));
    let modules = "[submodule \"dep\"]\n\tpath = dep\n\turl = ../inner\n";
    let changes = [
        (1, (".gitmodules", modules)),
        (1, ("dep", &*old)),
        (9, ("dep", &*gone)),
        (12, ("dep", &*old)),
        (15, ("dep", &*new)),
    ];
    let history = Plan::new().line(20, &changes).write(&lab.repo);
    let flags = format!(
        "--good {} --test 'git submodule status | grep ^- && exit 255; cd dep || true; [ -e library ] || exit 255; {JUDGE}'",
        history[1]
    );
    bisect_both_ways(&lab, &lab.at("repo"), &flags, &history[15]);

    // A commit that was never pushed is only in the user's own checkout.
    history.git("submodule -q update --init && rm -rf ../inner ../state/mirrors");
    let ended = lab.call(&format!("run --no-descend {flags}")).exits(0);
    ended.says("cannot be had").says("resume --no-descend=no");
    let result = lab.call("resume --json --no-descend=no").found(&history[15]);
    assert_eq!(result["below"][0]["culprit"], inner[4].as_str());
}
