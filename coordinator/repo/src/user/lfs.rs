//! The Git LFS files that a range needs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use polysect_store::git::{Git, is_hash, setting};
use polysect_store::mirror::Mirror;

use super::error::Result;
use super::repo::Repo;
use super::submodules;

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

/// The repository that some files belong to.
pub struct Owner<'a> {
    /// Its `.lfsconfig` may name the server.
    pub commit: &'a str,
    /// A submodule's URL. None for the top repository.
    pub url: Option<&'a str>,
}

/// Whether any of these `.gitattributes` blobs turns LFS on.
pub fn is_used<'a>(mirror: &Mirror, attributes: impl Iterator<Item = &'a str>) -> Result<bool> {
    let contents = mirror.git(["cat-file", "--batch"]).lines_in(attributes).text()?;
    Ok(contents.contains("filter=lfs"))
}

/// Stores the content of each pointer among the objects as a git blob in the mirror.
pub fn import<'a>(
    repo: &Repo,
    mirror: &Mirror,
    owner: &Owner,
    objects: impl Iterator<Item = &'a str>,
    files: &mut LfsFiles,
) -> Result<()> {
    let contents = small_blobs(mirror, objects)?;
    let stores = stores(repo, mirror);
    let find = |sha256: &str| {
        let place = |store: &PathBuf| {
            store
                .join("objects")
                .join(&sha256[..2])
                .join(&sha256[2..4])
                .join(sha256)
        };
        stores.iter().map(place).find(|path| path.is_file())
    };
    let folder = tempfile::tempdir()?;
    let stand_in = stand_in(mirror, owner, folder.path())?;
    for pointer in contents.split(&format!("\n{POINTER_START}")).skip(1) {
        let mut lines = pointer.lines();
        let sha256 = lines.next().filter(|sha256| is_hash(sha256));
        let Some((sha256, size_line)) = sha256.zip(lines.next()) else {
            continue;
        };
        if find(sha256).is_none() {
            download(&stand_in, &format!("{POINTER_START}{sha256}\n{size_line}\n"))?;
        }
        match find(sha256) {
            Some(path) => {
                let store = mirror.git(["hash-object", "-w", "--no-filters", "--"]).args([path]);
                files.manifest_lines.insert(format!("{} {sha256}", store.text()?));
            }
            None => files.missing.push(sha256.to_owned()),
        }
    }
    Ok(())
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

/// The LFS folders of the mirror, the repository and its submodules.
fn stores(repo: &Repo, mirror: &Mirror) -> Vec<PathBuf> {
    let query = ["config", "lfs.storage"];
    let store = |git_dir: &Path, query: Git| git_dir.join(query.text().as_deref().unwrap_or("lfs"));
    let mut stores = vec![mirror.path().join("lfs"), store(&repo.common_dir, repo.git(query))];
    stores.extend((submodules::modules(repo).iter()).map(|module| store(&module.git_dir, module.git(query))));
    stores
}

/// A repository in which git-lfs finds the owner's server, and from which it downloads into the mirror.
fn stand_in(mirror: &Mirror, owner: &Owner, folder: &Path) -> Result<Mirror> {
    let key = mirror.path().file_name().unwrap_or_default().to_string_lossy();
    let stand_in = Mirror::open(folder, &key)?;
    let server = match owner.url {
        Some(url) => setting("remote.origin.url", url),
        None => setting("include.path", &mirror.user_config().to_string_lossy()),
    };
    // For a `file://` server, git-lfs would look for the files in an absolute `lfs.storage` too.
    std::fs::write(stand_in.user_config(), server + &setting("lfs.storage", "lfs"))?;
    std::fs::create_dir_all(mirror.path().join("lfs"))?;
    std::os::unix::fs::symlink(mirror.path().join("lfs"), stand_in.path().join("lfs"))?;
    let objects = mirror.path().join("objects").into_os_string();
    std::fs::write(
        stand_in.path().join("objects/info/alternates"),
        objects.as_encoded_bytes(),
    )?;
    std::fs::write(stand_in.path().join("HEAD"), owner.commit)?;
    Ok(stand_in)
}

/// If git-lfs cannot fetch the file, it simply stays missing.
fn download(stand_in: &Mirror, pointer: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, pointer)?;
    let mut smudge = stand_in.git(["lfs", "smudge"]).into_command();
    smudge.stdin(file.reopen()?).stdout(Stdio::null()).stderr(Stdio::null());
    smudge.status()?;
    Ok(())
}
