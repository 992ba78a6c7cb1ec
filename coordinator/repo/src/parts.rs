//! The difference of two commits, cut into parts that can be applied by themselves.

use polysect_engine::CommitId;
use polysect_store::limits;
use polysect_store::mirror::Mirror;

use crate::diff::{self, Span};

pub struct Parts {
    files: Vec<File>,
    parts: Vec<Part>,
}

struct File {
    path: String,
    header: Vec<u8>,
}

struct Part {
    /// An index into `files`.
    file: usize,
    /// None if the part is all of the file's change.
    span: Option<Span>,
    body: Vec<u8>,
}

impl Parts {
    /// None if the commits do not differ, if the diff is too large for a patch, or if it cannot be read.
    pub fn between(mirror: &Mirror, from: &CommitId, to: &CommitId, context: u32) -> Option<Self> {
        let diff = mirror
            .git(["diff-tree", "-p", "--binary", "--full-index", "--no-renames"])
            .args([&format!("-U{context}"), from.as_str(), to.as_str()])
            .unattended()
            .bytes()
            .inspect_err(|error| tracing::warn!("two commits could not be compared: {error}"))
            .ok()?;
        if diff.len() as u64 > limits::PATCH {
            return None;
        }
        Self::of_diff(&diff)
    }

    /// Cuts a diff that has no renames. None if it has no files.
    pub fn of_diff(diff: &[u8]) -> Option<Self> {
        let mut files = Vec::new();
        let mut parts = Vec::new();
        for (index, file) in diff::files(diff).into_iter().enumerate() {
            if file.hunks.is_empty() || file.is_new_or_deleted() {
                parts.push(Part {
                    file: index,
                    span: None,
                    body: file.text[file.header.len()..].to_vec(),
                });
            } else {
                parts.extend(file.hunks.iter().map(|hunk| Part {
                    file: index,
                    span: Some(hunk.span),
                    body: hunk.body.to_vec(),
                }));
            }
            files.push(File {
                path: diff::path(file.names),
                header: file.header.to_vec(),
            });
        }
        (!parts.is_empty()).then_some(Self { files, parts })
    }

    /// The path of each part.
    pub fn paths(&self) -> Vec<String> {
        let paths = self.parts.iter().map(|part| self.files[part.file].path.clone());
        paths.collect()
    }

    /// `chosen` must be in order. Lines are numbered anew, since git starts looking at the number given.
    ///
    /// Journals hold digests of these patches, so their bytes must not change.
    pub fn patch(&self, chosen: &[usize]) -> Vec<u8> {
        let mut patch = Vec::new();
        let mut file = None;
        let mut lines_gained = 0;
        for part in chosen.iter().map(|&index| &self.parts[index]) {
            if file != Some(part.file) {
                file = Some(part.file);
                lines_gained = 0;
                patch.extend(&self.files[part.file].header);
            }
            if let Some(span) = part.span {
                patch.extend(heading(span, lines_gained).as_bytes());
                lines_gained += i64::from(span.new_lines) - i64::from(span.old_lines);
            }
            patch.extend(&part.body);
        }
        patch
    }
}

fn heading(span: Span, lines_gained: i64) -> String {
    let Span {
        old_start,
        old_lines,
        new_lines,
    } = span;
    // A side with no lines gives the number of the line before it.
    let new_start = i64::from(old_start) + lines_gained + i64::from(old_lines == 0) - i64::from(new_lines == 0);
    format!("@@ -{old_start},{old_lines} +{new_start},{new_lines} @@\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "diff --git a/x y b/x y\n--- a/x y\n+++ b/x y\n";

    #[test]
    fn a_part_keeps_its_header_and_is_numbered_anew() {
        let added = "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n";
        let diff = format!("{HEADER}@@ -1 +1,2 @@\n+top\n a\n@@ -8,2 +9,2 @@ f()\n h\n-i\n+I\n{added}");
        let parts = Parts::of_diff(diff.as_bytes()).unwrap();

        assert_eq!(parts.paths(), ["x y", "x y", "n"]);
        let patch = String::from_utf8(parts.patch(&[1, 2])).unwrap();
        assert_eq!(patch, format!("{HEADER}@@ -8,2 +8,2 @@\n h\n-i\n+I\n{added}"));
    }

    #[test]
    fn earlier_parts_shift_later_ones() {
        let diff = format!("{HEADER}@@ -2,0 +3,2 @@\n+a\n+b\n@@ -7 +8,0 @@\n-c\n");
        let patch = Parts::of_diff(diff.as_bytes()).unwrap().patch(&[0, 1]);
        let expected = format!("{HEADER}@@ -2,0 +3,2 @@\n+a\n+b\n@@ -7,1 +8,0 @@\n-c\n");
        assert_eq!(String::from_utf8(patch).unwrap(), expected);
    }
}
