//! Reads the diffs that git prints: one line at a time, or a whole diff as files and hunks.
//!
//! It works on bytes and copies none, so any encoding, binary patch or header can be written out again unchanged.

/// What a line of a diff is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// `diff --git`, with the two names that follow.
    File(&'a [u8]),
    NewFile,
    DeletedFile,
    Rename,
    NewMode,
    /// `Binary files ... differ`.
    Binary,
    /// `--- a/name` or `+++ b/name`. A removed `-- comment` looks the same, and only [`files`] tells them apart.
    Name,
    Hunk(Span),
    Added,
    Removed,
    Other,
}

const PREFIXES: [(&[u8], Line); 9] = [
    (b"--- ", Line::Name),
    (b"+++ ", Line::Name),
    (b"+", Line::Added),
    (b"-", Line::Removed),
    (b"new file", Line::NewFile),
    (b"deleted file", Line::DeletedFile),
    (b"rename ", Line::Rename),
    (b"new mode", Line::NewMode),
    (b"Binary files ", Line::Binary),
];

impl<'a> Line<'a> {
    pub fn of(line: &'a [u8]) -> Self {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            return Self::File(names.strip_suffix(b"\n").unwrap_or(names));
        }
        if let Some(span) = Span::read(line) {
            return Self::Hunk(span);
        }
        let known = PREFIXES.iter().find(|(prefix, _)| line.starts_with(prefix));
        known.map_or(Self::Other, |(_, kind)| *kind)
    }
}

/// The numbers in `@@ -12,3 +12,4 @@`, less the new start, which follows from the hunks before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub old_start: u32,
    pub old_lines: u32,
    pub new_lines: u32,
}

impl Span {
    fn read(line: &[u8]) -> Option<Self> {
        let numbers = String::from_utf8_lossy(line.strip_prefix(b"@@ -")?);
        // git leaves out a count of one.
        let mut sides = numbers
            .split(' ')
            .map(|side| side.split_once(',').unwrap_or((side, "1")));
        let (old_start, old_lines) = sides.next()?;
        let (_, new_lines) = sides.next()?;
        Some(Self {
            old_start: old_start.parse().ok()?,
            old_lines: old_lines.parse().ok()?,
            new_lines: new_lines.parse().ok()?,
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hunk<'a> {
    pub span: Span,
    /// The lines after the `@@` line.
    pub body: &'a [u8],
}

/// One file's share of a diff.
#[derive(Debug)]
pub struct File<'a> {
    /// All of it, from `diff --git` on.
    pub text: &'a [u8],
    /// The old and the new name, as git wrote them.
    pub names: &'a [u8],
    /// The text before the first hunk. This includes a binary patch.
    pub header: &'a [u8],
    pub hunks: Vec<Hunk<'a>>,
}

impl<'a> File<'a> {
    fn read(section: Section<'a, &'a [u8]>) -> Self {
        let hunks = sections(section.text, |line| match line {
            Line::Hunk(span) => Some(span),
            _ => None,
        });
        let hunk_bytes: usize = hunks.iter().map(|hunk| hunk.text.len()).sum();
        let hunks = hunks.into_iter().map(|hunk| Hunk {
            span: hunk.heading,
            body: &hunk.text[hunk.heading_bytes..],
        });
        Self {
            text: section.text,
            names: section.heading,
            header: &section.text[..section.text.len() - hunk_bytes],
            hunks: hunks.collect(),
        }
    }

    /// A name to show, even for a file that was renamed: the new path, or both names if git quoted them.
    pub fn label(&self) -> String {
        let names = String::from_utf8_lossy(self.names);
        names.rsplit(" b/").next().unwrap_or_default().to_owned()
    }

    pub fn is_new_or_deleted(&self) -> bool {
        lines(self.header).any(|line| matches!(Line::of(line), Line::NewFile | Line::DeletedFile))
    }
}

/// Text before the first file is left out.
pub fn files(diff: &[u8]) -> Vec<File<'_>> {
    let files = sections(diff, |line| match line {
        Line::File(names) => Some(names),
        _ => None,
    });
    files.into_iter().map(File::read).collect()
}

/// The path in the `names` of a file that was not renamed. Quotes are removed, and escapes stay.
pub fn path(names: &[u8]) -> String {
    // A name may hold spaces, but both names have the same length.
    let names = names.trim_ascii();
    let second = String::from_utf8_lossy(&names[names.len().div_ceil(2)..]);
    let second = second.trim_matches('"');
    second.strip_prefix("b/").unwrap_or(second).to_owned()
}

/// A heading line, and the lines up to the next one.
struct Section<'a, T> {
    heading: T,
    heading_bytes: usize,
    text: &'a [u8],
}

fn sections<'a, T>(text: &'a [u8], as_heading: impl Fn(Line<'a>) -> Option<T>) -> Vec<Section<'a, T>> {
    let mut sections = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in lines(text) {
        if let Some(heading) = as_heading(Line::of(line)) {
            start = end;
            sections.push(Section {
                heading,
                heading_bytes: line.len(),
                text: line,
            });
        }
        end += line.len();
        if let Some(section) = sections.last_mut() {
            section.text = &text[start..end];
        }
    }
    sections
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_comes_apart_into_files_and_hunks() {
        let edit: &[u8] = b"diff --git a/q b/q\n--- a/q\n+++ b/q\n@@ -3 +3,0 @@ f()\n--- \xff\n@@ -9,0 +9 @@\n+b\n";
        let binary: &[u8] =
            b"diff --git a/i b/i\nnew file mode 100644\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n";
        let diff = [b"commit 1\n", edit, binary].concat();
        let files = files(&diff);

        let texts: Vec<&[u8]> = files.iter().map(|file| file.text).collect();
        assert_eq!(texts, [edit, binary]);
        assert_eq!(files[0].header, b"diff --git a/q b/q\n--- a/q\n+++ b/q\n");
        let bodies: Vec<&[u8]> = files[0].hunks.iter().map(|hunk| hunk.body).collect();
        assert_eq!(bodies, [&b"--- \xff\n"[..], b"+b\n"]);
        let removal = Span {
            old_start: 3,
            old_lines: 1,
            new_lines: 0,
        };
        assert_eq!(files[0].hunks[0].span, removal);
        assert!(!files[0].is_new_or_deleted());
        assert_eq!(files[1].header, binary);
        assert!(files[1].is_new_or_deleted());
    }

    #[test]
    fn a_path_may_have_spaces_and_quotes() {
        assert_eq!(path(b"a/x b/y b/x b/y"), "x b/y");
        assert_eq!(path(br#""a/\303\251" "b/\303\251""#), r"\303\251");
    }
}
