use std::ops::RangeInclusive;

use polysect_repo::blame::Error;

use crate::repo::{Repo, commits};

/// The commits that wrote the first, second and third line, and one that only adds comments and spaces.
fn history() -> (Repo, [String; 4]) {
    let repo = Repo::new();
    let commits = [
        "let a = one(1, 2, 3, 4);\n",
        "let a = one(1, 2, 3, 4);\nlet b = two();\n",
        "let a = one(1, 2, 3, 4);\nlet b = two();\nb\n",
        "let a = one(1,2,3,4);\nlet b = two(); // the second of the two\nb\n// the end\n",
    ]
    .map(|content| repo.commit(&[("src/a.rs", content)]));
    (repo, commits)
}

#[test]
fn lines_vote_for_their_writers() {
    let (repo, [first, second, third, tip]) = history();
    let authors = |lines| repo.blame().authors(&tip, "src/a.rs", lines, &|_| true).unwrap();
    assert_eq!(commits(&authors(Some(2..=2))), [&second]);
    assert_eq!(commits(&authors(Some(3..=3))), [&third]);
    assert_eq!(commits(&authors(Some(4..=u32::MAX))), [&tip]);
    assert_eq!(commits(&authors(None)), [&first, &second, &third]);
    assert!(authors(Some(9..=9)).is_empty());
    assert!(authors(Some(RangeInclusive::new(3, 1))).is_empty());
}

#[test]
fn tracing_stops_at_the_edge_of_the_range() {
    let (repo, [first, second, third, tip]) = history();
    let within = |hash: &str| {
        assert_ne!(hash, first);
        hash != second
    };
    assert_eq!(
        commits(&repo.blame().authors(&tip, "src/a.rs", None, &within).unwrap()),
        [&third]
    );
    assert!(
        repo.blame()
            .authors(&tip, "src/a.rs", None, &|_| false)
            .unwrap()
            .is_empty()
    );
}

#[test]
fn only_a_file_has_authors() {
    let (repo, [.., tip]) = history();
    for path in ["", "src", "src/b.rs", "src/a.rs/x", "/src/a.rs", "a\0b"] {
        assert!(
            matches!(
                repo.blame().authors(&tip, path, None, &|_| true),
                Err(Error::NoFile { .. })
            ),
            "{path}"
        );
    }
}
