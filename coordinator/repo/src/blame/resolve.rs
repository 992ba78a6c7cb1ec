//! From a path as some machine printed it to a path in a tree.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use git2::{ObjectType, Oid, Repository};
use regex::Regex;

use crate::blame::Frame;
use crate::blame::mentions::Mention;

const MOST_FRAMES: usize = 40;
/// Trees can share subtrees, so a few objects can hold more paths than could ever be listed.
const MOST_ENTRIES: usize = 3_000_000;
/// Folders that every project has, so that sharing one proves nothing.
const COMMON_FOLDERS: [&str; 8] = ["src", "lib", "include", "test", "tests", "internal", "core", "utils"];

/// Where toolchains and dependencies live.
static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
    let places = [
        r"/[Ll]ib(64)?/(python|pypy)[0-9.]*t?/|/Python[0-9]*/Lib/|^<",
        r"^/rustc/|^/rust/deps/|/\.cargo/(registry|git)/|/rustlib/|(^|/)library/(std|core|alloc|test)/src/",
        r"/pkg/mod/|^/usr/(local|lib)/go[^/]*/|/go/([0-9.]+/[^/]+/)?src/(runtime|testing|reflect|sync|net|os)/",
        r"(^|/)node_modules/|/gems/|/lib/ruby/",
        r"^/usr/(local/)?(include|lib|lib64|share)/|(^|/)(sysdeps|csu|nptl|libsanitizer|compiler-rt|glibc[^/]*)/",
    ];
    Regex::new(&places.join("|")).expect("a valid pattern")
});

struct Match<'a> {
    path: &'a str,
    /// How many parts agree, from the end.
    shared: usize,
    /// The checkout that an absolute path implies.
    root: Option<String>,
}

pub fn frames(repository: &Repository, tree: Oid, mentions: &[Mention]) -> Vec<Frame> {
    let files = files(repository, tree, mentions);
    let mut known = HashMap::new();
    for mention in mentions {
        known
            .entry((&mention.path, mention.package))
            .or_insert_with(|| best(mention, files.get(name(mention))?));
    }
    // A name alone is weak evidence: when other frames show where the checkout is, it has to be there.
    let sure = known.values().flatten().filter(|found| found.shared > 1);
    let roots: HashSet<_> = sure.filter_map(|found| found.root.as_ref()).collect();
    let mut seen = HashSet::new();
    mentions
        .iter()
        .filter_map(|mention| {
            let found = known[&(&mention.path, mention.package)].as_ref()?;
            let elsewhere = !roots.is_empty() && found.root.as_ref().is_some_and(|root| !roots.contains(root));
            (!elsewhere).then(|| Frame {
                path: found.path.to_owned(),
                line: mention.line,
            })
        })
        .filter(|frame| seen.insert(frame.clone()))
        .take(MOST_FRAMES)
        .collect()
}

fn name(mention: &Mention) -> &str {
    mention.path.rsplit('/').next().unwrap_or_default()
}

/// The paths in the tree of each name that is mentioned. What cannot be read, or is not UTF-8, is left out.
fn files<'a>(repository: &Repository, tree: Oid, mentions: &'a [Mention]) -> HashMap<&'a str, Vec<String>> {
    let mut files: HashMap<_, Vec<String>> = mentions.iter().map(|mention| (name(mention), Vec::new())).collect();
    let mut folders = vec![(String::new(), tree)];
    let mut entries = 0;
    while let Some((folder, id)) = folders.pop().filter(|_| !files.is_empty() && entries < MOST_ENTRIES) {
        let Ok(tree) = repository.find_tree(id) else { continue };
        entries += tree.len();
        for entry in &tree {
            match (entry.name(), entry.kind()) {
                (Ok(name), Some(ObjectType::Tree)) => folders.push((format!("{folder}{name}/"), entry.id())),
                (Ok(name), Some(ObjectType::Blob)) => {
                    files
                        .get_mut(name)
                        .into_iter()
                        .for_each(|paths| paths.push(format!("{folder}{name}")));
                }
                _ => {}
            }
        }
    }
    files
}

/// Without `.` and `..`; where a leading `..` leads is unknown, and the suffix decides.
fn parts(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}

/// The one of these paths, all of the right name, that shares the longest suffix. A tie is no answer.
fn best<'a>(mention: &Mention, paths: &'a [String]) -> Option<Match<'a>> {
    // The project itself may be installed among the dependencies.
    let installed = ["site-packages/", "dist-packages/"]
        .iter()
        .find_map(|folder| mention.path.rsplit_once(folder));
    let printed = installed.map_or(mention.path.as_str(), |(_, below)| below);
    let absolute = printed.starts_with('/');
    let foreign = !paths.is_empty() && !mention.package && FOREIGN.is_match(printed);
    let wanted = parts(printed);
    let mut matches = Vec::new();
    for path in paths {
        let own: Vec<&str> = path.split('/').collect();
        let shared = own
            .iter()
            .rev()
            .zip(wanted.iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        let (above, beyond) = (&own[..own.len() - shared], &wanted[..wanted.len() - shared]);
        let fits = if foreign {
            // Unless the project is that library, or holds a copy of it.
            above.is_empty() && ((beyond.is_empty() && !absolute) || FOREIGN.is_match(path))
        } else if mention.package {
            // Kotlin leaves the common start of its packages out of the folders.
            let standard = matches!(beyond.first(), Some(&("java" | "kotlin" | "kotlinx" | "scala")));
            beyond.is_empty() || (!standard && matches!(above.last(), Some(&("kotlin" | "scala"))))
        } else if installed.is_some() {
            beyond.is_empty() && (shared > 1 || matches!(above, [] | ["src"]))
        } else {
            let telling = shared > 1 && !COMMON_FOLDERS.contains(&own[above.len()]);
            above.is_empty() || (beyond.is_empty() && !absolute) || telling
        };
        if fits {
            let root = (absolute && above.is_empty()).then(|| beyond.join("/"));
            matches.push(((shared, above.is_empty()), Match { path, shared, root }));
        }
    }
    matches.sort_by_key(|(rank, _)| *rank);
    let (rank, best) = matches.pop()?;
    matches.last().is_none_or(|(next, _)| *next < rank).then_some(best)
}
