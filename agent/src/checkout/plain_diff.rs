//! Rewriting the file names in a patch from `diff -u`, so that git can apply it.
//!
//! Such a patch names its files wherever they were: `old/x`, `x.orig`, `/tmp/copy/x`. git expects `a/x` and `b/x`.

use std::path::Path;

use polysect_store::files;

/// The lines of a patch, with their line ends.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// Returns the patch with each file named by its path in the repository at `root`.
pub fn with_git_names(text: &[u8], root: &Path) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = lines(text).map(<[u8]>::to_vec).collect();
    let headers: Vec<Header> = (0..lines.len())
        .filter_map(|line| Header::parse(&lines, line, root))
        .collect();
    // The files that exist show how many folders to strip from the name of a new one.
    let last_existing = headers.iter().rev().find_map(|header| header.existing.as_ref());
    let stripped = last_existing.map(|existing| existing.stripped);
    for header in &headers {
        let path = match &header.existing {
            Some(existing) => existing.path.clone(),
            None => header.guess_path(stripped),
        };
        let side = |absent: bool, prefix: &str| {
            if absent {
                "/dev/null".to_owned()
            } else {
                format!("{prefix}/{path}\t")
            }
        };
        lines[header.line] = format!("--- {}\n", side(header.creates, "a")).into_bytes();
        lines[header.line + 1] = format!("+++ {}\n", side(header.deletes, "b")).into_bytes();
    }
    lines.concat()
}

/// The `---` and `+++` lines of one file.
struct Header {
    /// The index of the `---` line.
    line: usize,
    /// The parts of each name; none for `/dev/null`.
    old: Vec<String>,
    new: Vec<String>,
    creates: bool,
    deletes: bool,
    existing: Option<Existing>,
}

/// The end of a name that is a file in the repository.
struct Existing {
    path: String,
    /// How many folders came before it in the name.
    stripped: usize,
}

impl Header {
    /// Reads the header that starts at `line`, if one does.
    fn parse(lines: &[Vec<u8>], line: usize, root: &Path) -> Option<Self> {
        let [old, new, hunk, ..] = &lines[line..] else {
            return None;
        };
        let old = old.strip_prefix(b"--- ")?;
        let new = new.strip_prefix(b"+++ ")?;
        if !hunk.starts_with(b"@@ -") {
            return None;
        }
        let old = name_parts(old);
        let new = name_parts(new);
        let hunk = String::from_utf8_lossy(hunk);
        let creates = hunk.starts_with("@@ -0,0 ");
        let existing = if creates {
            None
        } else {
            longest_existing([&new, &old], root)
        };
        Some(Self {
            line,
            old,
            new,
            creates,
            deletes: hunk.contains(" +0,0 "),
            existing,
        })
    }

    /// The path of a file that does not exist. `stripped` is how many folders the names of other files had in front.
    fn guess_path(&self, stripped: Option<usize>) -> String {
        let stripped = stripped.unwrap_or(usize::from(self.has_prefix()));
        let parts = if self.new.is_empty() { &self.old } else { &self.new };
        let last = parts.len().saturating_sub(1);
        parts[stripped.min(last)..].join("/")
    }

    /// Whether the new name starts with a folder that only marks its side, as in `b/x` or `new/x`.
    fn has_prefix(&self) -> bool {
        let [first, _, ..] = &self.new[..] else {
            return false;
        };
        first == "b" || self.old.first().is_some_and(|old| old != first)
    }
}

/// Splits a name into its parts. It may be quoted, use backslashes, and be followed by a tab and a date.
fn name_parts(field: &[u8]) -> Vec<String> {
    let name = field.split(|&byte| byte == b'\t').next().unwrap_or(field).trim_ascii();
    let name = String::from_utf8_lossy(name).trim_matches('"').replace('\\', "/");
    if name == "/dev/null" {
        return Vec::new();
    }
    let parts = name.split('/').filter(|part| !matches!(*part, "" | "."));
    parts.map(str::to_owned).collect()
}

/// The longest end of either name that is a file below `root`. In a tie, the second name wins.
fn longest_existing(names: [&[String]; 2], root: &Path) -> Option<Existing> {
    let ends = names.into_iter().flat_map(|parts| {
        (0..parts.len()).map(|stripped| Existing {
            path: parts[stripped..].join("/"),
            stripped,
        })
    });
    ends.filter(|end| files::is_plain(Path::new(&end.path)) && root.join(&end.path).is_file())
        .max_by_key(|end| end.path.matches('/').count())
}

#[test]
fn files_are_named_by_their_paths_in_the_repository() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("src")).unwrap();
    std::fs::write(root.path().join("src/x"), "").unwrap();
    std::fs::write(root.path().join("x"), "").unwrap();
    let patch = "\
        --- /dev/null\n+++ /tmp/copy/src/new\n@@ -0,0 +1 @@\n+1\n\
        --- src/x.orig\t2020-01-01\n+++ /tmp/copy/src/x\t2020-01-02\n@@ -1 +1 @@\n-1\n+2\n";
    let expected = "\
        --- /dev/null\n+++ b/src/new\t\n@@ -0,0 +1 @@\n+1\n\
        --- a/src/x\t\n+++ b/src/x\t\n@@ -1 +1 @@\n-1\n+2\n";
    let renamed = with_git_names(patch.as_bytes(), root.path());
    assert_eq!(String::from_utf8(renamed).unwrap(), expected);
}
