//! The words of a file that may name a revision of a dependency.

use std::sync::LazyLock;

use regex::bytes::Regex;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?").expect("valid"));
const ARCHIVES: [&str; 5] = [".tar.gz", ".tar.xz", ".tar.bz2", ".tgz", ".zip"];

/// Each with its place in the line. An archive's ending is left off.
pub fn words(line: &[u8]) -> impl Iterator<Item = (usize, &str)> {
    WORD.find_iter(line).map(|found| {
        let word = str::from_utf8(found.as_bytes()).expect("it is ASCII");
        let bare = ARCHIVES.iter().find_map(|ending| word.strip_suffix(ending));
        (found.start(), bare.unwrap_or(word))
    })
}

/// Puts `commit` in place of the `old` words on these lines, which count from 1.
pub fn rewrite(text: &[u8], lines: &[usize], old: &[&str], commit: &str) -> Vec<u8> {
    let mut rewritten = Vec::new();
    for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
        let mut copied = 0;
        if lines.contains(&number) {
            for (start, word) in words(line).filter(|(_, word)| old.contains(word)) {
                rewritten.extend([&line[copied..start], commit.as_bytes()].concat());
                copied = start + word.len();
            }
        }
        rewritten.extend(&line[copied..]);
    }
    rewritten
}

#[test]
fn only_whole_words_on_the_given_lines_are_rewritten() {
    let text = b"a v1.2\r\nb/v1.2.tar.gz v1.2.1 \xff v1.2.\r\n";
    assert_eq!(
        rewrite(text, &[2], &["v1.2"], "H"),
        b"a v1.2\r\nb/H.tar.gz v1.2.1 \xff H.\r\n"
    );
}
