//! Known build fixes: `--patch` and `--pick`.

use std::path::Path;

use anyhow::Result;
use polysect_proto::{Fix, Overlay, overlay, short};
use polysect_store::blobs::Blobs;
use polysect_store::limits;
use polysect_store::mirror::Mirror;
use polysect_text::bytes;

use super::Reader;
use crate::error::usage;
use crate::options::Options;
use crate::settings;

/// Undoes a trip through Windows or an editor. A patch of a file with CRLF line ends has none in its own headers, and
/// is left as it is.
fn restore(text: Vec<u8>) -> Vec<u8> {
    let mut lines: Vec<&[u8]> = text
        .strip_suffix(b"\n")
        .unwrap_or(&text)
        .split(|&byte| byte == b'\n')
        .collect();
    let header = lines
        .iter()
        .find(|line| line.starts_with(b"diff --git ") || line.starts_with(b"+++ "));
    if header.is_some_and(|line| line.ends_with(b"\r")) {
        lines
            .iter_mut()
            .for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
    }
    lines.into_iter().flat_map(|line| [line, b"\n"].concat()).collect()
}

fn patch(text: &str, reader: &mut Reader, mirror: &Mirror, blobs: &Blobs) -> Result<Fix> {
    let (range, file) = text
        .split_once('=')
        .ok_or_else(|| usage(format!("--patch: `{text}` is not of the form RANGE=FILE")))?;
    let path = Path::new(file);
    if path.metadata().is_ok_and(|meta| meta.len() > limits::PATCH) {
        return Err(usage(format!(
            "the patch {file} is larger than the limit of {}",
            bytes(limits::PATCH)
        )));
    }
    let content = restore(settings::read("the patch", path)?);
    if let Err(error) = mirror
        .git(["apply", "--numstat", "-p0"])
        .input(content.clone())
        .bytes()
        .or_else(|_| mirror.git(["apply", "--numstat"]).input(content.clone()).bytes())
    {
        return Err(usage(format!(
            "{file} is not a patch as `git diff` or `diff -u` writes it: {error}"
        )));
    }
    let range = reader.range("--patch", range)?;
    if mirror.git(["rev-list", "-1"]).args(&range.words).text()?.is_empty() {
        return Err(usage(format!(
            "--patch: the range {} is empty; the older commit goes first",
            range.text
        )));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Fix {
        overlay: Some(Overlay {
            kind: overlay::Kind::Patch.into(),
            content: blobs.put(&content)?,
            name,
        }),
        range: Some(range),
        ..Fix::default()
    })
}

fn pick(text: &str, reader: &mut Reader, mirror: &Mirror, blobs: &Blobs, tips: &[String]) -> Result<Fix> {
    let (broken_by, fix) = text
        .split_once(':')
        .ok_or_else(|| usage(format!("--pick: `{text}` is not of the form BREAK:FIX")))?;
    let (broken_by, fix) = (reader.commit("--pick", broken_by)?, reader.commit("--pick", fix)?);
    if mirror
        .git(["merge-base", "--is-ancestor", &fix, &broken_by])
        .succeeds()?
    {
        return Err(usage(format!(
            "--pick: in `{text}` the fix is no newer than the break; the order is BREAK:FIX"
        )));
    }
    let content = mirror
        .git([
            "diff-tree",
            "-p",
            "--binary",
            "--full-index",
            "-M",
            &format!("{fix}^"),
            &fix,
        ])
        .bytes()
        .unwrap_or_default();
    if content.is_empty() {
        return Err(usage(format!(
            "--pick: {} changes nothing against its parent",
            short(&fix)
        )));
    }
    // Backports that say where they came from. One that does not is found out when the pick is applied.
    let marks = [
        format!("--grep=cherry picked from commit {fix}"),
        format!("--grep=commit {fix} upstream"),
        format!("--grep=Upstream commit {fix}"),
    ];
    let mut fixed_by = mirror
        .git(["rev-list", "--fixed-strings"])
        .args(marks)
        .args(tips)
        .args([format!("^{broken_by}")])
        .lines()?;
    let overlay = Overlay {
        kind: overlay::Kind::Pick.into(),
        content: blobs.put(&content)?,
        name: format!("the pick of {}", short(&fix)),
    };
    fixed_by.insert(0, fix);
    Ok(Fix {
        overlay: Some(overlay),
        range: None,
        broken_by,
        fixed_by,
    })
}

/// In the order that they were typed. From a file, patches come before picks.
pub fn read(
    options: &Options,
    reader: &mut Reader,
    mirror: &Mirror,
    blobs: &Blobs,
    tips: &[String],
) -> Result<Vec<Fix>> {
    let typed: Vec<String> = std::env::args().collect();
    let mut order = reader.request.order.clone();
    let flags = typed.iter().take_while(|word| *word != "--").filter_map(|word| {
        ["--patch", "--pick"]
            .iter()
            .position(|flag| word.split('=').next() == Some(flag))
    });
    let flags: Vec<bool> = flags.map(|place| place == 1).collect();
    if flags.contains(&true) && flags.contains(&false) {
        order = flags;
    }
    let (mut patches, mut picks, mut fixes) = (options.patch.iter(), options.pick.iter(), Vec::new());
    for is_pick in order
        .iter()
        .copied()
        .chain(options.patch.iter().map(|_| false))
        .chain(options.pick.iter().map(|_| true))
    {
        fixes.extend(match is_pick {
            true => picks
                .next()
                .map(|text| pick(text, reader, mirror, blobs, tips))
                .transpose()?,
            false => patches
                .next()
                .map(|text| patch(text, reader, mirror, blobs))
                .transpose()?,
        });
    }
    reader.request.order = order;
    Ok(fixes)
}

#[test]
fn a_patch_is_restored_and_its_own_carriage_returns_stay() {
    assert_eq!(
        restore(b"--- a\r\n+++ b\r\n@@ -1 +1 @@\r\n-x\r\r\n+y".to_vec()),
        b"--- a\n+++ b\n@@ -1 +1 @@\n-x\r\n+y\n"
    );
    let of_a_windows_file = b"--- a\n+++ b\n@@ -1 +1 @@\n-x\r\n+y\r\n";
    assert_eq!(restore(of_a_windows_file.to_vec()), of_a_windows_file);
}
