//! Makes other people's text safe to show: subjects, names and output may hold escape codes.

/// The text without escape codes, control characters, or marks that change the direction of writing.
pub fn text(text: &str) -> String {
    let is_harmful = |c: char| match c {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    };
    console::strip_ansi_codes(text)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(is_harmful, "\u{fffd}")
}

/// The same, on one line.
pub fn line(line: &str) -> String {
    text(line).replace(['\n', '\t'], " ")
}

/// The same, cut to its last lines.
pub fn last_lines(output: &str, most: usize) -> Vec<String> {
    let output = text(output);
    let skipped = output.lines().count().saturating_sub(most);
    output.lines().skip(skipped).map(str::to_owned).collect()
}

#[test]
fn escapes_do_not_reach_the_terminal() {
    assert_eq!(line("a\x1b[2Jb\x07\nc\u{202e}\u{9b}"), "ab\u{fffd} c\u{fffd}\u{fffd}");
    assert!(!text("\x1b]0;title\x07\x1bc").contains(['\x1b', '\x07']));
}
