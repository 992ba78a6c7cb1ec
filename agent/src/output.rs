//! A command's output: scanned whole, and logged up to a cap.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use polysect_proto::Outcome;
use polysect_store::limits::LOG_HALF;
use polysect_store::scan::Scanner;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::stop::FULL_DISK;

const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 20;

pub struct Capture {
    log: File,
    failed: Option<io::Error>,
    total: u64,
    /// What came after the log's first half was full.
    late: VecDeque<u8>,
    tail: VecDeque<u8>,
    /// One for stdout and one for stderr, whose lines may be torn where they mix.
    scanners: [Scanner; 2],
}

fn keep_last(kept: &mut VecDeque<u8>, data: &[u8], most: usize) {
    kept.extend(&data[data.len().saturating_sub(most)..]);
    kept.drain(..kept.len().saturating_sub(most));
}

impl Capture {
    /// Adds to the log at `path`.
    pub fn new(path: &Path, patterns: &[&str]) -> io::Result<Self> {
        let scanner = || Scanner::new(patterns.iter().copied().chain(FULL_DISK)).map_err(io::Error::other);
        let log = File::options().create(true).append(true).open(path)?;
        Ok(Self {
            log,
            failed: None,
            total: 0,
            late: VecDeque::new(),
            tail: VecDeque::new(),
            scanners: [scanner()?, scanner()?],
        })
    }

    fn take(&mut self, stream: usize, data: &[u8]) {
        self.scanners[stream].feed(data);
        let (early, late) = data.split_at(data.len().min(LOG_HALF.saturating_sub(self.total) as usize));
        if let Err(error) = self.log.write_all(early) {
            self.failed = Some(error);
        }
        keep_last(&mut self.late, late, LOG_HALF as usize);
        keep_last(&mut self.tail, data, TAIL_BYTES);
        self.total += data.len() as u64;
    }

    /// Notes the output in `outcome`, and tells whether it complained of a full disk.
    pub fn finish(mut self, outcome: &mut Outcome) -> io::Result<bool> {
        let left_out = self.total.saturating_sub(2 * LOG_HALF);
        if left_out > 0 {
            write!(
                self.log,
                "\n[polysect left out {} here]\n",
                polysect_text::bytes(left_out)
            )?;
        }
        self.log.write_all(self.late.make_contiguous())?;
        outcome.cut = left_out > 0;
        outcome.readings.clear();
        self.scanners
            .into_iter()
            .for_each(|scanner| scanner.finish(&mut outcome.readings));
        let text = String::from_utf8_lossy(self.tail.make_contiguous());
        let lines: Vec<&str> = text.trim_end().lines().collect();
        outcome.tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        outcome.error = error_key(&lines);
        let complained = FULL_DISK.iter().any(|words| outcome.readings[*words].matched);
        self.failed.map_or(Ok(complained), Err)
    }
}

/// The end of the latest log in a running step's folder.
pub fn tail_so_far(folder: &Path) -> String {
    let read = |name: &str| {
        let (log, mut tail) = (File::open(folder.join(name)).ok()?, vec![0; TAIL_BYTES]);
        let size = log
            .read_at(&mut tail, log.metadata().ok()?.len().saturating_sub(TAIL_BYTES as u64))
            .ok()?;
        Some(String::from_utf8_lossy(&tail[..size]).into_owned())
    };
    read("test.log").or_else(|| read("build.log")).unwrap_or_default()
}

/// The first line that speaks of an error, or else the last line, without what differs from run to run.
fn error_key(lines: &[&str]) -> u64 {
    let line = lines
        .iter()
        .find(|line| line.to_lowercase().contains("error"))
        .or(lines.last());
    let words = line.unwrap_or(&"").split(|c: char| !c.is_alphanumeric());
    let key = polysect_text::key(words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit())));
    u64::from_str_radix(&key, 16).expect("a key is 16 hex digits")
}

type Pipe = Option<Pin<Box<dyn AsyncRead + Send>>>;

/// A running command's stdout and stderr.
pub struct Pipes([Pipe; 2]);

impl Pipes {
    pub fn new(stdout: impl AsyncRead + Send + 'static, stderr: impl AsyncRead + Send + 'static) -> Self {
        Self([Some(Box::pin(stdout)), Some(Box::pin(stderr))])
    }

    /// Returns when both are closed.
    async fn copy(&mut self, capture: &mut Capture) {
        async fn read(pipe: &mut Pipe, buffer: &mut [u8]) -> Option<usize> {
            Some(pipe.as_mut()?.read(buffer).await.unwrap_or(0))
        }
        let mut buffers = [vec![0; 64 << 10], vec![0; 64 << 10]];
        loop {
            let ([out, err], [out_buffer, err_buffer]) = (&mut self.0, &mut buffers);
            let (stream, size) = tokio::select! {
                Some(size) = read(out, out_buffer) => (0, size),
                Some(size) = read(err, err_buffer) => (1, size),
                else => return,
            };
            match size {
                0 => self.0[stream] = None,
                _ => capture.take(stream, &buffers[stream][..size]),
            }
        }
    }

    /// Copies output until `event` happens.
    pub async fn until<T>(&mut self, capture: &mut Capture, event: impl Future<Output = T>) -> T {
        tokio::pin!(event);
        tokio::select! {
            result = &mut event => result,
            () = self.copy(capture) => event.await,
        }
    }

    /// Copies what is left, without waiting long for a process that holds a pipe open.
    pub async fn drain(&mut self, capture: &mut Capture, patience: Duration) {
        tokio::select! {
            biased;
            () = self.copy(capture) => {}
            () = tokio::time::sleep(patience) => {}
        }
    }
}
