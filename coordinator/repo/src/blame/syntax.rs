//! How each language writes comments and strings. The tokenizer needs to know nothing more.

use crate::blame::trees;

/// Limits the search for a closing quote. Otherwise a line of stray quotes would take quadratic time.
const LONGEST_STRING: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Syntax {
    line_comments: &'static [&'static str],
    block_comment: Option<(&'static str, &'static str)>,
    quotes: &'static [u8],
    has_triple_quotes: bool,
}

/// With this, everything is code, so nothing is lost.
const UNKNOWN: Syntax = Syntax {
    line_comments: &[],
    block_comment: None,
    quotes: b"",
    has_triple_quotes: false,
};
const C: Syntax = Syntax {
    line_comments: &["//"],
    block_comment: Some(("/*", "*/")),
    quotes: b"\"",
    ..UNKNOWN
};
const SHELL: Syntax = Syntax {
    line_comments: &["#"],
    quotes: b"\"'",
    ..UNKNOWN
};

/// Each syntax with its extensions, in lower case.
#[rustfmt::skip]
const LANGUAGES: &[(&str, Syntax)] = &[
    ("c h cc cpp cxx hh hpp hxx cu cuh m mm java kt kts scala rs cs swift zig proto dts dtsi v sv s d", C),
    ("go js jsx mjs cjs ts tsx mts cts dart groovy gradle scss less sol", Syntax { quotes: b"\"'`", ..C }),
    ("php tf hcl", Syntax { line_comments: &["//", "#"], quotes: b"\"'", ..C }),
    ("css", Syntax { line_comments: &[], ..C }),
    ("py pyi pyx bzl ex exs jl", Syntax { has_triple_quotes: true, ..SHELL }),
    ("sh bash zsh rb rake pl pm r ps1 tcl nix awk mk cmake yml yaml toml ini cfg conf properties", SHELL),
    ("makefile dockerfile kconfig kbuild gemfile rakefile", SHELL),
];

/// These need a dot before them: a file that is just named `html` or `sql` is a script.
#[rustfmt::skip]
const LANGUAGES_AFTER_A_DOT: &[(&str, Syntax)] = &[
    ("sql", Syntax { line_comments: &["--"], quotes: b"\"'", ..C }),
    ("lua hs elm adb ads vhd", Syntax { line_comments: &["--"], quotes: b"\"", ..UNKNOWN }),
    ("el lisp clj scm asm", Syntax { line_comments: &[";"], quotes: b"\"", ..UNKNOWN }),
    ("xml html htm xhtml svg xsd xsl vue", Syntax { block_comment: Some(("<!--", "-->")), ..UNKNOWN }),
];

impl Syntax {
    /// The file's name decides, since one language's comment is another's code: `#if`, `a // b`, `rm build/*`.
    pub fn of(path: &[u8]) -> Self {
        let extension = String::from_utf8_lossy(trees::extension(path)).to_ascii_lowercase();
        let find = |languages: &[(&str, Self)]| {
            let has_extension = |extensions: &str| extensions.split(' ').any(|known| known == extension);
            let language = languages.iter().find(|(extensions, _)| has_extension(extensions));
            language.map(|(_, syntax)| *syntax)
        };
        let name = trees::name(path);
        let is_script = name == b"CMakeLists.txt" || !name.contains(&b'.');
        find(LANGUAGES)
            .or(is_script.then_some(SHELL))
            .or_else(|| find(LANGUAGES_AFTER_A_DOT))
            .unwrap_or(UNKNOWN)
    }

    /// The length of the comment at the start of `rest`, which follows the byte `before`.
    pub fn comment(&self, rest: &[u8], before: u8) -> Option<usize> {
        if let Some((open, close)) = self.block_comment
            && rest.starts_with(open.as_bytes())
        {
            return Some(length_through(rest, open.len(), close.as_bytes()));
        }
        let has_mark = self.line_comments.iter().any(|mark| rest.starts_with(mark.as_bytes()));
        // As in `$#` and `${#list}`.
        let is_variable = rest.starts_with(b"#") && matches!(before, b'$' | b'{');
        (has_mark && !is_variable).then(|| length_through(rest, 0, b"\n"))
    }

    /// The length of the string in triple quotes at the start of `rest`.
    pub fn long_string(&self, rest: &[u8]) -> Option<usize> {
        let is_open = self.has_triple_quotes && (rest.starts_with(b"\"\"\"") || rest.starts_with(b"'''"));
        is_open.then(|| length_through(rest, 3, &rest[..3]))
    }

    /// The length of the string at the start of `rest`. It must end on its line, so a stray quote does little harm.
    pub fn string(&self, rest: &[u8]) -> Option<usize> {
        let quote = *rest.first()?;
        if !self.quotes.contains(&quote) {
            return self.character(rest);
        }
        let mut is_escaped = false;
        for (index, &byte) in rest.iter().enumerate().take(LONGEST_STRING).skip(1) {
            if byte == b'\n' {
                break;
            }
            if byte == quote && !is_escaped {
                return Some(index + 1);
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        None
    }

    /// In a language such as Rust, an apostrophe quotes one character or starts a lifetime.
    fn character(&self, rest: &[u8]) -> Option<usize> {
        match rest {
            _ if self.quotes.is_empty() => None,
            [b'\'', b'\\', _, b'\'', ..] => Some(4),
            [b'\'', byte, b'\'', ..] if *byte != b'\n' => Some(3),
            _ => None,
        }
    }
}

/// The length up to the end of the first `close` after `skip` bytes. Without a `close`, the length of all.
fn length_through(rest: &[u8], skip: usize, close: &[u8]) -> usize {
    let found = rest[skip..].windows(close.len()).position(|part| part == close);
    found.map_or(rest.len(), |start| skip + start + close.len())
}
