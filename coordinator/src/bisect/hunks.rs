//! The difference of two commits, cut into parts that can be applied by themselves.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use polysect_search::Node;
use polysect_store::limits;

use crate::range::Range;

struct Hunk {
    file: usize,
    /// The first old line, and the numbers of old and new lines. None if the part is a whole file.
    lines: Option<[i64; 3]>,
    body: Vec<u8>,
}

pub struct Parts {
    /// Each file's path and header.
    files: Vec<(String, Vec<u8>)>,
    hunks: Vec<Hunk>,
}

/// Reads `@@ -12,3 +12,4 @@`.
fn numbers(header: &[u8]) -> Option<[i64; 3]> {
    let header = String::from_utf8_lossy(header);
    let mut sides = header
        .strip_prefix("@@ -")?
        .split(' ')
        .map(|side| side.split_once(',').unwrap_or((side, "1")));
    let (old, new) = (sides.next()?, sides.next()?);
    Some([old.0.parse().ok()?, old.1.parse().ok()?, new.1.parse().ok()?])
}

impl Parts {
    fn parse(diff: &[u8]) -> Self {
        let mut parts = Self {
            files: Vec::new(),
            hunks: Vec::new(),
        };
        let mut whole = false;
        for line in diff.split_inclusive(|&byte| byte == b'\n') {
            if let Some(names) = line.strip_prefix(b"diff --git ") {
                let names = names.trim_ascii();
                let path = String::from_utf8_lossy(&names[names.len().div_ceil(2)..])
                    .trim_matches('"')
                    .to_owned();
                parts.hunks.push(Hunk {
                    file: parts.files.len(),
                    lines: None,
                    body: Vec::new(),
                });
                parts
                    .files
                    .push((path.strip_prefix("b/").unwrap_or(&path).to_owned(), Vec::new()));
                whole = false;
            }
            let (Some(last), Some((_, header))) = (parts.hunks.last_mut(), parts.files.last_mut()) else {
                continue;
            };
            whole |= last.lines.is_none() && (line.starts_with(b"new file") || line.starts_with(b"deleted file"));
            match (numbers(line).filter(|_| !whole), last.lines) {
                (Some(lines), None) => last.lines = Some(lines),
                (Some(lines), _) => parts.hunks.push(Hunk {
                    file: parts.files.len() - 1,
                    lines: Some(lines),
                    body: Vec::new(),
                }),
                (None, None) => header.extend(line),
                (None, _) => last.body.extend(line),
            }
        }
        parts
    }

    pub fn count(&self) -> usize {
        self.hunks.len()
    }

    pub fn path(&self, part: usize) -> &str {
        &self.files[self.hunks[part].file].0
    }

    /// `chosen` must be in order. Lines are numbered anew, since git starts looking at the number given.
    pub fn patch(&self, chosen: &[usize]) -> Vec<u8> {
        let (mut patch, mut file, mut shift) = (Vec::new(), None, 0);
        for hunk in chosen.iter().map(|&part| &self.hunks[part]) {
            if file.replace(hunk.file) != Some(hunk.file) {
                patch.extend(&self.files[hunk.file].1);
                shift = 0;
            }
            if let Some([start, old, new]) = hunk.lines {
                let new_start = start + shift + i64::from(old == 0) - i64::from(new == 0);
                patch.extend(format!("@@ -{start},{old} +{new_start},{new} @@\n").as_bytes());
                patch.extend(&hunk.body);
                shift += new - old;
            }
        }
        patch
    }
}

/// Diffs are asked for again after every result.
#[derive(Default)]
pub struct Diffs(RefCell<HashMap<Comparison, Option<Arc<Parts>>>>);

/// From, to, and the lines of context.
type Comparison = (Node, Node, u32);

impl Diffs {
    fn get(&self, range: &Range, from: Node, to: Node, context: u32) -> Option<Arc<Parts>> {
        let read = || {
            let diff = range.mirror.git([
                "diff-tree",
                "-p",
                "--binary",
                "--full-index",
                "--no-renames",
                &format!("-U{context}"),
            ]);
            let diff = diff.args([range.hash(from), range.hash(to)]).unattended().bytes();
            let diff = diff
                .inspect_err(|error| tracing::warn!("two commits could not be compared: {error}"))
                .ok()?;
            Some(Arc::new(Parts::parse(&diff))).filter(|parts| parts.count() > 0 && diff.len() as u64 <= limits::PATCH)
        };
        self.0
            .borrow_mut()
            .entry((from, to, context))
            .or_insert_with(read)
            .clone()
    }

    /// With little context, so that nearby changes come apart. None if there is no difference, or too much.
    pub fn parts(&self, range: &Range, from: Node, to: Node) -> Option<Arc<Parts>> {
        self.get(range, from, to, 1)
    }

    pub fn whole(&self, range: &Range, from: Node, to: Node) -> Option<Vec<u8>> {
        self.get(range, from, to, 3)
            .map(|parts| parts.patch(&(0..parts.count()).collect::<Vec<_>>()))
    }
}

#[test]
fn a_part_keeps_its_header_and_is_numbered_anew() {
    let header = "diff --git a/x y b/x y\n--- a/x y\n+++ b/x y\n";
    let added = "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n";
    let parts =
        Parts::parse(format!("{header}@@ -1 +1,2 @@\n+top\n a\n@@ -8,2 +9,2 @@ f()\n h\n-i\n+I\n{added}").as_bytes());
    assert_eq!((parts.count(), parts.path(1), parts.path(2)), (3, "x y", "n"));
    assert_eq!(
        String::from_utf8(parts.patch(&[1, 2])).unwrap(),
        format!("{header}@@ -8,2 +8,2 @@\n h\n-i\n+I\n{added}")
    );
}
