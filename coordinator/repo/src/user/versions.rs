//! A list of versions as a history: one empty commit for each, so that everything else can treat them as commits.

use std::path::Path;

use polysect_store::git::git;
use polysect_store::mirror::Mirror;
use polysect_text::key;

use super::error::Result;
use super::location::origin;
use super::repo::Repo;

impl Repo {
    /// `file` is where the list came from. The same list always gives the same hashes, also when it has grown.
    pub fn of_versions(file: &Path, versions: Vec<String>, state_dir: &Path) -> Result<Self> {
        let location = file.to_string_lossy().into_owned();
        polysect_store::files::private_dir(state_dir)?;
        let store = Mirror::open(&state_dir.join("clones"), &key([origin(&location)]))?;
        let _alone = store.lock()?;

        let commit = |version: &String| {
            let committer = "committer polysect <> 0 +0000";
            format!(
                "commit refs/heads/main\n{committer}\ndata {}\n{version}\n",
                version.len()
            )
        };
        let history: String = versions.iter().map(commit).collect();
        git(store.path(), ["fast-import", "--quiet", "--force"])
            .input(history)
            .bytes()?;
        let hashes = store.git(["rev-list", "--reverse", "HEAD"]).lines()?;
        Ok(Self {
            location,
            versions: versions.into_iter().zip(hashes).collect(),
            ..Self::find(&store.path().to_string_lossy())?
        })
    }

    /// Each version with the hash that stands for it, oldest first. Empty for a real repository.
    pub fn versions(&self) -> &[(String, String)] {
        &self.versions
    }

    pub(super) fn hash_of_version(&self, name: &str) -> Option<String> {
        let (_, hash) = self.versions.iter().find(|(version, _)| version == name)?;
        Some(hash.clone())
    }

    /// One version, or two with `..` between them.
    pub(super) fn range_of_versions(&self, text: &str) -> Option<Vec<String>> {
        if let Some(hash) = self.hash_of_version(text) {
            return Some(vec![hash]);
        }
        let (after, last) = text.split_once("..")?;
        Some(vec![
            self.hash_of_version(last)?,
            format!("^{}", self.hash_of_version(after)?),
        ])
    }
}
