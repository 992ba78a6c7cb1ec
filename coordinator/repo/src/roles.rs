//! What a file is for, by its path: source, tests, docs and so on.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

/// The likeliest home of a bug comes first. A fix also updates tests and docs, but the bug was not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Source,
    /// Examples and benchmarks.
    Example,
    Settings,
    /// Dot files and CI scripts.
    Tooling,
    Test,
    Generated,
    Docs,
    /// A submodule, or a file that cannot be read as text. No path has this role.
    Opaque,
}

/// A path may match several patterns. The first gives its main role.
#[rustfmt::skip]
const PATTERNS: &[(Role, &str)] = &[
    (Role::Docs, r"(?i)\.(md|markdown|rst|adoc|asciidoc|rdoc|pod|texi|tex|po|pot|[1-9])$"),
    (Role::Docs, r"(?i)(^|/)(docs?|documentation)/"),
    (Role::Docs, r"(^|/)(README|CHANGE|NEWS|HISTORY|AUTHORS|LICENSE|COPYING|NOTICE|TODO)[A-Z_-]*(\.txt|\.html)?$"),
    // Only in capitals may any extension follow: `README.win32` is prose, but `license.rs` is code.
    (Role::Docs, r"(^|/)(README|CHANGES|CHANGELOG|ChangeLog|NEWS|AUTHORS|LICENSE)[._-][^/]*$"),
    (Role::Docs, r"(?i)(^|/)(readme|changes|changelog|news|authors|licenses?)([._-][^/]*\.txt|\.txt|\.html)?$"),
    (Role::Generated, r"(\.lock|-lock\.json|-lock\.yaml|\.sum)$"),
    (Role::Generated, r"(\.min\.(js|css)|\.map|\.snap|\.pb\.\w+|_pb2\.py)$"),
    (Role::Generated, r"(^|/)(generated|__generated__|node_modules)/|[._]generated\."),
    (Role::Test, r"(^|/)((?i:tests?|testing)|__tests__|testdata|testsuite|selftests|fixtures|[a-z]+Test)/"),
    (Role::Test, r"^(t|spec)/"),
    (Role::Test, r"(^|/)((?i:test_)[^/]*|conftest\.py|tests?\.\w+)$"),
    (Role::Test, r"([._-](tests?|spec|unittest)|[a-z0-9]Tests?)\.\w+$|(?i:_test\.(go|py))$"),
    (Role::Settings, r"(?i)\.(xml|json|ya?ml|toml|ini|cfg|conf|properties|gradle|csv|txt|svg|iml|plist|mod)$"),
    (Role::Tooling, r"(^|/)\.[^/]+$|(?i:(^|/)\.(github|circleci)/)"),
    // People edit these, but through a tool that writes the text.
    (Role::Generated, r"\.(svg|po|ipynb)$"),
    (Role::Example, r"(?i)(^|/)(examples?|benchmarks)/"),
];

/// What generators write at the top of a file.
const GENERATED_TAGS: [&str; 2] = ["@generated", "DO NOT EDIT"];
/// How far into a file a banner is looked for.
const BANNER_BYTES: usize = 1000;

static PATHS: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = PATTERNS.iter().map(|(_, pattern)| format!("(?-u){pattern}"));
    RegexSet::new(patterns).expect("valid patterns")
});

static BANNER: LazyLock<Regex> = LazyLock::new(|| {
    let tags = GENERATED_TAGS.join("|");
    let pattern = format!("(?-u){tags}|(?i:file (is|was) (auto-?|automatically )generated)");
    Regex::new(&pattern).expect("a valid pattern")
});

impl Role {
    /// The main role of a path.
    pub fn of_path(path: &[u8]) -> Self {
        roles(path).next().unwrap_or(Self::Source)
    }

    /// The main role of a file, which may say in a banner that it is generated.
    pub fn of_file(path: &[u8], content: &[u8]) -> Self {
        let role = Self::of_path(path);
        let start = &content[..content.len().min(BANNER_BYTES)];
        if BANNER.is_match(start) {
            role.max(Self::Generated)
        } else {
            role
        }
    }
}

fn roles(path: &[u8]) -> impl Iterator<Item = Role> {
    PATHS.matches(path).into_iter().map(|index| PATTERNS[index].0)
}

/// Whether a program writes this file, so that its diff is not worth reading.
pub fn is_generated(path: &str) -> bool {
    roles(path.as_bytes()).any(|role| role == Role::Generated)
}

/// Whether a line has one of the tags with which generators mark their files.
pub fn has_generated_tag(line: &str) -> bool {
    GENERATED_TAGS.iter().any(|tag| line.contains(tag))
}

/// Docs, examples, tests and tooling, which seldom change what a program does.
pub fn is_auxiliary(path: &str) -> bool {
    roles(path.as_bytes()).any(|role| matches!(role, Role::Docs | Role::Example | Role::Test | Role::Tooling))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_has_its_role() {
        let table = [
            (
                Role::Source,
                "src/changeset.rs newsfeed.py license.rs news.py src/authors.go readme_parser.c",
            ),
            (
                Role::Source,
                "Makefile src/contest.c latest/main.c src/spec/parse.rs dock/a.c",
            ),
            (Role::Example, "examples/a.c lib/Example/a.c benchmarks/run.py"),
            (
                Role::Settings,
                "Cargo.toml a/b.JSON go.mod logo.svg .github/workflows/ci.yml",
            ),
            (Role::Tooling, ".gitignore a/.clang-format .circleci/deploy.sh"),
            (
                Role::Test,
                "tests/a.c a/Testing/a.c t/basic.sh a/androidTest/A.kt test_a.py conftest.py",
            ),
            (
                Role::Test,
                "a_test.go a.spec.ts ParserTest.java src/tests.rs a/testdata/a.json",
            ),
            (
                Role::Generated,
                "Cargo.lock package-lock.json go.sum a.min.js a.pb.go a_pb2.py a.ipynb",
            ),
            (
                Role::Generated,
                "node_modules/a/b.js src/generated/a.c a.generated.cs tests/a.snap",
            ),
            (
                Role::Docs,
                "a.md a.RST git.1 de.po docs/conf.py Documentation/a.txt README README.win32",
            ),
            (
                Role::Docs,
                "ChangeLog changes.txt NEWS LICENSE-2.0 COPYING a/readme HISTORY.txt",
            ),
        ];
        for (role, paths) in table {
            for path in paths.split(' ') {
                assert_eq!(Role::of_path(path.as_bytes()), role, "{path}");
            }
        }
    }

    #[test]
    fn a_path_may_be_generated_or_auxiliary_whatever_its_main_role() {
        for path in ["Cargo.lock", "logo.svg", "de.po", "docs/package-lock.json"] {
            assert!(is_generated(path), "{path}");
        }
        for path in ["lock.c", "Cargo.toml", "generator/a.c", "README.md"] {
            assert!(!is_generated(path), "{path}");
        }
        for path in ["README", "tests/a.snap", "examples/a.json", ".github/workflows/ci.yml"] {
            assert!(is_auxiliary(path), "{path}");
        }
        for path in ["src/changeset.rs", "newsfeed.py", "Cargo.toml", "Cargo.lock"] {
            assert!(!is_auxiliary(path), "{path}");
        }
    }

    #[test]
    fn a_banner_makes_source_generated_but_leaves_docs_alone() {
        assert_eq!(Role::of_file(b"a.c", b"// DO NOT EDIT"), Role::Generated);
        assert_eq!(Role::of_file(b"a.md", b"This file is auto-generated"), Role::Docs);
        assert_eq!(Role::of_file(b"a.c", b"int a;"), Role::Source);
    }
}
