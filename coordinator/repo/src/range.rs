//! Loads a spec's commits into the engine's `Range`.

use std::collections::HashMap;

use git2::Oid;
use polysect_engine::{CommitId, FixScope, Range, Spec};
use polysect_search::{Graph, Node, Role, Spans};
use polysect_store::git::GitError;
use polysect_store::mirror::Mirror;

use crate::objects;

#[derive(Debug, thiserror::Error)]
pub enum RangeError {
    /// The user's mistake.
    #[error("{0}")]
    Invalid(String),
    #[error("the history cannot be read: {0}")]
    Git(#[from] GitError),
    #[error("the history cannot be read: {0}")]
    Objects(#[from] git2::Error),
    #[error("the mirror cannot be opened: {0}")]
    Mirror(#[from] std::io::Error),
}

pub fn load(mirror: &Mirror, spec: &Spec) -> Result<Range, RangeError> {
    let history = History::read(mirror, spec)?;
    history.check_not_shallow(spec)?;
    let (graph, numbering) = history.into_graph(mirror, spec)?;

    let sets = Sets {
        mirror,
        spec,
        nodes: &numbering,
    };
    let fixes = sets.fixes()?;
    let skipped = sets.skipped()?;
    let touching = sets.touching()?;

    let hash_len = numbering.hashes[0].as_bytes().len();
    let mut range = Range::new(spec, graph, numbering.into_bytes(), hash_len);
    range.fixes = fixes;
    range.skipped = skipped;
    range.touching = touching;
    Ok(range)
}

/// The commits of a dependency that `newer` has and `older` lacks. None if there are none, or they cannot be listed.
pub(crate) fn between(mirror: &Mirror, older: &CommitId, newer: &CommitId) -> Option<polysect_engine::History> {
    let spec = Spec {
        good: vec![older.clone()],
        bad: newer.clone(),
        ..Spec::default()
    };
    let (graph, numbering) = History::read(mirror, &spec).ok()?.into_graph(mirror, &spec).ok()?;
    let is_related = graph.descendants(&Vec::from_iter(graph.ends().map(|(end, _)| end)))[graph.tip() as usize];
    is_related.then(|| polysect_engine::History {
        graph,
        hashes: numbering.into_bytes(),
    })
}

/// Numbers hashes in the order that they are first seen.
#[derive(Default)]
struct Numbering {
    hashes: Vec<Oid>,
    numbers: HashMap<Oid, u32>,
}

impl Numbering {
    fn add(&mut self, hash: &str) -> Result<u32, git2::Error> {
        let oid = objects::id(hash)?;
        let number = self.numbers.entry(oid).or_insert_with(|| {
            self.hashes.push(oid);
            self.hashes.len() as u32 - 1
        });
        Ok(*number)
    }

    fn get(&self, hash: &str) -> Option<u32> {
        self.numbers.get(&objects::id(hash).ok()?).copied()
    }

    /// `order` has the old number for each new one.
    fn reorder(&mut self, order: &[u32]) {
        let mut new_numbers = vec![0; self.hashes.len()];
        for (new, &old) in order.iter().enumerate() {
            new_numbers[old as usize] = new as Node;
        }
        for number in self.numbers.values_mut() {
            *number = new_numbers[*number as usize];
        }
        self.hashes = order.iter().map(|&old| self.hashes[old as usize]).collect();
    }

    /// The raw hashes, back to back.
    fn into_bytes(self) -> Vec<u8> {
        // The table is the largest thing here, so it goes before anything more is allocated.
        drop(self.numbers);
        let mut bytes = Vec::with_capacity(self.hashes.iter().map(|hash| hash.as_bytes().len()).sum());
        for hash in &self.hashes {
            bytes.extend_from_slice(hash.as_bytes());
        }
        bytes
    }
}

/// The range as git lists it. Its commits have the numbers below `commits`, and those at its edge follow.
struct History {
    numbering: Numbering,
    commits: usize,
    /// Where each commit's parents start in `parents`.
    offsets: Vec<usize>,
    parents: Vec<u32>,
}

impl History {
    fn read(mirror: &Mirror, spec: &Spec) -> Result<Self, RangeError> {
        let listing = list_with_parents(mirror, spec)?;
        let mut numbering = Numbering::default();
        for line in listing.lines() {
            numbering.add(line.split(' ').next().unwrap_or(line))?;
        }
        let commits = numbering.hashes.len();

        let most_parents = if spec.first_parent { 1 } else { usize::MAX };
        let mut offsets = vec![0];
        let mut parents = Vec::with_capacity(commits);
        for line in listing.lines() {
            for parent in line.split(' ').skip(1).take(most_parents) {
                parents.push(numbering.add(parent)?);
            }
            offsets.push(parents.len());
        }
        Ok(Self {
            numbering,
            commits,
            offsets,
            parents,
        })
    }

    fn contains(&self, commit: &CommitId) -> bool {
        let number = self.numbering.get(commit.as_str());
        number.is_some_and(|number| (number as usize) < self.commits)
    }

    fn check_not_shallow(&self, spec: &Spec) -> Result<(), RangeError> {
        let (_, older) = spec.ends();
        // With no older end, the range is meant to reach as far back as the clone does.
        if older.is_empty() {
            return Ok(());
        }
        match spec.source.shallow.iter().find(|cut| self.contains(cut)) {
            Some(cut) => Err(RangeError::Invalid(format!(
                "this shallow clone lacks the history before {}, which is inside the range; \
                 run `git fetch --unshallow`",
                cut.short()
            ))),
            None => Ok(()),
        }
    }

    /// Empty if every older end is a parent of the range, or if the ends have no common history.
    fn merge_bases(&self, mirror: &Mirror, spec: &Spec) -> Result<Vec<CommitId>, GitError> {
        let (newer, older) = spec.ends();
        if older.iter().all(|end| self.numbering.get(end.as_str()).is_some()) {
            return Ok(Vec::new());
        }
        let git = mirror.git(["merge-base", "--all", newer.as_str()]);
        match git.args(older.iter().map(CommitId::as_str)).lines() {
            Err(GitError::Refused(_)) => Ok(Vec::new()),
            bases => Ok(bases?.into_iter().map(CommitId::from).collect()),
        }
    }

    /// Numbers the commits outside the range that the spec needs, and returns the role of each commit outside.
    fn add_outsiders(&mut self, mirror: &Mirror, spec: &Spec) -> Result<Vec<Role>, RangeError> {
        let (_, older) = spec.ends();
        let bases = self.merge_bases(mirror, spec)?;
        // A later role replaces an earlier one.
        let groups = [
            (&spec.check[..], Role::Parent),
            (&bases, Role::MergeBase),
            (older, Role::End),
        ];
        let mut roles = HashMap::new();
        for (commits, role) in groups {
            for commit in commits {
                roles.insert(self.numbering.add(commit.as_str())? as usize, role);
            }
        }
        let outsiders = self.commits..self.numbering.hashes.len();
        let role = |number| roles.get(&number).copied().unwrap_or(Role::Parent);
        Ok(outsiders.map(role).collect())
    }

    /// The numbering that comes back is the graph's.
    fn into_graph(mut self, mirror: &Mirror, spec: &Spec) -> Result<(Graph, Numbering), RangeError> {
        let roles = self.add_outsiders(mirror, spec)?;
        let (newer, _) = spec.ends();
        let tip = self.numbering.add(newer.as_str())?;
        let (graph, order) = Graph::new(self.commits, roles, tip, |commit| {
            let commit = commit as usize;
            &self.parents[self.offsets[commit]..self.offsets[commit + 1]]
        });
        self.numbering.reorder(&order);
        Ok((graph, self.numbering))
    }
}

/// A line for each commit: its hash, then its parents'. git lists a range faster than libgit2 does.
fn list_with_parents(mirror: &Mirror, spec: &Spec) -> Result<String, RangeError> {
    match mirror.git(["rev-list", "--parents"]).args(spec.rev_list()).text() {
        Err(GitError::Refused(why)) if why.starts_with("bad object") => Err(RangeError::Invalid(format!(
            "a commit of this bisect is gone from its repository ({why}); fetch it again, or resume with other ends"
        ))),
        Ok(listing) if listing.is_empty() => Err(RangeError::Invalid(why_empty(spec))),
        listing => Ok(listing?),
    }
}

fn why_empty(spec: &Spec) -> String {
    let bad = spec.bad.short();
    if spec.good.contains(&spec.bad) {
        format!("--good and --bad name the same commit, {bad}")
    } else if spec.find_fix {
        format!(
            "with `--find fix` the bad end must be the older one, but {bad} is newer; swap the ends, or drop the flag"
        )
    } else {
        format!(
            "the bad end {bad} is older than the good end; \
             swap them, or add `--find fix` to look for the commit that mended the test"
        )
    }
}

/// Works out the sets of commits that a spec names.
struct Sets<'a> {
    mirror: &'a Mirror,
    spec: &'a Spec,
    nodes: &'a Numbering,
}

impl Sets<'_> {
    fn fixes(&self) -> Result<Vec<Spans>, GitError> {
        self.spec.fixes.iter().map(|fix| self.in_scope(&fix.scope)).collect()
    }

    fn skipped(&self) -> Result<Spans, GitError> {
        let mut skipped = Spans::default();
        for skip in &self.spec.skips {
            skipped = skipped.union(&self.listed(&skip.words)?);
        }
        Ok(skipped)
    }

    fn touching(&self) -> Result<Spans, GitError> {
        if self.spec.paths.is_empty() {
            return Ok(Spans::default());
        }
        let mut words = self.spec.rev_list();
        words.push("--".to_owned());
        words.extend_from_slice(&self.spec.paths);
        self.listed(&words)
    }

    fn in_scope(&self, scope: &FixScope) -> Result<Spans, GitError> {
        let all = || (0..self.nodes.hashes.len() as Node).collect();
        match scope {
            FixScope::Range(revisions) => self.listed(&revisions.words),
            FixScope::Broken { broken_by, fixed_by } => self.lacking(self.containing(broken_by)?, fixed_by),
            FixScope::WhereBroken { fixed_by } => self.lacking(all(), fixed_by),
            FixScope::Everywhere => Ok(all()),
        }
    }

    /// Those of the commits that contain none of the fixes.
    fn lacking(&self, mut commits: Spans, fixes: &[CommitId]) -> Result<Spans, GitError> {
        for fix in fixes {
            commits = commits.without(&self.containing(fix)?);
        }
        Ok(commits)
    }

    /// The commit and its descendants.
    fn containing(&self, commit: &CommitId) -> Result<Spans, GitError> {
        let tips = [&self.spec.bad]
            .into_iter()
            .chain(&self.spec.good)
            .chain(&self.spec.check);
        let mut words = vec!["--ancestry-path".to_owned(), format!("^{commit}")];
        words.extend(tips.map(CommitId::to_string));
        let itself = self.nodes.get(commit.as_str()).into_iter().collect();
        Ok(self.listed(&words)?.union(&itself))
    }

    /// Those of our commits that `git rev-list` names.
    fn listed(&self, words: &[String]) -> Result<Spans, GitError> {
        let listing = self.mirror.git(["rev-list"]).args(words).unattended().text()?;
        Ok(listing.lines().filter_map(|hash| self.nodes.get(hash)).collect())
    }
}
