//! Known build fixes: `--patch` and `--pick`.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::overlay::Kind;
use polysect_proto::{Fix, Overlay, short};
use polysect_repo::user::patches;
use polysect_store::blobs::Blobs;
use polysect_store::limits;
use polysect_store::mirror::Mirror;
use polysect_text::bytes;

use super::revisions::Resolver;
use crate::options::Options;
use crate::user_file;

pub struct Reader<'a> {
    pub resolver: Resolver<'a>,
    pub mirror: &'a Mirror,
    pub blobs: &'a Blobs,
    /// The ends of the range.
    pub tips: Vec<String>,
}

impl Reader<'_> {
    /// In the order that they were typed. From a file, patches come before picks.
    ///
    /// `order` tells for each fix whether it is a pick. It is stored, so that `resume` keeps the order.
    pub fn all(&mut self, options: &Options, order: &mut Vec<bool>) -> Result<Vec<Fix>> {
        let typed = typed_order();
        if typed.contains(&true) && typed.contains(&false) {
            *order = typed;
        }
        let the_rest = repeat_n(false, options.patch.len()).chain(repeat_n(true, options.pick.len()));

        let mut patches = options.patch.iter();
        let mut picks = options.pick.iter();
        let mut fixes = Vec::new();
        for is_pick in order.iter().copied().chain(the_rest) {
            let fix = if is_pick {
                picks.next().map(|text| self.pick(text))
            } else {
                patches.next().map(|text| self.patch(text))
            };
            fixes.extend(fix.transpose()?);
        }
        Ok(fixes)
    }

    fn patch(&mut self, text: &str) -> Result<Fix> {
        let Some((range, file)) = text.split_once('=') else {
            return Err(usage(format!("--patch: `{text}` is not of the form RANGE=FILE")));
        };
        let path = Path::new(file);
        if path.metadata().is_ok_and(|meta| meta.len() > limits::PATCH) {
            let limit = bytes(limits::PATCH);
            return Err(usage(format!("the patch {file} is larger than the limit of {limit}")));
        }
        let content = patches::restore_line_ends(&user_file::read("the patch", path)?);
        if let Err(error) = patches::check(self.mirror, &content) {
            return Err(usage(format!(
                "{file} is not a patch as `git diff` or `diff -u` writes it: {error}"
            )));
        }
        let commits = self.resolver.range("--patch", range)?;
        if patches::is_empty_range(self.mirror, &commits.words)? {
            return Err(usage(format!(
                "--patch: the range {range} is empty; the older commit goes first"
            )));
        }

        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Fix {
            overlay: Some(self.overlay(Kind::Patch, name, &content)?),
            range: Some(commits),
            ..Fix::default()
        })
    }

    fn pick(&mut self, text: &str) -> Result<Fix> {
        let (broken_by, fix) = match text.split_once(':') {
            Some((broken_by, fix)) => (Some(self.resolver.commit("--pick", broken_by)?), fix),
            None => (None, text),
        };
        let fix = self.resolver.commit("--pick", fix)?;
        if let Some(broken_by) = &broken_by
            && patches::is_ancestor(self.mirror, &fix, broken_by)?
        {
            return Err(usage(format!(
                "--pick: in `{text}` the fix is no newer than the break; the order is BREAK:FIX"
            )));
        }
        let content = patches::of_commit(self.mirror, &fix);
        if content.is_empty() {
            return Err(usage(format!(
                "--pick: {} changes nothing against its parent",
                short(&fix)
            )));
        }

        // With no break, a commit that has a backport builds, and so does not need the pick.
        let backports = match &broken_by {
            Some(broken_by) => {
                let since_the_break = [&self.tips[..], &[format!("^{broken_by}")]].concat();
                patches::backports(self.mirror, &fix, &since_the_break)?
            }
            None => Vec::new(),
        };
        let name = format!("the pick of {}", short(&fix));
        Ok(Fix {
            overlay: Some(self.overlay(Kind::Pick, name, &content)?),
            range: None,
            broken_by: broken_by.unwrap_or_default(),
            fixed_by: [vec![fix], backports].concat(),
        })
    }

    fn overlay(&self, kind: Kind, name: String, content: &[u8]) -> Result<Overlay> {
        Ok(Overlay {
            kind: kind.into(),
            content: self.blobs.put(content)?,
            name,
        })
    }
}

/// The commit of each pick, by the digest of its patch.
pub fn picked_commits(fixes: &[Fix]) -> BTreeMap<String, String> {
    let picked = |fix: &Fix| Some((fix.overlay.as_ref()?.content.clone(), fix.fixed_by.first()?.clone()));
    fixes.iter().filter_map(picked).collect()
}

/// For each `--patch` or `--pick` on the command line, whether it is a pick. `Options` has them in two lists.
fn typed_order() -> Vec<bool> {
    let is_pick = |word: String| match word.split('=').next() {
        Some("--patch") => Some(false),
        Some("--pick") => Some(true),
        _ => None,
    };
    std::env::args()
        .take_while(|word| word != "--")
        .filter_map(is_pick)
        .collect()
}
