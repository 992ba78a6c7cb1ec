//! Reads a file that the user named: settings, a token, a patch or a log.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;

/// The content, in UTF-8 if it was saved in UTF-16. `what` names the file in an error, as in "the patch".
pub fn read(what: &str, path: &Path) -> Result<Vec<u8>> {
    match std::fs::read(path) {
        Ok(content) => Ok(decode(content)),
        Err(error) => Err(usage(format!("cannot read {what} {}: {error}", path.display()))),
    }
}

/// The same, for a file that must be valid text.
pub fn read_text(what: &str, path: &Path) -> Result<String> {
    String::from_utf8(read(what, path)?).map_err(|_| mistake(path, "it is not in UTF-8; save it so"))
}

/// An error about the file's content.
pub fn mistake(path: &Path, why: impl Display) -> anyhow::Error {
    usage(format!("{}: {}", path.display(), why.to_string().trim_end()))
}

/// Windows saves text with a byte-order mark, or in UTF-16.
fn decode(content: Vec<u8>) -> Vec<u8> {
    match &content[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => content,
    }
}

fn from_utf16(content: &[u8], to_unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    let (pairs, _) = content.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(to_unit).collect();
    String::from_utf16_lossy(&units).into_bytes()
}
