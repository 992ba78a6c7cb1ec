//! A record of commands and what they print, with the parts that vary masked, to compare with a snapshot.
//!
//! After a wanted change, run the tests with `INSTA_UPDATE=always` and read the diff of `snapshots/`.

use regex::Regex;

use super::job::Ended;
use super::lab::Lab;

/// What differs from one run or machine to the next, and what stands in its place.
const MASKS: &[(&str, &str)] = &[
    (r"(runs? in |, after )\d[\d.ms ]*[ms]\b", "${1}[time]"),
    (r"\(\d[\d.ms ]*[ms]\)", "([time])"),
    (
        r"\d[\d.ms ]*[ms]( in \d+ (build|test)| in the setup| on checkouts)",
        "[time]${1}",
    ),
    (r#""seconds": [\d.]+"#, r#""seconds": "[time]""#),
    (r"(127\.0\.0\.1(:| port ))\d+", "${1}[port]"),
    (r#"(Bisect |# polysect |--id |bisects/|"id": ")[0-9a-f]+\b"#, "${1}[id]"),
    // A resumed bisect may get on before its first line is printed.
    (r"(Resuming bisect )[0-9a-f]+: \d+", "${1}[id]: [count]"),
    // A checkout is named after a digest of the repository's temporary path.
    (r"checkouts/[0-9a-f-]+/\d+", "checkouts/[checkout]"),
    // The last digits of a probability depend on the machine's maths library.
    (r"(\d\.\d{6})\d+", "${1}"),
];

pub struct Transcript<'a> {
    lab: &'a Lab,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        Self {
            lab,
            text: String::new(),
        }
    }

    /// Runs polysect, and records its stdout and its exit status.
    pub fn call(&mut self, words: &str) -> Ended {
        let ended = self.lab.call(words);
        self.record(words, &ended.stdout, ended.code);
        ended
    }

    pub fn record(&mut self, words: &str, printed: &str, code: i32) {
        self.text += &format!("$ polysect {words}\n{printed}[exit {code}]\n\n");
    }

    /// Masks the transcript, and compares it with its snapshot.
    pub fn matches(self, name: &str) {
        let mut text = self.text.replace(self.lab.root.to_str().unwrap(), "[lab]");
        for &(pattern, mask) in MASKS {
            text = Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned();
        }
        compare(name, &text);
    }
}

/// Compares a text with `snapshots/NAME.snap`.
pub fn compare(name: &str, text: &str) {
    insta::with_settings!({snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}
