//! A spec's commits, loaded once into the search's graph.

use std::collections::HashMap;
use std::path::Path;

use git2::Oid;
use polysect_proto::{Fix, Spec, short};
use polysect_search::{Graph, Judge, Node, Role, Search, Settings, Side, Spans};
use polysect_store::git::GitError;
use polysect_store::mirror::Mirror;

use crate::commits::Commits;

pub struct Range {
    pub search: Search,
    pub mirror: Mirror,
    pub commits: Commits,
    /// The commits that get each of the spec's fixes.
    pub fixes: Vec<Spans>,
    pub skipped: Spans,
    /// The commits that `--path` names.
    pub touching: Spans,
    hashes: Vec<Oid>,
    nodes: HashMap<Oid, Node>,
}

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

impl From<RangeError> for tonic::Status {
    fn from(error: RangeError) -> Self {
        match error {
            RangeError::Invalid(message) => Self::invalid_argument(message),
            error => Self::internal(error.to_string()),
        }
    }
}

/// Numbers hashes in the order that they are first seen.
#[derive(Default)]
struct Numbering {
    hashes: Vec<Oid>,
    numbers: HashMap<Oid, u32>,
}

impl Numbering {
    fn number(&mut self, hash: &str) -> Result<u32, git2::Error> {
        let oid = Oid::from_str(hash)?;
        Ok(*self.numbers.entry(oid).or_insert_with(|| {
            self.hashes.push(oid);
            self.hashes.len() as u32 - 1
        }))
    }
}

/// The range, as `git rev-list` takes it.
pub fn span(spec: &Spec) -> Vec<String> {
    let ((tip, older), first_parent) = (spec.ends(), spec.first_parent.then(|| "--first-parent".to_owned()));
    first_parent
        .into_iter()
        .chain([tip.to_owned()])
        .chain(older.iter().map(|end| format!("^{end}")))
        .collect()
}

impl Range {
    pub fn load(mirrors: &Path, spec: &Spec) -> Result<Self, RangeError> {
        let mirror = Mirror::open(mirrors, &spec.source().key)?;
        let (tip, older) = spec.ends();
        let span = span(spec);
        // git lists a range faster than libgit2 does; docs/performance.md has the figures.
        let listing = match mirror.git(["rev-list", "--parents"]).args(&span).text() {
            Err(GitError::Refused(why)) if why.starts_with("bad object") => {
                return Err(RangeError::Invalid(format!(
                    "a commit of this bisect is gone from its repository ({why}); fetch it again, or resume with other ends"
                )));
            }
            listing => listing?,
        };
        if listing.is_empty() {
            return Err(RangeError::Invalid(why_empty(spec)));
        }

        let mut numbering = Numbering::default();
        for line in listing.lines() {
            numbering.number(line.split(' ').next().unwrap_or(line))?;
        }
        let commits = numbering.hashes.len();
        let (mut first_edge, mut edges) = (vec![0], Vec::with_capacity(commits));
        for line in listing.lines() {
            for parent in line
                .split(' ')
                .skip(1)
                .take(if spec.first_parent { 1 } else { usize::MAX })
            {
                edges.push(numbering.number(parent)?);
            }
            first_edge.push(edges.len());
        }
        drop(listing);
        let is_known = |hash: &String| {
            Oid::from_str(hash)
                .ok()
                .and_then(|oid| numbering.numbers.get(&oid).copied())
        };
        if let Some(cut) = spec
            .source()
            .shallow
            .iter()
            .find(|cut| !older.is_empty() && is_known(cut).is_some_and(|number| (number as usize) < commits))
        {
            let message = format!(
                "this shallow clone lacks the history before {}, which is inside the range",
                short(cut)
            );
            return Err(RangeError::Invalid(message + "; run `git fetch --unshallow`"));
        }

        let bases = match older.iter().all(|end| is_known(end).is_some()) {
            true => Vec::new(),
            false => match mirror.git(["merge-base", "--all", tip]).args(older).lines() {
                Err(GitError::Refused(_)) => Vec::new(),
                bases => bases?,
            },
        };
        let mut roles = HashMap::new();
        for (hashes, role) in [
            (&spec.check[..], Role::Parent),
            (&bases, Role::MergeBase),
            (older, Role::End),
        ] {
            for hash in hashes {
                roles.insert(numbering.number(hash)? as usize, role);
            }
        }
        let roles = (commits..numbering.hashes.len())
            .map(|number| roles.get(&number).copied().unwrap_or(Role::Parent))
            .collect();
        let tip_number = numbering.number(tip)?;
        let (graph, order) = Graph::new(commits, roles, tip_number, |commit| {
            &edges[first_edge[commit as usize]..first_edge[commit as usize + 1]]
        });
        let hashes: Vec<Oid> = order.iter().map(|&number| numbering.hashes[number as usize]).collect();
        let mut nodes = numbering.numbers;
        nodes.extend(hashes.iter().copied().zip(0..));

        let metric = !spec.steps().metric.is_empty();
        let judge = if spec.deterministic {
            Judge::Trusted
        } else if metric {
            Judge::Number
        } else {
            Judge::Test
        };
        let failing = if spec.find_fix { Side::Old } else { Side::New };
        let search = Search::new(
            graph,
            Settings {
                judge,
                failing,
                confidence: spec.confidence,
                ..Settings::default()
            },
            metric,
        );
        let mut range = Self {
            search,
            commits: Commits::open(&mirror)?,
            mirror,
            fixes: Vec::new(),
            skipped: Spans::default(),
            touching: Spans::default(),
            hashes,
            nodes,
        };
        range.fixes = spec
            .fixes
            .iter()
            .map(|fix| range.fixed(spec, fix))
            .collect::<Result<_, _>>()?;
        for skip in &spec.skips {
            range.skipped = range.skipped.union(&range.list(&skip.words)?);
        }
        if !spec.paths.is_empty() {
            range.touching = range.list(&[&span[..], &["--".to_owned()], &spec.paths].concat())?;
        }
        Ok(range)
    }

