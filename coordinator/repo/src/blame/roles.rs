//! What a file is for. A fix also updates tests and docs, often at greater length, but the fault was not there.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

/// The likeliest home of a fault comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Source,
    Settings,
    Test,
    Generated,
    Docs,
    Opaque,
}

/// The first that matches decides.
const PATHS: [(&str, Role); 8] = [
    (
        r"(?i)\.(md|markdown|rst|adoc|asciidoc|rdoc|pod|texi|tex|po|pot|[1-9])$|(^|/)(docs?|documentation)/",
        Role::Docs,
    ),
    (
        r"(^|/)(README|CHANGE|NEWS|HISTORY|AUTHORS|LICENSE|COPYING|NOTICE|TODO)[A-Z_-]*(\.txt|\.html)?$",
        Role::Docs,
    ),
    (
        r"(\.lock|-lock\.json|-lock\.yaml|go\.sum|\.min\.(js|css)|\.map|\.snap|\.pb\.\w+|_pb2\.py)$",
        Role::Generated,
    ),
    (
        r"(^|/)(generated|__generated__|node_modules)/|[._]generated\.",
        Role::Generated,
    ),
    (
        r"(^|/)((?i:tests?)|__tests__|testdata|testsuite|selftests|fixtures|[a-z]+Test)/|^(t|spec)/",
        Role::Test,
    ),
    (
        r"(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|([._-](tests?|spec|unittest)|[a-z0-9]Tests?)\.\w+$",
        Role::Test,
    ),
    (
        r"(?i)\.(xml|json|ya?ml|toml|ini|cfg|conf|properties|gradle|csv|txt|svg|iml|plist|mod)$",
        Role::Settings,
    ),
    (r"(^|/)\.[^/]+$", Role::Settings),
];

static BY_PATH: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(PATHS.map(|(pattern, _)| format!("(?-u){pattern}"))).expect("valid patterns"));
static BANNER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)@generated|DO NOT EDIT|(?i:file (is|was) (auto-?|automatically )generated)").expect("a pattern")
});

impl Role {
    pub fn of(path: &[u8], content: &[u8]) -> Self {
        let role = BY_PATH
            .matches(path)
            .iter()
            .next()
            .map_or(Self::Source, |index| PATHS[index].1);
        if BANNER.is_match(&content[..content.len().min(1000)]) {
            role.max(Self::Generated)
        } else {
            role
        }
    }
}
