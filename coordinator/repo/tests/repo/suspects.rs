use polysect_repo::blame::{Error, winners};

use crate::repo::{Repo, commits};

fn sum(condition: &str) -> String {
    format!("int sum(int n) {{\n  int s = 0;\n  for (int i = 0; {condition}; i++)\n    s += i;\n  return s;\n}}\n")
}

/// A repository whose second commit writes the bug.
fn buggy() -> (Repo, String) {
    let repo = Repo::new();
    repo.commit(&[("src/sum.c", &sum("more(i)"))]);
    let bug = repo.commit(&[("src/sum.c", &sum("i <= n + 1"))]);
    (repo, bug)
}

#[test]
fn formatting_gets_no_vote() {
    let (repo, bug) = buggy();
    repo.commit(&[("src/sum.c", &sum("i\n\t<=\n\tn+1").replace('\n', "\r\n"))]);
    assert_eq!(repo.suspects(&repo.commit(&[("src/sum.c", &sum("i <= n"))])), [bug]);
}

#[test]
fn a_file_is_followed_when_renamed_and_formatted_at_once() {
    let (repo, bug) = buggy();
    repo.git(&["rm", "-q", "src/sum.c"]);
    repo.commit(&[("lib/total.cc", &sum("i <= n + 1").replace(' ', "\n"))]);
    repo.git(&["rm", "-q", "lib/total.cc"]);
    assert_eq!(repo.suspects(&repo.commit(&[("total.cc", &sum("i <= n"))])), [bug]);
}

#[test]
fn comments_neither_take_votes_nor_outvote_code() {
    let (repo, bug) = buggy();
    repo.commit(&[(
        "src/sum.c",
        &sum("i <= n /* one more, for the sake of the last of all the items */ + 1"),
    )]);
    assert_eq!(repo.suspects(&repo.commit(&[("src/sum.c", &sum("i <= n"))])), [bug]);
}

#[test]
fn a_fix_of_a_comment_blames_its_writer_and_not_who_wrapped_it() {
    let repo = Repo::new();
    repo.commit(&[("a.py", "x = 7 // 2\n")]);
    let writer = repo.commit(&[("a.py", "# half of eight, rounded down\nx = 7 // 2\n")]);
    repo.commit(&[("a.py", "# half of\n# eight, rounded down\nx = 7 // 2\n")]);
    assert_eq!(
        repo.suspects(&repo.commit(&[("a.py", "# half of\n# seven, rounded down\nx = 7 // 2\n")])),
        [writer]
    );
}

#[test]
fn other_files_vote_only_when_no_source_does() {
    for other in [
        "README.md",
        "tests/sum.c",
        "src/sum_test.go",
        "Cargo.lock",
        "pom.xml",
        "logo.png",
    ] {
        let (repo, bug) = buggy();
        let content = |word: &str| format!("{word} ").repeat(50) + if other == "logo.png" { "\0" } else { "" };
        repo.commit(&[(other, &content("one"))]);
        let both = repo.commit(&[(other, &content("two")), ("src/sum.c", &sum("i <= n"))]);
        assert_eq!(repo.suspects(&both), [bug], "{other}");
        assert_eq!(
            repo.suspects(&repo.commit(&[(other, &content("three"))])),
            [both],
            "{other}"
        );
    }
}

#[test]
fn ties_are_kept() {
    let repo = Repo::new();
    let first = repo.commit(&[("a.js", "let a = f(1, 2, 3);")]);
    let second = repo.commit(&[("b.js", "let b = g(1, 2, 3);")]);
    let fix = repo.commit(&[("a.js", "let a = f(1, 5, 3);"), ("b.js", "let b = g(1, 5, 3);")]);
    assert_eq!(repo.winners(&fix), [second, first]);
    assert!(winners(&[]).is_empty());
}

#[test]
fn an_addition_blames_what_surrounds_it() {
    let repo = Repo::new();
    repo.commit(&[("a.go", "func a() { one() }\n")]);
    let bug = repo.commit(&[("a.go", "func a() { one() }\nfunc b(p *T) { lock(); use(p) }\n")]);
    let fix = repo.commit(&[("a.go", "func a() { one() }\nfunc b(p *T) { lock(); check p; use(p) }\n")]);
    // An addition breaks no window of one token.
    for window in [1, 4] {
        assert_eq!(commits(&repo.blame().suspects(&fix, window).unwrap()), [&bug]);
    }
}

