//! Ranges, descriptions, logs and parts.

use polysect_engine::{CommitId, Fix, FixScope, Overlay, OverlayKind, Range, Revisions, Spec};
use polysect_repo::commits::Commits;
use polysect_repo::log::{Entry, Log};
use polysect_repo::parts::Parts;
use polysect_repo::range::{self, RangeError};
use polysect_search::{Role, Spans};

use crate::repo::Repo;

/// One commit for each path, which it changes.
fn chain(repo: &Repo, paths: &[&str]) -> Vec<CommitId> {
    let commit = |(number, path): (usize, &&str)| repo.commit(&[(path, &format!("{number}\n"))]).into();
    paths.iter().enumerate().map(commit).collect()
}

fn between(good: &CommitId, bad: &CommitId) -> Spec {
    Spec {
        good: vec![good.clone()],
        bad: bad.clone(),
        confidence: 0.99,
        ..Spec::default()
    }
}

fn members(range: &Range, set: &Spans) -> Vec<CommitId> {
    set.iter().map(|node| range.commit(node)).collect()
}

fn refusal(repo: &Repo, spec: &Spec) -> String {
    match range::load(&repo.mirror(), spec) {
        Err(RangeError::Invalid(why)) => why,
        other => panic!("not the user's mistake: {:?}", other.err()),
    }
}

#[test]
fn a_range_has_the_sets_that_its_spec_names() {
    let repo = Repo::new();
    let commits = chain(&repo, &["a", "a", "b", "a", "b", "a"]);
    let fix = Fix {
        overlay: Overlay {
            kind: OverlayKind::Pick,
            content: String::new(),
            name: String::new(),
        },
        scope: FixScope::Broken {
            broken_by: commits[2].clone(),
            fixed_by: vec![commits[4].clone()],
        },
    };
    let skip = Revisions {
        words: vec![format!("{}^!", commits[1])],
        text: String::new(),
    };
    let spec = Spec {
        fixes: vec![fix],
        skips: vec![skip],
        paths: vec!["b".to_owned()],
        ..between(&commits[0], &commits[5])
    };
    let range = range::load(&repo.mirror(), &spec).unwrap();

    assert_eq!(
        members(&range, &range.graph().ancestors(range.graph().tip())),
        commits[1..]
    );
    assert_eq!(members(&range, &range.fixes[0]), commits[2..4]);
    assert_eq!(members(&range, &range.skipped), commits[1..2]);
    assert_eq!(
        members(&range, &range.touching),
        [commits[2].clone(), commits[4].clone()]
    );
}

#[test]
fn a_good_end_on_another_branch_brings_its_merge_base() {
    let repo = Repo::new();
    let main = chain(&repo, &["a", "a"]);
    repo.git(&["checkout", "-q", main[0].as_str()]);
    let side = chain(&repo, &["b"]);
    let range = range::load(&repo.mirror(), &between(&side[0], &main[1])).unwrap();

    let role = |commit| range.graph().role(range.node(commit).unwrap());
    assert_eq!(role(&main[0]), Some(Role::MergeBase));
    assert_eq!(role(&side[0]), Some(Role::End));
    assert_eq!(role(&main[1]), None);
}

#[test]
fn wrong_ends_are_the_users_mistake() {
    let repo = Repo::new();
    let commits = chain(&repo, &["a", "a", "a"]);
    assert!(refusal(&repo, &between(&commits[1], &commits[0])).contains("swap them"));
    assert!(refusal(&repo, &between(&commits[1], &commits[1])).contains("the same commit"));
    assert!(refusal(&repo, &between(&commits[1], &"1".repeat(40).into())).contains("is gone"));

    let mut shallow = between(&commits[0], &commits[2]);
    shallow.source.shallow = vec![commits[1].clone()];
    assert!(refusal(&repo, &shallow).contains("--unshallow"));
}

#[test]
fn a_description_names_files_and_submodule_bumps() {
    let repo = Repo::new();
    let pin = |digit: &str| {
        let entry = format!("160000,{},lib", digit.repeat(40));
        repo.git(&["update-index", "--add", "--cacheinfo", &entry]);
        repo.git(&["commit", "-q", "-m", "Pin lib"]);
        CommitId::from(repo.git(&["rev-parse", "HEAD"]))
    };
    let added = pin("1");
    let bumped = pin("2");
    let commits = Commits::open(&repo.mirror()).unwrap();
    assert_eq!(commits.describe(&added).bumps, []);

    // The coordinator moves it between threads.
    let description = std::thread::spawn(move || commits.describe(&bumped)).join().unwrap();
    assert_eq!(description.subject, "Pin lib");
    assert_eq!(description.author, "Test <test@example.com>");
    assert_eq!(description.parents, [added]);
    assert_eq!(description.files, ["lib"]);
    assert_eq!(description.bumps[0].from, "1".repeat(40));
    assert_eq!(description.bumps[0].to, "2".repeat(40));
}

#[test]
fn a_log_leaves_out_the_lines_of_generated_files() {
    let repo = Repo::new();
    let good = repo.commit(&[("a.c", "old\n")]).into();
    let bad = repo.commit(&[("a.c", "new\n"), ("Cargo.lock", "pins\n")]).into();
    let log = Log {
        mirror: &repo.mirror(),
        spec: &between(&good, &bad),
        only: None,
        with_changes: true,
    };
    let mut lines = Vec::new();
    let visit = |entry: Entry| match entry {
        Entry::Commit(commit) => lines.push(commit.to_string()),
        Entry::Message("") => {}
        Entry::Message(line) | Entry::Path(line) | Entry::Change(line) => lines.push(line.to_owned()),
    };
    log.read(visit).unwrap();
    assert_eq!(
        lines,
        [
            bad.as_str(),
            "Change",
            "Cargo.lock",
            "a.c",
            "@@ -1 +1 @@",
            "-old",
            "+new"
        ]
    );
}

#[test]
fn chosen_parts_apply_by_themselves() {
    let repo = Repo::new();
    let from: polysect_engine::CommitId = repo.commit(&[("a", "1\n2\n3\n4\n5\n6\n"), ("image", "\0old")]).into();
    let to: polysect_engine::CommitId = repo
        .commit(&[("a", "0\n1\n2\n3\n4\n5\nsix\n"), ("image", "\0new")])
        .into();
    assert!(Parts::between(&repo.mirror(), &from, &from, 1).is_none());
    let parts = Parts::between(&repo.mirror(), &from, &to, 1).unwrap();
    assert_eq!(parts.paths(), ["a", "a", "image"]);

    repo.git(&["checkout", "-q", from.as_str()]);
    repo.write("parts.patch", parts.patch(&[1, 2]));
    repo.git(&["apply", "--index", "parts.patch"]);
    assert_eq!(repo.git(&["show", ":a"]), "1\n2\n3\n4\n5\nsix");
    assert_eq!(repo.git(&["show", ":image"]), "\0new");
}
