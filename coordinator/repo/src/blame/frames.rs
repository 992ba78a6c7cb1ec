//! Matches the paths that some machine printed with the files of a tree.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use git2::{ObjectType, Oid, Repository};
use regex::Regex;

use crate::blame::align::shared_tail;
use crate::blame::mentions::Mention;

const MOST_FRAMES: usize = 40;
/// Trees can share subtrees, so a few objects can hold more paths than could ever be listed.
const MOST_ENTRIES: usize = 3_000_000;
/// Every project has these folders, so it proves nothing that two paths share one.
const COMMON_FOLDERS: [&str; 8] = ["src", "lib", "include", "test", "tests", "internal", "core", "utils"];
const PYTHON_PACKAGES: [&str; 2] = ["site-packages/", "dist-packages/"];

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

/// A line of a file. The path starts at the top of the tree, and lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub path: String,
    pub line: u32,
}

pub fn resolve(repository: &Repository, tree: Oid, mentions: &[Mention]) -> Vec<Frame> {
    let paths = paths_by_name(repository, tree, mentions);
    let mut matches = HashMap::new();
    for mention in mentions {
        matches
            .entry((&mention.path, mention.is_from_package))
            .or_insert_with(|| best_match(mention, paths.get(mention.file_name())?));
    }

    // A name alone is weak evidence. If other frames show where the checkout is, the file has to be there.
    let strong = matches.values().flatten().filter(|found| found.rank.shared_parts > 1);
    let checkouts: HashSet<&String> = strong.filter_map(|found| found.checkout.as_ref()).collect();
    let is_elsewhere = |checkout: &String| !checkouts.is_empty() && !checkouts.contains(checkout);

    let frame = |mention: &Mention| {
        let found = matches[&(&mention.path, mention.is_from_package)].as_ref()?;
        if found.checkout.as_ref().is_some_and(is_elsewhere) {
            return None;
        }
        Some(Frame {
            path: found.path.to_owned(),
            line: mention.line,
        })
    };
    let mut seen = HashSet::new();
    let frames = mentions.iter().filter_map(frame);
    let distinct = frames.filter(|frame| seen.insert(frame.clone()));
    distinct.take(MOST_FRAMES).collect()
}

/// The tree's paths for each file name that is mentioned. What cannot be read, or is not UTF-8, is left out.
fn paths_by_name<'a>(repository: &Repository, root: Oid, mentions: &'a [Mention]) -> HashMap<&'a str, Vec<String>> {
    let names = mentions.iter().map(Mention::file_name);
    let mut paths: HashMap<&str, Vec<String>> = names.map(|name| (name, Vec::new())).collect();
    if paths.is_empty() {
        return paths;
    }
    let mut folders = vec![(String::new(), root)];
    let mut entries = 0;
    while entries < MOST_ENTRIES
        && let Some((folder, id)) = folders.pop()
    {
        let Ok(tree) = repository.find_tree(id) else { continue };
        entries += tree.len();
        for entry in &tree {
            let Ok(name) = entry.name() else { continue };
            match (entry.kind(), paths.get_mut(name)) {
                (Some(ObjectType::Tree), _) => folders.push((format!("{folder}{name}/"), entry.id())),
                (Some(ObjectType::Blob), Some(paths)) => paths.push(format!("{folder}{name}")),
                _ => {}
            }
        }
    }
    paths
}

/// A path in the tree that a printed path may mean.
struct Match<'a> {
    path: &'a str,
    rank: Rank,
    /// Where the checkout must have been, if the printed path is absolute and ends with all of `path`.
    checkout: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// How many parts of the two paths agree, from the end.
    shared_parts: usize,
    /// Whether those are all parts of the tree's path.
    is_whole: bool,
}

/// The path that shares the longest suffix with the mention. None if there is a tie.
fn best_match<'a>(mention: &Mention, paths: &'a [String]) -> Option<Match<'a>> {
    if paths.is_empty() {
        return None;
    }
    let printed = Printed::of(mention);
    let mut matches: Vec<Match> = paths.iter().filter_map(|path| printed.compare(path)).collect();
    matches.sort_by_key(|found| found.rank);
    let best = matches.pop()?;
    let is_alone = matches.last().is_none_or(|second| second.rank < best.rank);
    is_alone.then_some(best)
}

/// A path as it was printed.
struct Printed<'a> {
    parts: Vec<&'a str>,
    is_absolute: bool,
    origin: Origin,
}

enum Origin {
    /// Made from a Java package's name.
    Package,
    /// In a toolchain or a dependency.
    Foreign,
    /// An installed Python package, which may be the project itself.
    Installed,
    Other,
}

impl<'a> Printed<'a> {
    fn of(mention: &'a Mention) -> Self {
        let below = |folder: &&str| Some(mention.path.rsplit_once(*folder)?.1);
        let installed = PYTHON_PACKAGES.iter().find_map(below);
        let path = installed.unwrap_or(&mention.path);
        let origin = if mention.is_from_package {
            Origin::Package
        } else if FOREIGN.is_match(path) {
            Origin::Foreign
        } else if installed.is_some() {
            Origin::Installed
        } else {
            Origin::Other
        };
        Self {
            parts: normal_parts(path),
            is_absolute: path.starts_with('/'),
            origin,
        }
    }

    /// None if this cannot mean the tree's `path`.
    fn compare<'p>(&self, path: &'p str) -> Option<Match<'p>> {
        let parts: Vec<&str> = path.split('/').collect();
        let shared_parts = shared_tail(&parts, &self.parts);
        let (tree_prefix, shared) = parts.split_at(parts.len() - shared_parts);
        let printed_prefix = &self.parts[..self.parts.len() - shared_parts];
        let is_whole = tree_prefix.is_empty();
        let is_relative_suffix = printed_prefix.is_empty() && !self.is_absolute;

        let fits = match self.origin {
            // The project may be that library, or hold a copy of it.
            Origin::Foreign => is_whole && (is_relative_suffix || FOREIGN.is_match(path)),
            // Kotlin and Scala leave the common start of their packages out of the folders.
            Origin::Package => {
                let is_standard = matches!(printed_prefix, ["java" | "kotlin" | "kotlinx" | "scala", ..]);
                printed_prefix.is_empty() || (!is_standard && matches!(tree_prefix, [.., "kotlin" | "scala"]))
            }
            Origin::Installed => printed_prefix.is_empty() && (shared_parts > 1 || matches!(tree_prefix, [] | ["src"])),
            Origin::Other => {
                let shares_a_rare_folder = shared_parts > 1 && !COMMON_FOLDERS.contains(&shared[0]);
                is_whole || is_relative_suffix || shares_a_rare_folder
            }
        };
        fits.then(|| Match {
            path,
            rank: Rank { shared_parts, is_whole },
            checkout: (self.is_absolute && is_whole).then(|| printed_prefix.join("/")),
        })
    }
}

/// Resolves `.` and `..`. A leading `..` is dropped, since only the end of a path is compared.
fn normal_parts(path: &str) -> Vec<&str> {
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
