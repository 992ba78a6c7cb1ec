//! Carried files and artifacts, as zstd tars. Equal files give equal archives.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};
use walkdir::WalkDir;

use crate::blobs::Blobs;
use crate::files;

/// Makes a blob of what [`write`] writes, and returns its digest.
pub fn pack(blobs: &Blobs, limit: u64, entries: &[(PathBuf, PathBuf)]) -> io::Result<String> {
    write(blobs.writer(limit)?, entries)?.finish(None)
}

/// Stores each file or folder under the name beside it. Modes and links are kept; dates and owners are not.
pub fn write<W: io::Write>(to: W, entries: &[(PathBuf, PathBuf)]) -> io::Result<W> {
    let mut encoder = zstd::Encoder::new(to, 1)?;
    encoder.include_checksum(true)?;
    let mut tar = tar::Builder::new(encoder);
    for (source, name) in entries {
        for entry in WalkDir::new(source)
            .follow_root_links(false)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry?;
            let below = entry
                .path()
                .strip_prefix(source)
                .expect("the walk stays below its root");
            let name: PathBuf = name.join(below).components().collect();
            let meta = entry.metadata()?;
            let mut header = Header::new_gnu();
            header.set_mode(meta.permissions().mode() & 0o777);
            header.set_size(0);
            if meta.is_symlink() {
                header.set_entry_type(EntryType::Symlink);
                tar.append_link(&mut header, name, fs::read_link(entry.path())?)?;
            } else if meta.is_dir() {
                header.set_entry_type(EntryType::Directory);
                header.set_mode(meta.permissions().mode() & 0o777 | 0o700);
                tar.append_data(&mut header, name, io::empty())?;
            } else if meta.is_file() {
                header.set_size(meta.len());
                tar.append_data(&mut header, name, File::open(entry.path())?.take(meta.len()))?;
            }
        }
    }
    tar.into_inner()?.finish()
}

/// Lays an archive over `root`, and returns the files and links laid. Nothing is written outside `root`: a link
/// or a file that stands in the way of a folder is replaced.
pub fn unpack(archive: &Path, root: &Path) -> io::Result<Vec<PathBuf>> {
    let mut tar = tar::Archive::new(zstd::Decoder::new(File::open(archive)?)?);
    tar.set_preserve_mtime(false);
    let mut laid = Vec::new();
    for entry in tar.entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if !files::is_plain(&name) || !matches!(kind, EntryType::Regular | EntryType::Directory | EntryType::Symlink) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("refused archive entry {}", name.display()),
            ));
        }
        let mut path = root.to_owned();
        let mut parts = name.components().peekable();
        while let Some(part) = parts.next() {
            path.push(part);
            let folder = parts.peek().is_some() || kind.is_dir();
            if !(folder && fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir())) {
                files::remove(&path)?;
                if folder {
                    fs::create_dir(&path)?;
                }
            }
        }
        entry.unpack(&path)?;
        if !kind.is_dir() {
            laid.push(name);
        }
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    Ok(laid)
}

/// The checkout's root, within the tree that an archive's paths start from.
pub fn root_in_tree(name: &str, depth: u32) -> PathBuf {
    let name = if files::is_plain(Path::new(name)) && !name.contains('/') {
        name
    } else {
        "checkout"
    };
    std::iter::repeat_n("up", depth.clamp(1, 16) as usize - 1)
        .chain([name])
        .collect()
}

/// Where a path that is relative to the checkout's root lies in that tree; None if it leads out of the tree.
pub fn place_in_tree(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut place = root.to_owned();
    for part in path.components() {
        match part {
            std::path::Component::Normal(name) => place.push(name),
            std::path::Component::CurDir => {}
            std::path::Component::ParentDir if place.pop() => {}
            _ => return None,
        }
    }
    Some(place).filter(|place| files::is_plain(place))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(folder: &Path, entries: &[(&str, EntryType, &Path)]) -> PathBuf {
        let path = folder.join("archive");
        let mut tar = tar::Builder::new(
            zstd::Encoder::new(File::create(&path).unwrap(), 1)
                .unwrap()
                .auto_finish(),
        );
        for (name, kind, target) in entries {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o644);
            header.set_size(0);
            if *kind != EntryType::Regular {
                header.set_link_name(target).unwrap();
            }
            header.set_cksum();
            tar.append(&header, io::empty()).unwrap();
        }
        path
    }

    #[test]
    fn nothing_unpacks_outside_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (folder.path().join("root"), folder.path().join("outside"));
        [&root, &outside]
            .into_iter()
            .for_each(|path| fs::create_dir(path).unwrap());
        let none = Path::new("");
        assert!(
            unpack(
                &archive(folder.path(), &[("../outside/x", EntryType::Regular, none)]),
                &root
            )
            .is_err()
        );
        assert!(unpack(&archive(folder.path(), &[("hard", EntryType::Link, &outside)]), &root).is_err());
        let through_link = [
            ("link", EntryType::Symlink, &*outside),
            ("link/x", EntryType::Regular, none),
        ];
        unpack(&archive(folder.path(), &through_link), &root).unwrap();
        assert!(root.join("link/x").is_file());
        assert_eq!(files::list(&outside), Vec::<PathBuf>::new());
    }
}
