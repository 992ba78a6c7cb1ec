//! Resolves each revision only once in a bisect's life, so that `HEAD` means the same after `resume`.

use std::collections::BTreeMap;

use anyhow::Result;
use polysect_proto::Revisions;
use polysect_repo::user::{Repo, UserRepoError};

pub struct Resolver<'a> {
    pub repo: &'a Repo,
    /// The hashes that each text stood for when it was first read.
    pub pins: &'a mut BTreeMap<String, Vec<String>>,
}

impl Resolver<'_> {
    pub fn commit(&mut self, flag: &str, text: &str) -> Result<String> {
        let pinned = self.pin(text, |repo| Ok(vec![repo.commit(flag, text)?]))?;
        match &pinned[..] {
            [hash] => Ok(hash.clone()),
            // Another flag has pinned the text as a range.
            _ => Ok(self.repo.commit(flag, text)?),
        }
    }

    pub fn range(&mut self, flag: &str, text: &str) -> Result<Revisions> {
        Ok(Revisions {
            words: self.pin(text, |repo| repo.range(flag, text))?,
            text: text.to_owned(),
        })
    }

    /// As for `git bisect skip`, a single commit stands for itself, without its ancestors.
    pub fn skip(&mut self, text: &str) -> Result<Revisions> {
        let mut range = self.range("--skip", text)?;
        if let [commit] = &range.words[..] {
            range.words = self.repo.range("--skip", &format!("{commit}^!"))?;
        }
        Ok(range)
    }

    fn pin(
        &mut self,
        text: &str,
        resolve: impl FnOnce(&Repo) -> Result<Vec<String>, UserRepoError>,
    ) -> Result<Vec<String>> {
        if !self.pins.contains_key(text) {
            self.pins.insert(text.to_owned(), resolve(self.repo)?);
        }
        Ok(self.pins[text].clone())
    }
}
