//! The difference of two commits, cut into parts that can be applied by themselves.

use std::fmt::Display;

use crate::diff::{self, Line, Span};
use crate::limits;
use crate::mirror::Mirror;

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
    /// None if the part is all of the file's change, or only its new name and mode.
    span: Option<Span>,
    body: Vec<u8>,
    /// For a part that is only a new name or mode: the header that says so, and no more.
    own_header: Option<Vec<u8>>,
}

/// None if it is too large for a patch, or cannot be read.
pub fn read_diff(mirror: &Mirror, from: &impl Display, to: &impl Display, flags: &[&str]) -> Option<Vec<u8>> {
    let diff = mirror
        .git(["diff-tree", "-p", "--binary", "--full-index"])
        .args(flags)
        .args([from.to_string(), to.to_string()])
        .unattended()
        .bytes()
        .inspect_err(|error| tracing::warn!("two commits could not be compared: {error}"))
        .ok()?;
    (diff.len() as u64 <= limits::PATCH).then_some(diff)
}

impl Parts {
    /// None if the commits do not differ, if the diff is too large for a patch, or if it cannot be read.
    pub fn between(mirror: &Mirror, from: &impl Display, to: &impl Display, context: u32) -> Option<Self> {
        Self::of_diff(&read_diff(
            mirror,
            from,
            to,
            &["--no-renames", &format!("-U{context}")],
        )?)
    }

    /// Cuts a diff that has no renames. None if it has no files.
    pub fn of_diff(diff: &[u8]) -> Option<Self> {
        Self::cut(diff, false)
    }

    /// The same for any diff. A new name or mode is also a part by itself, and comes along with each of its file's hunks.
    pub fn with_renames(diff: &[u8]) -> Option<Self> {
        Self::cut(diff, true)
    }

    fn cut(diff: &[u8], headers_are_parts: bool) -> Option<Self> {
        let mut files = Vec::new();
        let mut parts = Vec::new();
        for (index, file) in diff::files(diff).into_iter().enumerate() {
            let part = |span, body: &[u8]| Part {
                file: index,
                span,
                body: body.to_vec(),
                own_header: None,
            };
            let header = || file.header.split_inclusive(|&byte| byte == b'\n');
            if file.hunks.is_empty() || file.is_new_or_deleted() {
                parts.push(part(None, &file.text[file.header.len()..]));
            } else {
                if headers_are_parts && header().any(|line| matches!(Line::of(line), Line::Rename | Line::NewMode)) {
                    let lines = header().take_while(|line| !line.starts_with(b"index "));
                    parts.push(Part {
                        own_header: Some(lines.flatten().copied().collect()),
                        ..part(None, b"")
                    });
                }
                parts.extend(file.hunks.iter().map(|hunk| part(Some(hunk.span), hunk.body)));
            }
            let new_name = header().find_map(|line| line.strip_prefix(b"rename to "));
            let new_name = new_name.map(|name| String::from_utf8_lossy(name).trim_end().trim_matches('"').to_owned());
            files.push(File {
                path: new_name.unwrap_or_else(|| diff::path(file.names)),
                header: file.header.to_vec(),
            });
        }
        (!parts.is_empty()).then_some(Self { files, parts })
    }

    pub fn count(&self) -> usize {
        self.parts.len()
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
        let mut parts = chosen.iter().map(|&index| &self.parts[index]).peekable();
        while let Some(part) = parts.next() {
            if file != Some(part.file) {
                file = Some(part.file);
                lines_gained = 0;
                let is_alone = parts.peek().is_none_or(|next| next.file != part.file);
                let own_header = part.own_header.as_ref().filter(|_| is_alone);
                patch.extend(own_header.unwrap_or(&self.files[part.file].header));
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
