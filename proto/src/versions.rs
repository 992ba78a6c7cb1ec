//! With `--versions`, people and programs are told versions, not the hashes that stand for them.

use crate::Spec;

/// As many digits as a hash is shown with.
const SHORT: usize = 10;

impl Spec {
    /// The version that a commit stands for, or else its hash.
    pub fn name_of<'a>(&'a self, hash: &'a str) -> &'a str {
        self.versions.get(hash).map_or(hash, String::as_str)
    }

    /// Replaces each hash in a message, with the subject that may follow it. Commands to copy keep theirs, since a
    /// version could mean something to a shell.
    pub fn with_versions(&self, text: &str) -> String {
        let rewrite = |line: &str| match self.versions.is_empty() || line.starts_with("  polysect ") {
            true => line.to_owned(),
            false => self.line_with_versions(line),
        };
        text.split_inclusive('\n').map(rewrite).collect()
    }

    fn line_with_versions(&self, mut rest: &str) -> String {
        let mut line = String::new();
        while let Some(first) = rest.chars().next() {
            let digits = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
            let (word, after) = rest.split_at(digits.max(first.len_utf8()));
            let nearest = (digits >= SHORT).then(|| self.versions.range(word.to_owned()..).next());
            rest = after;
            match nearest.flatten().filter(|(hash, _)| hash.starts_with(word)) {
                Some((_, version)) => {
                    line += version;
                    rest = after.strip_prefix(&format!(" {version}")).unwrap_or(after);
                }
                None => line += word,
            }
        }
        line
    }
}

#[test]
fn hashes_become_versions_except_in_commands() {
    let spec = Spec {
        versions: [("ab".repeat(20), "2.1 β".to_owned())].into(),
        ..Spec::default()
    };
    let text = "é ababababab 2.1 β fails, abab and 0123456789 do not\n  polysect mark bad ababababab";
    let expected = "é 2.1 β fails, abab and 0123456789 do not\n  polysect mark bad ababababab";
    assert_eq!(spec.with_versions(text), expected);
}
