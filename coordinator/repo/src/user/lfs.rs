//! The Git LFS files that a range needs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Stdio;

use polysect_store::git::is_hash;
use polysect_store::mirror::{Mirror, lfs_file};

use super::error::Result;
use super::repo::Repo;

/// A pointer file starts so, and goes on with the content's SHA-256 and a line for its size.
const POINTER_START: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:";
const POINTER_BYTES: Range<u64> = 100..1024;

#[derive(Default)]
pub struct LfsFiles {
    /// For each file, the git blob that holds its content, and its SHA-256.
    pub manifest_lines: BTreeSet<String>,
    /// The SHA-256 of each file that is neither here nor on the server.
    pub missing: Vec<String>,
}

/// Whether any of these `.gitattributes` blobs turns LFS on.
pub fn is_used<'a>(mirror: &Mirror, attributes: impl Iterator<Item = &'a str>) -> Result<bool> {
    let contents = mirror.git(["cat-file", "--batch"]).lines_in(attributes).text()?;
    Ok(contents.contains("filter=lfs"))
}

/// Stores the content of each pointer among the objects as a git blob in the mirror.
pub fn import<'a>(repo: &Repo, mirror: &Mirror, objects: impl Iterator<Item = &'a str>) -> Result<LfsFiles> {
    let contents = small_blobs(mirror, objects)?;
    let mut files = LfsFiles::default();
    for pointer in contents.split(&format!("\n{POINTER_START}")).skip(1) {
        let mut lines = pointer.lines();
        let sha256 = lines.next().filter(|sha256| is_hash(sha256));
        let Some((sha256, size_line)) = sha256.zip(lines.next()) else {
            continue;
        };
        if find(repo, mirror, sha256).is_none() {
            download(mirror, &format!("{POINTER_START}{sha256}\n{size_line}\n"))?;
        }
        match find(repo, mirror, sha256) {
            Some(path) => {
                let store = mirror.git(["hash-object", "-w", "--no-filters", "--"]).args([path]);
                files.manifest_lines.insert(format!("{} {sha256}", store.text()?));
            }
            None => files.missing.push(sha256.to_owned()),
        }
    }
    Ok(files)
}

/// The contents of the blobs that have a pointer's size, each after a header line.
fn small_blobs<'a>(mirror: &Mirror, objects: impl Iterator<Item = &'a str>) -> Result<String> {
    let sizes = mirror
        .git(["cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize)"])
        .lines_in(objects)
        .lines()?;
    let small = sizes.iter().filter_map(|line| {
        let (blob, size) = line.split_once(" blob ")?;
        POINTER_BYTES.contains(&size.parse().ok()?).then_some(blob)
    });
    Ok(mirror.git(["cat-file", "--batch"]).lines_in(small).text()?)
}

fn find(repo: &Repo, mirror: &Mirror, sha256: &str) -> Option<PathBuf> {
    let places = [lfs_file(&repo.common_dir, sha256), mirror.lfs_file(sha256)];
    places.into_iter().find(|path| path.is_file())
}

/// Has git-lfs fetch a file into the mirror. If it cannot, the file simply stays missing.
fn download(mirror: &Mirror, pointer: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, pointer)?;
    let mut smudge = mirror.git(["lfs", "smudge"]).into_command();
    smudge.stdin(file.reopen()?).stdout(Stdio::null()).stderr(Stdio::null());
    smudge.status()?;
    Ok(())
}
