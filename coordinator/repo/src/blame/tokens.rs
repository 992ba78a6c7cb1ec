//! From bytes to tokens, and from tokens to windows.

use std::ops::{Range, RangeInclusive};

use git2::{Error, Repository};

use crate::blame::objects::File;
use crate::blame::syntax::Syntax;

/// A larger file is one token, as a binary one is.
const MOST_BYTES: usize = 8 << 20;
/// Bounds the search for a closing quote, which keeps a line of stray ones from costing its square.
const LONGEST_STRING: usize = 500;

/// Code and comments are kept apart, so that an edit of a comment breaks no window of the code around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Code,
    Comments,
}

#[derive(Default)]
pub struct Tokens {
    pub hashes: Vec<u64>,
    lines: Vec<u32>,
}

#[derive(Default)]
pub struct Text {
    code: Tokens,
    comments: Tokens,
    /// The file is one token, and has no lines.
    pub opaque: bool,
}

fn mix(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0xcbf2_9ce4_8422_2325, |hash, value| {
        (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

pub fn hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().map(|&byte| byte.into()))
}

impl Tokens {
    fn push(&mut self, token: &[u8], line: u32) {
        self.hashes.push(hash(token));
        self.lines.push(line);
    }

    pub fn on_lines(&self, lines: &RangeInclusive<u32>) -> Range<usize> {
        self.lines.partition_point(|line| line < lines.start())..self.lines.partition_point(|line| line <= lines.end())
    }

    /// The tokens of a window. It has the number of its last token, and is cut short at either end of the file, so
    /// that every token is in `width` windows.
    pub fn span(&self, window: usize, width: usize) -> Range<usize> {
        (window + 1).saturating_sub(width)..(window + 1).min(self.hashes.len())
    }

    pub fn windows(&self, width: usize) -> Vec<u64> {
        let count = if self.hashes.is_empty() {
            0
        } else {
            self.hashes.len() + width - 1
        };
        (0..count)
            .map(|window| mix(self.hashes[self.span(window, width)].iter().copied()))
            .collect()
    }
}

/// Bytes beyond ASCII are letters, whatever the encoding.
fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Up to the end of the first `close` after `skip` bytes, or all of it.
fn through(rest: &[u8], skip: usize, close: &[u8]) -> usize {
    rest[skip..]
        .windows(close.len())
        .position(|part| part == close)
        .map_or(rest.len(), |at| skip + at + close.len())
}

/// The length of the string that starts here, if it ends on its line. So a stray quote misleads for one line at most.
fn string(rest: &[u8], syntax: Syntax) -> Option<usize> {
    if !syntax.quotes.contains(&rest[0]) {
        // Where an apostrophe may start a lifetime, only a character can be quoted with it.
        return match rest {
            [b'\'', b'\\', _, b'\'', ..] if !syntax.quotes.is_empty() => Some(4),
            [b'\'', byte, b'\'', ..] if !syntax.quotes.is_empty() && *byte != b'\n' => Some(3),
            _ => None,
        };
    }
    let mut escaped = false;
    for (at, &byte) in rest
        .iter()
        .enumerate()
        .take(LONGEST_STRING)
        .skip(1)
        .take_while(|(_, byte)| **byte != b'\n')
    {
        if byte == rest[0] && !escaped {
            return Some(at + 1);
        }
        escaped = byte == b'\\' && !escaped;
    }
    None
}

/// The length of the comment that starts here, after the byte `before`.
fn comment(rest: &[u8], before: u8, syntax: Syntax) -> Option<usize> {
    if let Some((open, close)) = syntax.block_comment
        && rest.starts_with(open.as_bytes())
    {
        return Some(through(rest, open.len(), close.as_bytes()));
    }
    // `$#` and `${#list}` are code.
    let starts = syntax
        .line_comments
        .iter()
        .any(|mark| rest.starts_with(mark.as_bytes()))
        && (rest[0] != b'#' || !matches!(before, b'$' | b'{'));
    starts.then(|| through(rest, 0, b"\n"))
}

impl Text {
    pub fn read(repository: &Repository, file: &File, syntax: Syntax) -> Result<Self, Error> {
        if !file.submodule && repository.odb()?.read_header(file.id)?.0 <= MOST_BYTES {
            let blob = repository.find_blob(file.id)?;
            if !blob.content().iter().take(8000).any(|&byte| byte == 0) {
                return Ok(Self::split(blob.content(), syntax));
            }
        }
        let mut text = Self {
            opaque: true,
            ..Self::default()
        };
        text.code.push(file.id.as_bytes(), 1);
        Ok(text)
    }

    /// A token is a word, a string or one mark. Operators are not joined, since `> >` and `>>` may differ in format
    /// alone.
    fn split(bytes: &[u8], syntax: Syntax) -> Self {
        let mut text = Self::default();
        let mut rest = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let (mut line, mut before, mut last_code) = (1, b'\n', b':');
        while let Some(&first) = rest.first() {
            let mut length = 1;
            if first.is_ascii_whitespace() || rest.starts_with(b"\\\n") || rest.starts_with(b"\\\r\n") {
                line += u32::from(first == b'\n');
            } else if is_word(first) {
                length = rest.iter().take_while(|&&byte| is_word(byte)).count();
                text.code.push(&rest[..length], line);
                last_code = first;
            } else if let Some(found) = comment(rest, before, syntax) {
                length = found;
                line = words(&mut text.comments, &rest[..length], line, false);
            } else if syntax.docstrings && (rest.starts_with(b"\"\"\"") || rest.starts_with(b"'''")) {
                length = through(rest, 3, &rest[..3]);
                let alone = last_code == b':';
                line = words(
                    if alone { &mut text.comments } else { &mut text.code },
                    &rest[..length],
                    line,
                    !alone,
                );
            } else {
                length = string(rest, syntax).unwrap_or(1);
                text.code.push(&rest[..length], line);
                last_code = first;
            }
            before = rest[length - 1];
            rest = &rest[length..];
        }
        text
    }

    pub fn stream(&self, stream: Stream) -> &Tokens {
        match stream {
            Stream::Code => &self.code,
            Stream::Comments => &self.comments,
        }
    }
}

/// Adds the words of a passage, and returns the line it ends on. A comment's `marks` are left out: wrapping it anew
/// moves the `//` or `*` that starts each line.
fn words(tokens: &mut Tokens, passage: &[u8], mut line: u32, marks: bool) -> u32 {
    for token in passage.chunk_by(|&a, &b| is_word(a) && is_word(b)) {
        if is_word(token[0]) || (marks && !token[0].is_ascii_whitespace()) {
            tokens.push(token, line);
        }
        line += u32::from(token[0] == b'\n');
    }
    line
}