    /// Those of our commits that `git rev-list` names.
    fn list(&self, words: &[String]) -> Result<Spans, GitError> {
        Ok(self
            .mirror
            .git(["rev-list"])
            .args(words)
            .unattended()
            .text()?
            .lines()
            .filter_map(|hash| self.node(hash))
            .collect())
    }

    fn fixed(&self, spec: &Spec, fix: &Fix) -> Result<Spans, GitError> {
        if let Some(range) = &fix.range {
            return self.list(&range.words);
        }
        let containing = |commit: &String| {
            let tips = [&spec.bad].into_iter().chain(&spec.good).chain(&spec.check).cloned();
            let words: Vec<String> = ["--ancestry-path".to_owned(), format!("^{commit}")]
                .into_iter()
                .chain(tips)
                .collect();
            Ok::<_, GitError>(self.list(&words)?.union(&self.node(commit).into_iter().collect()))
        };
        fix.fixed_by
            .iter()
            .try_fold(containing(&fix.broken_by)?, |left, fixed_by| {
                Ok(left.without(&containing(fixed_by)?))
            })
    }

    pub fn graph(&self) -> &Graph {
        self.search.graph()
    }

    /// The commit's nearest ancestor among `known`, or else the older end.
    pub fn nearest_before(&self, node: Node, known: impl IntoIterator<Item = Node>) -> Option<Node> {
        let contains = self.graph().ancestors(node);
        let end = || {
            self.graph()
                .ends()
                .max_by_key(|(_, role)| *role == Role::MergeBase)
                .map(|(end, _)| end)
        };
        known
            .into_iter()
            .filter(|&known| known != node && contains.contains(known))
            .max()
            .or_else(end)
    }

    pub fn hash(&self, node: Node) -> String {
        self.hashes[node as usize].to_string()
    }

    /// Takes a whole hash.
    pub fn node(&self, hash: &str) -> Option<Node> {
        self.nodes.get(&Oid::from_str(hash).ok()?).copied()
    }

    /// The commits whose hashes start so.
    pub fn starting_with(&self, prefix: &str) -> Vec<Node> {
        match self.node(prefix) {
            Some(node) => vec![node],
            None => (0..)
                .zip(&self.hashes)
                .filter(|(_, oid)| oid.to_string().starts_with(prefix))
                .map(|(node, _)| node)
                .collect(),
        }
    }
}

fn why_empty(spec: &Spec) -> String {
    let bad = short(&spec.bad);
    match (spec.good.contains(&spec.bad), spec.find_fix) {
        (true, _) => format!("--good and --bad name the same commit, {bad}"),
        (_, false) => format!(
            "the bad end {bad} is older than the good end; swap them, or add `--find fix` to look for the commit that mended the test"
        ),
        (_, true) => format!(
            "with `--find fix` the bad end must be the older one, but {bad} is newer; swap the ends, or drop the flag"
        ),
    }
}
