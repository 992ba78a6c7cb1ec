//! Looking for patterns in output of any size and encoding, in bounded memory.

use std::collections::BTreeMap;

use polysect_proto::Reading;
use regex::bytes::{Regex, RegexBuilder};

const WINDOW: usize = 1 << 20;
/// The longest match that is sure to be found.
const OVERLAP: usize = 64 << 10;

/// `^` and `$` match at each line, whichever way it ends.
pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build()
}

/// Scans one stream.
pub struct Scanner {
    patterns: Vec<(Regex, Reading)>,
    window: Vec<u8>,
    /// Once the window has moved, its first byte is only there to tell `^` and `\b` what came before.
    start: usize,
}

impl Scanner {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, regex::Error> {
        let patterns = patterns
            .into_iter()
            .map(|pattern| Ok((compile(pattern)?, Reading::default())));
        Ok(Self {
            patterns: patterns.collect::<Result<_, _>>()?,
            window: Vec::new(),
            start: 0,
        })
    }

    pub fn feed(&mut self, data: &[u8]) {
        // Without its zero bytes, UTF-16 reads as ASCII does.
        self.window.extend(data.iter().filter(|&&byte| byte != 0));
        if self.window.len() >= WINDOW {
            // A match that starts in the overlap may be cut short, so it is left to the next window.
            let settled = self.window.len() - OVERLAP;
            let keep = self.scan(settled);
            self.window.drain(..keep - 1);
            self.start = 1;
        }
    }

    /// Takes the matches that start before `limit`, and returns where the next scan should start.
    fn scan(&mut self, limit: usize) -> usize {
        let mut next = limit;
        for (regex, reading) in &mut self.patterns {
            let mut at = self.start;
            while at <= self.window.len() && !(reading.matched && regex.captures_len() == 1) {
                let Some(found) = regex.captures_at(&self.window, at) else {
                    break;
                };
                let whole = found.get(0).expect("a match has group 0");
                if whole.start() >= limit {
                    break;
                }
                reading.matched = true;
                reading.number = found
                    .get(1)
                    .and_then(|group| number(group.as_bytes()))
                    .or(reading.number);
                at = whole.end().max(at + 1);
                if regex.captures_len() > 1 && whole.end() > limit && whole.end() < self.window.len() {
                    next = next.max(whole.end());
                }
            }
        }
        next
    }

    /// Adds what was found to `readings`. A number that is there already stays.
    pub fn finish(mut self, readings: &mut BTreeMap<String, Reading>) {
        self.scan(self.window.len() + 1);
        for (regex, found) in self.patterns {
            let reading = readings.entry(regex.as_str().to_owned()).or_default();
            *reading = Reading {
                matched: reading.matched || found.matched,
                number: reading.number.or(found.number),
            };
        }
    }
}

/// Takes `1234.5`, `1.2e3`, `1_234`, `1,234.5` and `12,5`, and a full stop after them.
fn number(text: &[u8]) -> Option<f64> {
    let text = std::str::from_utf8(text)
        .ok()?
        .trim()
        .trim_end_matches(['.', ','])
        .replace(['_', ' ', '\''], "");
    let thousands = text.split('.').next()?.split(',').skip(1).all(|group| group.len() == 3) && !text.starts_with("0,");
    text.replace(',', if thousands { "" } else { "." })
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, output: &[u8]) -> Reading {
        let mut scanner = Scanner::new([pattern]).unwrap();
        output.chunks(4096).for_each(|chunk| scanner.feed(chunk));
        let mut readings = BTreeMap::new();
        scanner.finish(&mut readings);
        readings[pattern]
    }

    #[test]
    fn a_match_is_found_whole_wherever_the_window_ends() {
        for edge in [WINDOW - OVERLAP, WINDOW] {
            for before in edge - 12..edge + 2 {
                let output = [&vec![0xff; before][..], b"took 12345 ms", &vec![b'x'; WINDOW]].concat();
                assert_eq!(read("([0-9]+)", &output).number, Some(12345.0), "at {before}");
                assert!(read("took [0-9]+ ms", &output).matched);
                assert!(!read("^took|123$", &output).matched);
            }
        }
    }

    #[test]
    fn other_line_ends_and_utf16_match() {
        assert!(read("^FAIL$", b"ok\r\nFAIL\r\n").matched);
        assert!(
            read(
                "FAIL",
                &"a FAIL".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
            )
            .matched
        );
    }

    #[test]
    fn numbers_are_read_as_people_write_them() {
        for (text, value) in [
            ("1,234.5", 1234.5),
            ("12,5", 12.5),
            ("0,125", 0.125),
            ("1.5e3", 1500.0),
            ("7.", 7.0),
        ] {
            assert_eq!(number(text.as_bytes()), Some(value));
        }
        assert_eq!(number(b"nan"), None);
    }
}
