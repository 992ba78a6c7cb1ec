//! Finds files in trees, and compares two trees. Paths are bytes, as they are in git.

use std::collections::BTreeMap;

use git2::{Error, ObjectType, Oid, Repository, Tree, TreeEntry};

/// One version of a file.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub path: Vec<u8>,
    pub id: Oid,
    /// A submodule's id names a commit of another repository, so there is nothing to read.
    pub is_submodule: bool,
}

/// What a name in a tree stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Object {
    id: Oid,
    kind: Option<ObjectType>,
}

impl Object {
    fn of(entry: &TreeEntry) -> Self {
        Self {
            id: entry.id(),
            kind: entry.kind(),
        }
    }

    fn is_folder(self) -> bool {
        self.kind == Some(ObjectType::Tree)
    }

    fn file_at(self, path: &[u8]) -> File {
        File {
            path: path.to_vec(),
            id: self.id,
            is_submodule: self.kind == Some(ObjectType::Commit),
        }
    }
}

pub fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// For a file such as `Makefile`, this is the whole name.
pub fn extension(path: &[u8]) -> &[u8] {
    name(path).rsplit(|&byte| byte == b'.').next().unwrap_or(path)
}

/// None if there is no such file. An error if a tree cannot be read.
pub fn find(repository: &Repository, root: &Tree, path: &[u8]) -> Result<Option<File>, Error> {
    // git2 panics on a name with a NUL, which no tree holds.
    if path.contains(&0) {
        return Ok(None);
    }
    descend(repository, root, path, &mut Vec::new(), None)
}

/// Finds another commit's version of `known`. `folders` has the ids of the trees above `known`, and is updated.
///
/// Reading trees is most of what a trace costs. So the search stops at the first folder that is unchanged.
pub fn find_again(
    repository: &Repository,
    root: &Tree,
    known: &File,
    folders: &mut Vec<Oid>,
) -> Result<Option<File>, Error> {
    descend(repository, root, &known.path, folders, Some(known))
}

fn descend(
    repository: &Repository,
    root: &Tree,
    path: &[u8],
    folders: &mut Vec<Oid>,
    known: Option<&File>,
) -> Result<Option<File>, Error> {
    let mut names = path.split(|&byte| byte == b'/');
    let file_name = names.next_back().unwrap_or_default();
    let look_up = |tree: &Tree, name| tree.get_name_bytes(name).as_ref().map(Object::of);

    let mut subtree: Option<Tree> = None;
    for (depth, name) in names.enumerate() {
        let object = look_up(subtree.as_ref().unwrap_or(root), name);
        let Some(folder) = object.filter(|object| object.is_folder()) else {
            return Ok(None);
        };
        match folders.get_mut(depth) {
            Some(id) if *id == folder.id && known.is_some() => return Ok(known.cloned()),
            Some(id) => *id = folder.id,
            None => folders.push(folder.id),
        }
        subtree = Some(repository.find_tree(folder.id)?);
    }
    let object = look_up(subtree.as_ref().unwrap_or(root), file_name);
    let file = object.filter(|object| !object.is_folder());
    Ok(file.map(|file| file.file_at(path)))
}

/// The files that differ between two trees. A renamed file counts as deleted and added.
#[derive(Default)]
pub struct TreeDiff {
    /// The old and the new version.
    pub edited: Vec<(File, File)>,
    pub deleted: Vec<File>,
    pub added: Vec<File>,
}

/// What one name stands for in the old and in the new tree.
#[derive(Default)]
struct Sides {
    old: Option<Object>,
    new: Option<Object>,
}

impl TreeDiff {
    /// libgit2's diff is not used, because its binding panics on a file mode that it does not know.
    pub fn between(repository: &Repository, old: Oid, new: Oid) -> Result<Self, Error> {
        let root = |id| Object {
            id,
            kind: Some(ObjectType::Tree),
        };
        let roots = Sides {
            old: Some(root(old)),
            new: Some(root(new)),
        };
        let mut diff = Self::default();
        let mut folders = vec![(Vec::new(), roots)];
        while let Some((folder, trees)) = folders.pop() {
            for ((name, is_folder), sides) in children(repository, &trees)? {
                if sides.old == sides.new {
                    continue;
                }
                let mut path = [folder.as_slice(), &name].concat();
                if is_folder {
                    path.push(b'/');
                    folders.push((path, sides));
                } else {
                    diff.add(&path, &sides);
                }
            }
        }
        Ok(diff)
    }

    fn add(&mut self, path: &[u8], sides: &Sides) {
        let old = sides.old.map(|object| object.file_at(path));
        let new = sides.new.map(|object| object.file_at(path));
        match (old, new) {
            (Some(old), Some(new)) => self.edited.push((old, new)),
            (old, new) => {
                self.deleted.extend(old);
                self.added.extend(new);
            }
        }
    }
}

/// The entries of two folders, paired by their name and by whether they are folders.
fn children(repository: &Repository, folders: &Sides) -> Result<BTreeMap<(Vec<u8>, bool), Sides>, Error> {
    let read = |folder: Option<Object>| folder.map(|folder| repository.find_tree(folder.id)).transpose();
    let key = |entry: &TreeEntry| (entry.name_bytes().to_vec(), Object::of(entry).is_folder());

    let mut children = BTreeMap::<_, Sides>::new();
    for entry in read(folders.old)?.iter().flatten() {
        children.entry(key(&entry)).or_default().old = Some(Object::of(&entry));
    }
    for entry in read(folders.new)?.iter().flatten() {
        children.entry(key(&entry)).or_default().new = Some(Object::of(&entry));
    }
    Ok(children)
}
