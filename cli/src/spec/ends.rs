//! The ends of the range, from the flags or from a replayed log.

use anyhow::Result;
use polysect_client::error::usage;

use super::replay::Replay;
use super::revisions::Resolver;
use crate::options::Options;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Search,
    /// Test both ends, and nothing else.
    CheckEnds,
    /// Test one revision, which needs no good end.
    Check(&'a str),
}

pub struct Ends {
    pub bad: String,
    /// Empty for `--good auto`.
    pub good: Vec<String>,
}

/// Whether the search is for the commit that fixed the test.
pub fn finds_fix(options: &Options, replay: &Replay) -> Result<bool> {
    match options.find.as_deref() {
        Some("bug") => Ok(false),
        Some("fix") => Ok(true),
        None => Ok(replay.find_fix),
        Some(other) => Err(usage(format!("--find takes `bug` or `fix`, not `{other}`"))),
    }
}

impl Ends {
    pub fn read(options: &Options, replay: &Replay, purpose: Purpose, resolver: &mut Resolver) -> Result<Self> {
        let find_fix = finds_fix(options, replay)?;
        let (usual_bad, usual_good) = match resolver.repo.versions().first() {
            Some((oldest, _)) if find_fix => (Some(oldest.clone()), Vec::new()),
            Some((oldest, _)) => (None, vec![oldest.clone()]),
            None => replay.ends(find_fix),
        };
        let bad = options.bad.clone().or(usual_bad);
        let mut good = if options.good.is_empty() {
            usual_good
        } else {
            options.good.clone()
        };

        let may_lack_good = matches!(purpose, Purpose::Check(_)) || options.replay.is_some();
        if good.is_empty() && find_fix && bad.is_some() {
            good.push("HEAD".to_owned());
        } else if good.is_empty() && !may_lack_good {
            return Err(usage(
                "give a commit where the test passes with --good REV, or try `--good auto`",
            ));
        } else if good == ["auto"] && !find_fix {
            good.clear();
        } else if good.iter().any(|end| end == "auto") {
            return Err(usage("`--good auto` goes with neither another --good nor `--find fix`"));
        }

        let bad = resolver.commit("--bad", bad.as_deref().unwrap_or("HEAD"))?;
        for end in &mut good {
            *end = resolver.commit("--good", end)?;
        }
        good.dedup();
        Ok(Self { bad, good })
    }

    /// The bad end first.
    pub fn all(&self) -> Vec<String> {
        [&self.bad].into_iter().chain(&self.good).cloned().collect()
    }
}
