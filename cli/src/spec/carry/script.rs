//! Guesses which files a shell command or a script reads and writes.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use polysect_store::limits;
use regex::Regex;

const SEPARATORS: &str = "\"'`;|&<>(){}[]=,:";
const LONGEST_PATH: usize = 511;

pub struct Script {
    /// Its folder, from the checkout's root. Empty for a command.
    pub folder: PathBuf,
    pub text: String,
}

impl Script {
    /// The paths from the root that it may mean. Each word is tried from the root and from its own folder.
    pub fn paths(&self) -> Vec<PathBuf> {
        let relative = words(&self.text).into_iter().filter(|word| !word.starts_with('/'));
        let paths = relative.flat_map(|word| [tidy(Path::new(&word)), tidy(&self.folder.join(word))]);
        paths.filter(|path| path.iter().all(|part| part != ".git")).collect()
    }

    /// The files that it clearly overwrites: those after `>`, `-o` or `tee`.
    pub fn outputs(&self) -> Vec<PathBuf> {
        static WRITES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?:[^-=]>|\s-o\s|\btee\s)\s*["']?([^\s"';|&)>]+)"#).expect("a valid pattern")
        });
        let overwrites = WRITES
            .captures_iter(&self.text)
            .filter(|found| !found[0].starts_with(">>"));
        overwrites.map(|found| tidy(Path::new(&found[1]))).collect()
    }
}

/// Everything in the text that may be a path.
fn words(text: &str) -> BTreeSet<String> {
    let is_separator = |c: char| c.is_whitespace() || SEPARATORS.contains(c);
    let mut words: BTreeSet<String> = text.split(is_separator).map(str::to_owned).collect();
    for line in text.lines() {
        for quote in ['"', '\''] {
            let quoted = line.split(quote).skip(1).step_by(2);
            words.extend(quoted.map(str::to_owned));
        }
        if line.contains("\\ ") {
            words.extend(shell_words::split(line).unwrap_or_default());
        }
    }
    words.retain(|word| (1..=LONGEST_PATH).contains(&word.len()));

    add_endings(&mut words, after_variable);
    // Many programs read `@FILE` for more arguments.
    add_endings(&mut words, |word| word.strip_prefix('@'));
    words
}

fn add_endings(words: &mut BTreeSet<String>, ending: fn(&str) -> Option<&str>) {
    let endings: Vec<String> = words
        .iter()
        .filter_map(|word| ending(word))
        .map(str::to_owned)
        .collect();
    words.extend(endings);
}

/// The `x` in `$PWD/x`, or in `"$(dirname "$0")"/x`, whose last word is `/x`.
fn after_variable(word: &str) -> Option<&str> {
    let (start, rest) = word.split_once('/')?;
    (start.is_empty() || start.contains('$')).then_some(rest)
}

/// The path without `.` and inner `..`.
pub fn tidy(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

/// The content of a text file that is small enough to be carried without `--carry`.
pub fn small_text(path: &Path) -> Option<String> {
    let meta = path.metadata().ok()?;
    if !meta.is_file() || meta.len() > limits::CARRIED_UNASKED {
        return None;
    }
    let content = std::fs::read(path).ok()?;
    (!content.contains(&0)).then(|| String::from_utf8_lossy(&content).into_owned())
}

#[test]
fn a_script_reads_what_it_names_and_overwrites_what_it_redirects_to() {
    let script = Script {
        folder: "ci".into(),
        text: r#"cc @flags -o ./a.out "$(dirname "$0")"/main.c 'my file' >log 2>>errors .git/config"#.to_owned(),
    };
    let paths = script.paths();
    for named in ["flags", "ci/main.c", "my file"] {
        assert!(paths.contains(&named.into()), "{named} is not in {paths:?}");
    }
    assert!(!paths.contains(&".git/config".into()));
    assert_eq!(script.outputs(), [Path::new("a.out"), Path::new("log")]);
}
