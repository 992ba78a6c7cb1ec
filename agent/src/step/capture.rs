//! Capturing a command's output. All of it is scanned for patterns, and its start and end are logged.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use polysect_store::limits::LOG_HALF;
use polysect_store::scan::Scanner;

use super::first_error;
use crate::outcome::Output;
use crate::process::{Sink, Stream};
use crate::stop::FULL_DISK;

pub const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 20;

pub struct Capture {
    log: File,
    write_error: Option<io::Error>,
    total_bytes: u64,
    /// The latest output after the log's first half. It is written when the command ends.
    second_half: VecDeque<u8>,
    tail: VecDeque<u8>,
    /// Each stream is scanned alone, since mixing them could split a line.
    stdout: Scanner,
    stderr: Scanner,
}

impl Sink for Capture {
    fn write(&mut self, stream: Stream, data: &[u8]) {
        match stream {
            Stream::Stdout => self.stdout.feed(data),
            Stream::Stderr => self.stderr.feed(data),
        }
        let room = LOG_HALF.saturating_sub(self.total_bytes) as usize;
        let (first_half, rest) = data.split_at(data.len().min(room));
        if let Err(error) = self.log.write_all(first_half) {
            self.write_error = Some(error);
        }
        keep_last(&mut self.second_half, rest, LOG_HALF as usize);
        keep_last(&mut self.tail, data, TAIL_BYTES);
        self.total_bytes += data.len() as u64;
    }
}

impl Capture {
    /// Appends to the log at `path`.
    pub fn new(path: &Path, patterns: &[String]) -> io::Result<Self> {
        let patterns = patterns.iter().map(String::as_str).chain(FULL_DISK);
        let scanner = || Scanner::new(patterns.clone()).map_err(io::Error::other);
        Ok(Self {
            log: File::options().create(true).append(true).open(path)?,
            write_error: None,
            total_bytes: 0,
            second_half: VecDeque::new(),
            tail: VecDeque::new(),
            stdout: scanner()?,
            stderr: scanner()?,
        })
    }

    /// Completes the log, and fills in `output`. Returns whether the command complained of a full disk.
    pub fn finish(mut self, output: &mut Output) -> io::Result<bool> {
        let left_out = self.total_bytes.saturating_sub(2 * LOG_HALF);
        if left_out > 0 {
            let size = polysect_text::bytes(left_out);
            write!(self.log, "\n[polysect left out {size} here]\n")?;
        }
        self.log.write_all(self.second_half.make_contiguous())?;
        output.cut = left_out > 0;

        output.readings.clear();
        self.stdout.finish(&mut output.readings);
        self.stderr.finish(&mut output.readings);

        let tail = String::from_utf8_lossy(self.tail.make_contiguous());
        let lines: Vec<&str> = tail.trim_end().lines().collect();
        output.tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        output.error = error_key(&lines);

        if let Some(error) = self.write_error {
            return Err(error);
        }
        Ok(FULL_DISK.iter().any(|words| output.readings[*words].matched))
    }
}

/// Appends `data`, and keeps only the last `limit` bytes.
fn keep_last(kept: &mut VecDeque<u8>, data: &[u8], limit: usize) {
    kept.extend(&data[data.len().saturating_sub(limit)..]);
    kept.drain(..kept.len().saturating_sub(limit));
}

/// The key of the first line that mentions an error, or else of the last line.
fn error_key(lines: &[&str]) -> u64 {
    let mention = lines.iter().find(|line| line.to_lowercase().contains("error"));
    first_error::key(mention.or(lines.last()).unwrap_or(&""))
}
