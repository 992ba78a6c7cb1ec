//! Reads a file, and splits it into the tokens of its code and those of its comments.
//!
//! A token is a word, a string or one punctuation mark. Operators are not joined, since a formatter may turn `> >`
//! into `>>`.

use git2::{Error, Repository};

use crate::blame::syntax::Syntax;
use crate::blame::tokens::Tokens;
use crate::blame::trees::File;

/// A larger file is not split.
const MOST_BYTES: usize = 8 << 20;
/// As in git, a file is binary if it has a NUL this near its start.
const BINARY_CHECK_BYTES: usize = 8000;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Code and comments are kept apart, so that an edit of a comment breaks no window of the code around it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Code,
    Comments,
}

impl Stream {
    pub const ALL: [Self; 2] = [Self::Code, Self::Comments];
}

#[derive(Default)]
pub struct Text {
    code: Tokens,
    comments: Tokens,
    /// A submodule, or a binary or huge file. It is a single token, and has no lines.
    pub is_opaque: bool,
}

impl Text {
    pub fn read(repository: &Repository, file: &File, syntax: Syntax) -> Result<Self, Error> {
        if file.is_submodule {
            return Ok(Self::opaque(file));
        }
        let (size, _) = repository.odb()?.read_header(file.id)?;
        if size > MOST_BYTES {
            return Ok(Self::opaque(file));
        }
        let blob = repository.find_blob(file.id)?;
        if blob.content().iter().take(BINARY_CHECK_BYTES).any(|&byte| byte == 0) {
            return Ok(Self::opaque(file));
        }
        Ok(Splitter::new(syntax).split(blob.content()))
    }

    fn opaque(file: &File) -> Self {
        let mut text = Self {
            is_opaque: true,
            ..Self::default()
        };
        text.code.push(file.id.as_bytes(), 1);
        text
    }

    pub fn stream(&self, stream: Stream) -> &Tokens {
        match stream {
            Stream::Code => &self.code,
            Stream::Comments => &self.comments,
        }
    }
}

struct Splitter {
    text: Text,
    syntax: Syntax,
    line: u32,
    last_byte: u8,
    /// At the start of a file or after a colon, a string in triple quotes is a comment.
    expects_docstring: bool,
}

impl Splitter {
    fn new(syntax: Syntax) -> Self {
        Self {
            text: Text::default(),
            syntax,
            line: 1,
            last_byte: b'\n',
            expects_docstring: true,
        }
    }

    fn split(mut self, bytes: &[u8]) -> Text {
        let mut rest = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        while !rest.is_empty() {
            let length = self.take(rest);
            self.last_byte = rest[length - 1];
            rest = &rest[length..];
        }
        self.text
    }

    /// Takes the space, token or passage at the start of `rest`, and returns its length.
    fn take(&mut self, rest: &[u8]) -> usize {
        let first = rest[0];
        let continues_line = rest.starts_with(b"\\\n") || rest.starts_with(b"\\\r\n");
        if first.is_ascii_whitespace() || continues_line {
            self.line += u32::from(first == b'\n');
            return 1;
        }
        if is_word(first) {
            let length = rest.iter().take_while(|&&byte| is_word(byte)).count();
            return self.add_code(&rest[..length]);
        }
        if let Some(length) = self.syntax.comment(rest, self.last_byte) {
            return self.add_passage(&rest[..length], Stream::Comments);
        }
        match self.syntax.long_string(rest) {
            Some(length) if self.expects_docstring => self.add_passage(&rest[..length], Stream::Comments),
            Some(length) => self.add_passage(&rest[..length], Stream::Code),
            None => self.add_code(&rest[..self.syntax.string(rest).unwrap_or(1)]),
        }
    }

    /// Returns the token's length.
    fn add_code(&mut self, token: &[u8]) -> usize {
        self.text.code.push(token, self.line);
        self.expects_docstring = token == b":";
        token.len()
    }

    /// Adds a comment or a long string word by word, and returns its length.
    fn add_passage(&mut self, passage: &[u8], stream: Stream) -> usize {
        for token in passage.chunk_by(|&a, &b| is_word(a) && is_word(b)) {
            let first = token[0];
            match stream {
                Stream::Code if !first.is_ascii_whitespace() => self.text.code.push(token, self.line),
                // Punctuation is left out, because wrapping a comment anew moves the `//` or `*` of each line.
                Stream::Comments if is_word(first) => self.text.comments.push(token, self.line),
                _ => self.line += u32::from(first == b'\n'),
            }
        }
        passage.len()
    }
}

/// Bytes beyond ASCII are letters, whatever the encoding.
fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}
