//! How polysect writes counts, sizes, times and digests.

pub mod safe;

use std::time::Duration;

/// Where a checkout has the pinned dependency.
pub const PIN_FOLDER: &str = ".bisect-pin";

/// `1 commit`, `2 commits`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// `512 bytes`, `1.5 MiB`.
pub fn bytes(size: u64) -> String {
    let units = [
        ("TiB", 1 << 40),
        ("GiB", 1 << 30),
        ("MiB", 1 << 20),
        ("KiB", 1u64 << 10),
    ];
    match units.into_iter().find(|(_, unit)| size >= *unit) {
        Some((name, unit)) => format!("{:.1} {name}", size as f64 / unit as f64).replace(".0 ", " "),
        None => format!("{size} bytes"),
    }
}

/// A time rounded to two units: `250ms`, `1.5s`, `2h 5m`.
pub fn duration(ms: u64) -> String {
    const MINUTE: u64 = 60_000;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    let precision = match ms {
        DAY.. => HOUR,
        HOUR.. => MINUTE,
        10_000.. => 1000,
        1000.. => 100,
        _ => 1,
    };
    let rounded = (ms + precision / 2) / precision * precision;
    match rounded {
        1000..10_000 => format!("{}s", rounded as f64 / 1000.0),
        _ => humantime::format_duration(Duration::from_millis(rounded)).to_string(),
    }
}

/// A short digest of a list of texts. Journals store these, so it must never change.
pub fn key<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        let part = part.as_ref();
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

#[test]
fn sizes_and_times_are_rounded() {
    assert_eq!([512, 1024, 3 << 19].map(bytes), ["512 bytes", "1 KiB", "1.5 MiB"]);
    assert_eq!(
        [250, 1540, 61_400, 7_510_000].map(duration),
        ["250ms", "1.5s", "1m 1s", "2h 5m"]
    );
}
