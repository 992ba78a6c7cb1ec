//! What people want to know of a commit.

use std::cell::RefCell;
use std::collections::HashMap;

use git2::{FileMode, Odb, Oid, Repository};
use polysect_proto::{Commit, SubmoduleBump};
use polysect_store::mirror::Mirror;

const MOST_FILES: usize = 200;

pub struct Commits {
    repository: Repository,
    objects: std::path::PathBuf,
    subjects: RefCell<HashMap<String, String>>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Commits {
    /// Opens the objects alone: the mirror includes the user's configuration, which libgit2 may not understand.
    pub fn open(mirror: &Mirror) -> Result<Self, git2::Error> {
        let objects = Odb::new()?;
        objects.add_disk_alternate(&mirror.path().join("objects").to_string_lossy())?;
        Ok(Self {
            objects: mirror.path().join("objects"),
            repository: Repository::from_odb(objects)?,
            subjects: RefCell::default(),
        })
    }

    fn find(&self, hash: &str) -> Result<git2::Commit<'_>, git2::Error> {
        self.repository.find_commit(Oid::from_str(hash)?)
    }

    /// Empty if the commit cannot be read.
    pub fn subject(&self, hash: &str) -> String {
        let read = || {
            self.find(hash)
                .ok()
                .and_then(|commit| commit.summary_bytes().map(text))
                .unwrap_or_default()
                .chars()
                .take(400)
                .collect()
        };
        self.subjects
            .borrow_mut()
            .entry(hash.to_owned())
            .or_insert_with(read)
            .clone()
    }

    /// Whether it changes only comments, white space and documentation.
    pub fn is_cosmetic(&self, hash: &str) -> bool {
        polysect_repo::blame::Blame::open(&self.objects).is_ok_and(|blame| blame.is_cosmetic(hash))
    }

    /// As much as can be read: a partial clone may lack the trees.
    pub fn describe(&self, hash: &str) -> Commit {
        let mut described = Commit {
            hash: hash.to_owned(),
            subject: self.subject(hash),
            ..Commit::default()
        };
        if let Err(error) = self.fill(&mut described) {
            tracing::debug!("{hash} is described in part: {error}");
        }
        described
    }

    fn fill(&self, described: &mut Commit) -> Result<(), git2::Error> {
        let commit = self.find(&described.hash)?;
        let author = commit.author();
        described.author = format!("{} <{}>", text(author.name_bytes()), text(author.email_bytes()));
        described.time = author.when().seconds();
        described.parents = commit.parent_ids().map(|parent| parent.to_string()).collect();
        let before = described
            .parents
            .first()
            .map(|parent| self.find(parent)?.tree())
            .transpose()?;
        let diff = self
            .repository
            .diff_tree_to_tree(before.as_ref(), Some(&commit.tree()?), None)?;
        described.file_count = diff.deltas().len() as u32;
        for delta in diff.deltas().take(MOST_FILES) {
            let (old, new) = (delta.old_file(), delta.new_file());
            let path = text(new.path_bytes().or(old.path_bytes()).unwrap_or_default());
            // `DiffFile::mode` panics on a mode that it does not know.
            let is_submodule = |tree: &git2::Tree| {
                tree.get_path(path.as_ref())
                    .is_ok_and(|entry| entry.filemode() == i32::from(FileMode::Commit))
            };
            if before.as_ref().is_some_and(is_submodule) && is_submodule(&commit.tree()?) {
                described.bumps.push(SubmoduleBump {
                    path: path.clone(),
                    from: old.id().to_string(),
                    to: new.id().to_string(),
                });
            }
            described.files.push(path);
        }
        Ok(())
    }
}
