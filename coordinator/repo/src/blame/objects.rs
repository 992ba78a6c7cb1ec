//! Files in trees. Paths are bytes, as git has them.

use std::collections::BTreeMap;

use git2::{Error, ObjectType, Oid, Repository, Tree};

/// One version of a file.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub path: Vec<u8>,
    pub id: Oid,
    /// Its id names a commit of another repository, so there is nothing to read.
    pub submodule: bool,
}

pub fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The whole name, for a file like `Makefile`.
pub fn extension(path: &[u8]) -> &[u8] {
    name(path).rsplit(|&byte| byte == b'.').next().unwrap_or(path)
}

/// Tells a file that is not there (`None`) from a tree that cannot be read.
pub fn find(repository: &Repository, root: &Tree, path: &[u8]) -> Result<Option<File>, Error> {
    // git2 panics on a name with a NUL, which no tree holds.
    if path.contains(&0) {
        return Ok(None);
    }
    find_below(repository, root, path, &mut Vec::new(), None)
}

/// As `find`, given the file in a neighbouring commit and the ids of the `folders` above it there, which are brought
/// up to date. Most commits leave a folder alone, and reading trees is most of what a trace costs.
pub fn find_below(
    repository: &Repository,
    root: &Tree,
    path: &[u8],
    folders: &mut Vec<Oid>,
    known: Option<&File>,
) -> Result<Option<File>, Error> {
    let mut parts = path.split(|&byte| byte == b'/').enumerate().peekable();
    let mut below: Option<Tree> = None;
    while let Some((depth, part)) = parts.next() {
        let entry = below
            .as_ref()
            .unwrap_or(root)
            .get_name_bytes(part)
            .map(|entry| (entry.id(), entry.kind()));
        let Some((id, kind)) = entry else { break };
        match (kind == Some(ObjectType::Tree), parts.peek().is_some()) {
            (false, false) => {
                return Ok(Some(File {
                    path: path.to_vec(),
                    id,
                    submodule: kind == Some(ObjectType::Commit),
                }));
            }
            (true, true) => match folders.get_mut(depth) {
                Some(folder) if *folder == id && known.is_some() => return Ok(known.cloned()),
                Some(folder) => *folder = id,
                None => folders.push(id),
            },
            _ => break,
        }
        below = Some(repository.find_tree(id)?);
    }
    Ok(None)
}

/// The files that differ between two trees, before any rename is looked for.
#[derive(Default)]
pub struct Changes {
    pub edited: Vec<(File, File)>,
    pub deleted: Vec<File>,
    pub added: Vec<File>,
}

impl Changes {
    /// Not libgit2's diff, whose binding panics on a file mode that it does not know.
    pub fn between(repository: &Repository, old: Oid, new: Oid) -> Result<Self, Error> {
        let mut changes = Self::default();
        let mut folders = vec![(Vec::new(), [Some(old), Some(new)])];
        while let Some((folder, trees)) = folders.pop() {
            let mut entries: BTreeMap<_, [Option<(Oid, bool)>; 2]> = BTreeMap::new();
            for (side, tree) in trees.into_iter().enumerate() {
                for entry in tree.map(|id| repository.find_tree(id)).transpose()?.iter().flatten() {
                    let key = (entry.name_bytes().to_vec(), entry.kind() == Some(ObjectType::Tree));
                    entries.entry(key).or_default()[side] =
                        Some((entry.id(), entry.kind() == Some(ObjectType::Commit)));
                }
            }
            for ((name, is_folder), sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
                let path = [&folder[..], &name].concat();
                if is_folder {
                    folders.push(([&path[..], b"/"].concat(), sides.map(|side| side.map(|(id, _)| id))));
                    continue;
                }
                match sides.map(|side| {
                    side.map(|(id, submodule)| File {
                        path: path.clone(),
                        id,
                        submodule,
                    })
                }) {
                    [Some(old), Some(new)] => changes.edited.push((old, new)),
                    [old, new] => {
                        changes.deleted.extend(old);
                        changes.added.extend(new);
                    }
                }
            }
        }
        Ok(changes)
    }
}
