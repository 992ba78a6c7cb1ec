//! The first error that a failed build printed. Later ones mostly follow from it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::LazyLock;

use polysect_text::safe;
use regex::RegexSet;

const MOST_CHARS: usize = 300;

/// Each needs more than the word "error", which is also in command lines such as `cc -Werror error.c`.
static ERRORS: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = [
        // gcc, clang, rustc, javac, tsc, Meson and Bazel
        r"(^|[ :])(error|ERROR|Error)(\[\w+\]| [A-Z]+\d+)?: ",
        r"undefined reference to ",
        r"^CMake Error",
        // Python
        r"^\w+Error: ",
        r"^\S+\.go:\d+:\d+: ",
        // make, if the command that failed has said nothing
        r"^\S+: \*\*\* ",
    ];
    RegexSet::new(patterns).expect("valid patterns")
});

/// Reads the log from byte `start`. Paths are made relative to `root`, which differs from slot to slot.
pub fn in_log(log: &Path, start: u64, root: &Path) -> io::Result<Option<String>> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(start))?;
    for line in BufReader::new(file).split(b'\n') {
        let line = safe::line(&String::from_utf8_lossy(&line?));
        if ERRORS.is_match(&line) {
            let relative = line.replace(&format!("{}/", root.display()), "");
            return Ok(Some(relative.trim().chars().take(MOST_CHARS).collect()));
        }
    }
    Ok(None)
}

/// A digest that leaves out words with digits, since line numbers and hashes differ from commit to commit.
pub fn key(line: &str) -> u64 {
    let words = line.split(|c: char| !c.is_alphanumeric());
    let stable_words = words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
    u64::from_str_radix(&polysect_text::key(stable_words), 16).expect("a key is 16 hex digits")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(output: &str, start: u64) -> Option<String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, output).unwrap();
        in_log(log.path(), start, Path::new("/slot/1")).unwrap()
    }

    #[test]
    fn each_tools_error_is_found_among_lines_that_only_mention_one() {
        let errors = [
            "a.c:6:3: error: this statement may fall through [-Werror=implicit-fallthrough=]",
            "a.c:1:10: fatal error: x.h: No such file or directory",
            "error[E0425]: cannot find value `x` in this scope",
            "a.c:(.text+0x5): undefined reference to `f'",
            "CMake Error at CMakeLists.txt:3 (add_library):",
            "meson.build:2:0: ERROR: File x.c does not exist.",
            "ModuleNotFoundError: No module named 'x'",
            "./main.go:4:2: undefined: x",
            "make: *** No rule to make target 'x.o', needed by 'all'.  Stop.",
        ];
        for error in errors {
            let output = format!("cc -Werror -c error.c\nTest Werror - Failed\n{error}\nmake: *** [all] Error 1\n");
            assert_eq!(first(&output, 0).as_deref(), Some(error));
        }
        assert_eq!(first("cc -Werror -c error.c\n", 0), None);
    }

    #[test]
    fn colours_the_slots_path_and_earlier_commands_are_left_out() {
        let output = "error: earlier\n/slot/1/a.c:7: \x1b[31merror: \x1b[0mlater\r\n";
        assert_eq!(first(output, 15).as_deref(), Some("a.c:7: error: later"));
    }

    #[test]
    fn an_error_keeps_its_key_when_its_line_moves() {
        assert_eq!(key("a.c:6:3: error: no x"), key("a.c:71:9: error: no x"));
        assert_ne!(key("a.c:6:3: error: no x"), key("a.c:6:3: error: no y"));
    }
}
