//! Lists of tests as they travel and are stored. Their names are long and much alike, so they are compressed.

use std::io::{self, Read};

use polysect_proto::TestReport;
use prost::Message;

use crate::limits;

pub fn pack(report: &TestReport) -> Vec<u8> {
    compress(&report.encode_to_vec())
}

pub fn unpack(packed: &[u8]) -> io::Result<TestReport> {
    Ok(TestReport::decode(&*decompress(packed)?)?)
}

/// Empty for no names.
pub fn pack_names<T: AsRef<str>>(names: &[T]) -> Vec<u8> {
    let lines: String = names.iter().flat_map(|name| [name.as_ref(), "\n"]).collect();
    if lines.is_empty() {
        Vec::new()
    } else {
        compress(lines.as_bytes())
    }
}

pub fn unpack_names(packed: &[u8]) -> io::Result<Vec<String>> {
    let lines = if packed.is_empty() {
        Vec::new()
    } else {
        decompress(packed)?
    };
    Ok(String::from_utf8_lossy(&lines).lines().map(str::to_owned).collect())
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 0).expect("memory takes every write")
}

fn decompress(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(packed)?
        .take(limits::REPORT + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::REPORT {
        return Err(limits::exceeded(limits::REPORT));
    }
    Ok(bytes)
}
