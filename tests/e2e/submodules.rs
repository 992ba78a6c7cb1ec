//! Submodules as people have them: shallow, filtered, switched off, out of reach, or with LFS files.

use crate::support::fleet::bisect_both_ways;
use crate::support::history::{BUG, History, JUDGE, Plan};
use crate::support::lab::Lab;
use crate::support::shell::{git, sh};

/// Commit N has commit N of `inner` at `dep`.
fn following(lab: &Lab, inner: &[String], url: &str) -> History {
    let modules = format!("[submodule \"dep\"]\n\tpath = dep\n\turl = {url}\n");
    let mut plan = Plan::default();
    for (number, commit) in inner.iter().enumerate() {
        let parents = Vec::from_iter(number.checked_sub(1));
        plan.commit(
            &parents,
            &[(".gitmodules", &modules), ("dep", &format!("commit {commit}"))],
        );
    }
    plan.write(&lab.repo)
}

fn commits(lab: &Lab, name: &str) -> Vec<String> {
    let listing = git(&lab.root.join(name), "rev-list --reverse main");
    listing.lines().map(str::to_owned).collect()
}

#[test]
fn what_a_shallow_or_filtered_submodule_lacks_is_fetched_and_the_users_stays_as_it_is() {
    for partly in ["--depth 1", "--filter=blob:none"] {
        let lab = Lab::new();
        Plan::new().line(8, &[(5, BUG)]).write(&lab.root.join("inner"));
        let history = following(&lab, &commits(&lab, "inner"), &format!("file://{}", lab.at("inner")));
        history.git(&format!("submodule -q update --init {partly}"));
        let stored = || sh(&lab.repo, "find .git/modules/dep/objects -type f | sort");
        let before = stored();
        let test = lab.test(&format!(
            "cd dep && git log -1 && [ -e notes -o -e library ] || exit 255; {JUDGE}"
        ));
        bisect_both_ways(&lab, &lab.at("repo"), &format!("--good good {test}"), &history[5]);
        assert_eq!(stored(), before);
    }
}

#[test]
fn a_relative_url_counts_from_the_branchs_remote_and_tags_come_along() {
    let lab = Lab::new();
    Plan::new().line(8, &[(5, BUG)]).write(&lab.root.join("inner"));
    let history = following(&lab, &commits(&lab, "inner"), "../inner");
    git(
        &lab.root,
        "clone -q --origin upstream repo deep/clone && git -C deep/clone remote add fork /nowhere",
    );
    let test = lab.test(&format!("cd dep && git describe --tags || exit 255; {JUDGE}"));
    let flags = format!("--good good {test}");
    bisect_both_ways(&lab, &lab.at("deep/clone"), &flags, &history[5]);

    // Now the tags can come only from the user's own clone.
    history.git("submodule -q update --init && rm -rf ../inner");
    bisect_both_ways(&lab, &lab.at("repo"), &flags, &history[5]);
}

#[test]
fn a_submodule_that_is_switched_off_or_out_of_reach_stays_empty() {
    let modules = "[submodule \"private\"]\n\tpath = private\n\turl = ../no-access\n";
    let link = format!("commit {}", "1".repeat(40));
    let (lab, history) =
        Lab::of(Plan::new().line(8, &[(2, (".gitmodules", modules)), (2, ("private", &link)), (5, BUG)]));
    let flags = format!("--good good --no-repair {}", lab.test(JUDGE));
    let run = || lab.call(&format!("run --json {flags}"));
    run().says("the submodule private stays empty").found(&history[5]);

    history.git("submodule -q init");
    run().says("cannot be had").halted("end-untestable");
    for off in [
        "submodule.private.active false",
        "submodule.private.update none",
        "submodule.active library",
    ] {
        history.git(&format!(
            "config --remove-section submodule.private && git config submodule.private.url x && git config {off}"
        ));
        bisect_both_ways(&lab, &lab.at("repo"), &flags, &history[5]);
    }
}

#[test]
fn lfs_files_come_from_a_submodules_server_from_lfs_storage_and_from_lfsconfig() {
    let lab = Lab::new();
    let pictures = "for n in 0 1 2 3 4 5; do echo \"picture $n\" >a.bin; git add -A; git commit -qm $n; done";
    let server = format!("git config -f .lfsconfig lfs.url file://{}", lab.at("inner/.git"));
    let attributes = "echo '*.bin filter=lfs -text' >.gitattributes";
    sh(
        &lab.root,
        &format!("git init -q -b main inner; cd inner; {attributes}; {server}; {pictures}"),
    );
    let inner = commits(&lab, "inner");
    let flags = |file: &str| format!("--good main~5 --test 'grep -q picture {file} || exit 255; grep -q [012] {file}'");

    let history = following(&lab, &inner, &format!("file://{}", lab.at("inner")));
    bisect_both_ways(&lab, &lab.at("repo"), &flags("dep/a.bin"), &history[3]);

    git(
        &lab.root,
        "clone -q --bare inner named.git && git -C named.git remote set-url origin file:///nowhere",
    );
    bisect_both_ways(&lab, &lab.at("named.git"), &flags("a.bin"), &inner[3]);

    sh(
        &lab.root,
        "mv inner/.git/lfs store && git -C inner config lfs.storage ../../store",
    );
    bisect_both_ways(&lab, &lab.at("inner"), &flags("a.bin"), &inner[3]);
}