#[test]
fn a_fix_of_indentation_has_an_answer() {
    let repo = Repo::new();
    repo.commit(&[("a.py", "for x in xs:\n    use(x)\n")]);
    let bug = repo.commit(&[("a.py", "for x in xs:\n    use(x)\n    close(all, files)\n")]);
    assert_eq!(
        repo.winners(&repo.commit(&[("a.py", "for x in xs:\n    use(x)\nclose(all, files)\n")])),
        [bug]
    );
}

#[test]
fn a_merge_is_blamed_only_for_its_own_tokens() {
    let repo = Repo::new();
    let file = |middle: &str| format!("a b c d e {middle} v w x y z\n");
    repo.commit(&[("a.c", &file(""))]);
    repo.git(&["checkout", "-qb", "side"]);
    let side = repo.commit(&[("a.c", &file("s1 s2 s3 s4 s5 s6"))]);
    repo.git(&["checkout", "-q", "main"]);
    let main = repo.commit(&[("a.c", &file("m1 m2 m3 m4"))]);
    repo.merge("side", &[("a.c", &file("m1 m2 m3 m4 s1 s2 s3 s4 s5 s6"))]);
    assert_eq!(repo.suspects(&repo.commit(&[("a.c", &file(""))])), [side, main.clone()]);

    repo.git(&["reset", "-q", "--hard", &main]);
    let evil = repo.merge("side", &[("a.c", &file("m1 m2 m3 m4 evil s1 s2 s3 s4 s5 s6"))]);
    assert_eq!(
        repo.suspects(&repo.commit(&[("a.c", &file("m1 m2 m3 m4 s1 s2 s3 s4 s5 s6"))])),
        [evil]
    );
}

#[test]
fn a_merged_fix_is_compared_with_its_first_parent() {
    let (repo, bug) = buggy();
    repo.git(&["checkout", "-qb", "side"]);
    repo.commit(&[("src/sum.c", &sum("i <= n"))]);
    repo.git(&["checkout", "-q", "main"]);
    assert_eq!(
        repo.suspects(&repo.merge("side", &[("src/sum.c", &sum("i <= n"))])),
        [bug]
    );
}

#[test]
fn a_root_commit_can_be_blamed_but_fixes_nothing() {
    let repo = Repo::new();
    let root = repo.commit(&[("a.c", "x")]);
    assert!(repo.suspects(&root).is_empty());
    assert_eq!(repo.suspects(&repo.commit(&[("a.c", "y")])), [root]);
}

#[test]
fn what_is_missing_gets_no_vote() {
    for lost in ["HEAD~3", "HEAD~3^{tree}", "HEAD~3:src", "HEAD~3:src/sum.c"] {
        let (repo, _) = buggy();
        let known = repo.commit(&[("b.c", "int b = 1;")]);
        let fix = repo.commit(&[("src/sum.c", &sum("i <= n")), ("b.c", "int b = 2;")]);
        repo.lose(lost);
        assert_eq!(repo.suspects(&fix), [known], "{lost}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn paths_and_text_need_not_be_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let repo = Repo::new();
    let path = std::ffi::OsStr::from_bytes(b"caf\xe9/\xff.c");
    let [_, bug, fix] = [&b"f(\xe9, 1);"[..], b"f(\xe9, \xfe);", b"f(\xe9, \xfd);"].map(|content| {
        repo.write(path, content);
        repo.commit(&[])
    });
    assert_eq!(repo.suspects(&fix), [bug]);
}

#[test]
fn huge_and_malformed_files_have_an_answer() {
    let repo = Repo::new();
    for (path, content) in [
        ("huge.c", "x ".repeat(5 << 20)),
        ("a.js", "\\\"".repeat(5000) + "/*"),
        ("a.py", "f '\\ \"\"\"".to_owned()),
    ] {
        let bug = repo.commit(&[(path, &content)]);
        assert_eq!(repo.suspects(&repo.commit(&[(path, "y")])), [bug], "{path}");
    }
}

#[test]
fn bad_arguments_are_errors() {
    let (repo, bug) = buggy();
    assert!(matches!(repo.blame().suspects(&bug, 0), Err(Error::Window(0))));
    assert!(matches!(repo.blame().suspects(&bug, usize::MAX), Err(Error::Window(_))));
    assert!(matches!(repo.blame().suspects("no\0such", 4), Err(Error::NoCommit(_))));
}
