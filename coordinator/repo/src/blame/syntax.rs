//! The little that the tokenizer must know of a language: how it writes comments and strings.

use crate::blame::objects;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Syntax {
    pub line_comments: &'static [&'static str],
    pub block_comment: Option<(&'static str, &'static str)>,
    pub quotes: &'static [u8],
    /// A string in triple quotes that stands alone is a comment.
    pub docstrings: bool,
}

const PROSE: Syntax = Syntax {
    line_comments: &[],
    block_comment: None,
    quotes: b"",
    docstrings: false,
};
const C: Syntax = Syntax {
    line_comments: &["//"],
    block_comment: Some(("/*", "*/")),
    quotes: b"\"",
    ..PROSE
};
const SHELL: Syntax = Syntax {
    line_comments: &["#"],
    quotes: b"\"'",
    ..PROSE
};

impl Syntax {
    /// By name, since one language's comment is another's code: `#if`, `a // b`, `rm build/*`. What is unknown is
    /// all code, which loses nothing.
    pub fn of(path: &[u8]) -> Self {
        let extension = String::from_utf8_lossy(objects::extension(path)).to_ascii_lowercase();
        let among = |list: &str| list.split(' ').any(|known| known == extension);
        if among("c h cc cpp cxx hh hpp hxx cu cuh m mm java kt kts scala rs cs swift zig proto dts dtsi v sv s d") {
            C
        } else if among("go js jsx mjs cjs ts tsx mts cts dart groovy gradle scss less sol") {
            Syntax { quotes: b"\"'`", ..C }
        } else if among("php tf hcl") {
            Syntax {
                line_comments: &["//", "#"],
                quotes: b"\"'",
                ..C
            }
        } else if among("css") {
            Syntax {
                line_comments: &[],
                ..C
            }
        } else if among("py pyi pyx bzl ex exs jl") {
            Syntax {
                docstrings: true,
                ..SHELL
            }
        } else if among("sh bash zsh rb rake pl pm r ps1 tcl nix awk mk cmake yml yaml toml ini cfg conf properties")
            || among("makefile dockerfile kconfig kbuild gemfile rakefile")
            || objects::name(path) == b"CMakeLists.txt"
            || !objects::name(path).contains(&b'.')
        {
            SHELL
        } else if among("sql") {
            Syntax {
                line_comments: &["--"],
                quotes: b"\"'",
                ..C
            }
        } else if among("lua hs elm adb ads vhd") {
            Syntax {
                line_comments: &["--"],
                quotes: b"\"",
                ..PROSE
            }
        } else if among("el lisp clj scm asm") {
            Syntax {
                line_comments: &[";"],
                quotes: b"\"",
                ..PROSE
            }
        } else if among("xml html htm xhtml svg xsd xsl vue") {
            Syntax {
                block_comment: Some(("<!--", "-->")),
                ..PROSE
            }
        } else {
            PROSE
        }
    }
}
