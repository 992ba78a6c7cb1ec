//! The repository's branches and tags.

use super::error::Result;
use super::repo::Repo;

const BRANCHES_AND_TAGS: [&str; 3] = ["refs/heads", "refs/remotes", "refs/tags"];

pub struct Listing {
    /// A line for each branch and tag: its hash and its full name.
    pub text: String,
    pub has_replace_refs: bool,
}

pub fn list(repo: &Repo) -> Result<Listing> {
    let lines = repo
        .git(["for-each-ref", "--format=%(objectname) %(refname)"])
        .args(BRANCHES_AND_TAGS)
        .args(["refs/replace"])
        .lines()?;
    let (replacing, others): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.contains(" refs/replace/"));
    Ok(Listing {
        text: others.into_iter().map(|line| line + "\n").collect(),
        has_replace_refs: !replacing.is_empty(),
    })
}

/// A branch or a tag that leads to a commit.
pub(super) struct CommitRef {
    /// Such as `refs/tags/v1`.
    pub name: String,
    /// The commit, or an annotated tag's own object.
    pub object: String,
    pub commit: String,
}

impl CommitRef {
    /// The name as people type it, such as `v1` or `origin/main`.
    pub fn short_name(&self) -> Option<&str> {
        self.name.splitn(3, '/').nth(2)
    }

    fn parse(line: &str) -> Option<Self> {
        let (object, commit, name) = match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [object, "", "commit", name] => (object, object, name),
            [object, commit, "tagcommit", name] => (object, commit, name),
            _ => return None,
        };
        Some(Self {
            name: name.to_owned(),
            object: object.to_owned(),
            commit: commit.to_owned(),
        })
    }
}

pub(super) fn to_commits(repo: &Repo) -> Result<Vec<CommitRef>> {
    let format = "--format=%(objectname) %(*objectname) %(objecttype)%(*objecttype) %(refname)";
    let lines = repo.git(["for-each-ref", format]).args(BRANCHES_AND_TAGS).lines()?;
    Ok(lines.iter().filter_map(|line| CommitRef::parse(line)).collect())
}
