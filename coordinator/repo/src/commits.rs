//! What people want to know of a commit: its subject, author, files and diff.

use std::cell::RefCell;
use std::collections::HashMap;

use git2::{Diff, DiffOptions, FileMode, Patch, Repository, Tree};
use polysect_engine::CommitId;
use polysect_store::mirror::Mirror;

use crate::blame::Blame;
use crate::{objects, pins};

const MOST_FILES: usize = 200;
/// For a commit's diff. A larger file counts as binary.
const MOST_DIFF_BYTES: usize = 1 << 20;
const SUBJECT_CHARS: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub subject: String,
    /// `Name <address>`.
    pub author: String,
    /// When it was written, in seconds since 1970.
    pub time: i64,
    pub parents: Vec<CommitId>,
    /// The first of the files that differ from its first parent.
    pub files: Vec<String>,
    pub file_count: u32,
    pub bumps: Vec<Bump>,
    pub pins: Vec<pins::Moved>,
    /// The diff of as many of `files` as fit, and the lines that it adds to and removes from each.
    pub diff: String,
    pub line_counts: Vec<(usize, usize)>,
}

/// A submodule that moves from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bump {
    pub path: String,
    pub from: String,
    pub to: String,
}

pub struct Commits {
    repository: Repository,
    mirror: Mirror,
    subjects: RefCell<HashMap<CommitId, String>>,
    descriptions: RefCell<HashMap<CommitId, Description>>,
}

impl Commits {
    pub fn open(mirror: &Mirror) -> Result<Self, git2::Error> {
        Ok(Self {
            repository: objects::of_mirror(mirror)?,
            mirror: mirror.clone(),
            subjects: RefCell::default(),
            descriptions: RefCell::default(),
        })
    }

    /// Empty if the commit cannot be read.
    pub fn subject(&self, id: &CommitId) -> String {
        let mut subjects = self.subjects.borrow_mut();
        let subject = subjects.entry(id.clone());
        subject
            .or_insert_with(|| self.read_subject(id).unwrap_or_default())
            .clone()
    }

    /// Whether it changes only comments, white space and documentation.
    pub fn is_cosmetic(&self, id: &CommitId) -> bool {
        Blame::of_mirror(&self.mirror).is_ok_and(|blame| blame.is_cosmetic(id.as_str()))
    }

    /// As much as can be read: a partial clone may lack the trees.
    pub fn describe(&self, id: &CommitId) -> Description {
        let mut descriptions = self.descriptions.borrow_mut();
        let description = descriptions.entry(id.clone());
        description.or_insert_with(|| self.read_description(id)).clone()
    }

    fn read_description(&self, id: &CommitId) -> Description {
        let mut description = Description {
            subject: self.subject(id),
            ..Description::default()
        };
        if let Err(error) = self.fill(id, &mut description) {
            tracing::debug!("{id} is described in part: {error}");
        }
        description
    }

    fn find(&self, id: &CommitId) -> Result<git2::Commit<'_>, git2::Error> {
        self.repository.find_commit(objects::id(id.as_str())?)
    }

    fn read_subject(&self, id: &CommitId) -> Option<String> {
        let commit = self.find(id).ok()?;
        Some(text(commit.summary_bytes()?).chars().take(SUBJECT_CHARS).collect())
    }

    fn small_text(&self, id: git2::Oid) -> Option<String> {
        let (size, _) = self.repository.odb().ok()?.read_header(id).ok()?;
        let blob = (size <= pins::LARGEST_FILE).then(|| self.repository.find_blob(id).ok())??;
        (!blob.is_binary()).then(|| text(blob.content()))
    }

    fn fill(&self, id: &CommitId, description: &mut Description) -> Result<(), git2::Error> {
        let commit = self.find(id)?;
        let author = commit.author();
        description.author = format!("{} <{}>", text(author.name_bytes()), text(author.email_bytes()));
        description.time = author.when().seconds();
        description.parents = commit.parent_ids().map(|parent| parent.to_string().into()).collect();

        let before = match description.parents.first() {
            Some(parent) => Some(self.find(parent)?.tree()?),
            None => None,
        };
        let after = commit.tree()?;
        let mut options = DiffOptions::new();
        options.max_size(MOST_DIFF_BYTES as i64);
        let diff = self
            .repository
            .diff_tree_to_tree(before.as_ref(), Some(&after), Some(&mut options))?;
        description.file_count = diff.deltas().len() as u32;
        for delta in diff.deltas().take(MOST_FILES) {
            let old = delta.old_file();
            let new = delta.new_file();
            let path = text(new.path_bytes().or(old.path_bytes()).unwrap_or_default());
            let was_submodule = before.as_ref().is_some_and(|tree| is_submodule(tree, &path));
            if was_submodule && is_submodule(&after, &path) {
                description.bumps.push(Bump {
                    path: path.clone(),
                    from: old.id().to_string(),
                    to: new.id().to_string(),
                });
            }
            if let Some((before, after)) = self.small_text(old.id()).zip(self.small_text(new.id())) {
                description.pins.extend(pins::moved(&path, &before, &after));
            }
            description.files.push(path);
        }
        fill_diff(&diff, description)
    }
}

fn fill_diff(diff: &Diff, description: &mut Description) -> Result<(), git2::Error> {
    for index in 0..description.files.len() {
        let Some(mut patch) = Patch::from_diff(diff, index)? else {
            break;
        };
        let of_file = text(&patch.to_buf()?);
        if description.diff.len() + of_file.len() > MOST_DIFF_BYTES {
            break;
        }
        let (_, added, removed) = patch.line_stats()?;
        description.diff += &of_file;
        description.line_counts.push((added, removed));
    }
    Ok(())
}

/// Asks the tree, because `DiffFile::mode` panics on a mode that it does not know.
fn is_submodule(tree: &Tree, path: &str) -> bool {
    let entry = tree.get_path(path.as_ref());
    entry.is_ok_and(|entry| entry.filemode() == i32::from(FileMode::Commit))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
