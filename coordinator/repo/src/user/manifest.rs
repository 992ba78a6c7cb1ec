//! Lists the objects that a fleet needs for a bisect: every tree in the range, with its submodules and LFS files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use polysect_store::git::{GitError, is_hash};
use polysect_store::mirror::Mirror;

use super::error::{Result, UserRepoError};
use super::lfs::{self, LfsFiles, Owner};
use super::refs::{self, Ref};
use super::repo::Repo;

/// Each word of a script that looks like a hash costs a run of git.
const MOST_HASHES_IN_SCRIPTS: usize = 50;
const SUBMODULE_MODE: &str = "160000";

/// The commits of a bisect.
pub struct Needs<'a> {
    pub newer: &'a str,
    pub older: &'a [String],
    /// Other commits whose files are needed.
    pub with_files: Vec<String>,
    /// Commits of which only the history is needed.
    pub without_files: Vec<&'a str>,
    /// The commands and scripts. They may merge or pick from a branch or a commit that they name.
    pub scripts: &'a str,
    /// Whether the commits between those that the range names of a submodule are needed too.
    pub descends: bool,
    /// For each pin, the commits that its file names.
    pub pinned: Vec<Vec<String>>,
}

/// A commit of a submodule. With no name, it is one of the top repository.
#[derive(Default)]
pub struct Checkout {
    pub name: String,
    pub url: String,
    pub commit: String,
}

pub struct Listing {
    /// The text that `polysect_store::mirror::Manifest` reads.
    pub manifest: String,
    /// A line for each ref in the listed history. The others stay private.
    pub refs: String,
    /// The oldest commit, which all clones of a project share.
    pub root: Option<String>,
    /// The SHA-256 of each LFS file that could not be had.
    pub missing_lfs_files: Vec<String>,
}

/// `submodules_of` returns each submodule that a commit needs, at any depth, once the mirror has them.
pub fn list(
    repo: &Repo,
    mirror: &Mirror,
    needs: Needs,
    submodules_of: impl Fn(Checkout) -> std::result::Result<Vec<Checkout>, GitError>,
) -> Result<Listing> {
    let mut refs = refs::all(repo)?;
    let mut extra = named_in_scripts(repo, &refs, needs.scripts);
    extra.extend(needs.with_files);

    let mut range = vec![needs.newer.to_owned()];
    range.extend(extra.iter().cloned());
    range.extend(needs.older.iter().map(|end| format!("^{end}")));
    // For a range, git lists only the objects that are new in it. These commits supply the rest.
    let bases = [boundary(mirror, &range)?, needs.older.to_vec(), extra].concat();
    let mut objects = objects_of(mirror, &[], &range)?;
    objects.extend(objects_of(mirror, &["--no-walk"], &bases)?);

    let tips = bases.iter().map(String::as_str).chain([needs.newer]);
    let history = history_of(mirror, tips.chain(needs.without_files))?;
    let mut lfs_files = LfsFiles::default();
    let top = Owner {
        commit: needs.newer,
        url: None,
    };
    add_lfs_files(repo, mirror, &top, &objects, &mut lfs_files)?;

    // By name and URL. A name sorts before those inside it, so each is complete when it is taken out.
    let mut submodules = BTreeMap::<(String, String), BTreeSet<String>>::new();
    let add_submodules =
        |submodules: &mut BTreeMap<_, BTreeSet<_>>, name: &str, url: &str, range: &[_], bases: &[_]| {
            for commit in changing_submodules(mirror, range, bases)? {
                let (name, url) = (name.to_owned(), url.to_owned());
                for inner in submodules_of(Checkout { name, url, commit })? {
                    submodules
                        .entry((inner.name, inner.url))
                        .or_default()
                        .insert(inner.commit);
                }
            }
            Result::Ok(())
        };
    let has_submodules = |objects: &[String]| objects.iter().any(|line| line.ends_with(" .gitmodules"));
    if has_submodules(&objects) {
        add_submodules(&mut submodules, "", "", &range, &bases)?;
    }
    let mut inner_history = Vec::new();
    for commits in &needs.pinned {
        objects.extend(Span::of(mirror, commits, true)?.objects);
        inner_history.extend(history_of(mirror, commits)?);
    }
    while let Some(((name, url), commits)) = submodules.pop_first() {
        let commits = Vec::from_iter(commits);
        let span = Span::of(mirror, &commits, needs.descends)?;
        if !span.range.is_empty() && has_submodules(&span.objects) {
            add_submodules(&mut submodules, &name, &url, &span.range, &span.bases)?;
        }
        let inner = span.objects;
        // This fails for a shallow submodule, which has no history to give.
        let history = history_of(mirror, &commits).unwrap_or(commits);
        let owner = Owner {
            commit: &history[0],
            url: Some(&url),
        };
        add_lfs_files(repo, mirror, &owner, &inner, &mut lfs_files)?;
        objects.extend(inner);
        inner_history.extend(history);
    }

    refs.extend(refs::fetched(mirror)?);
    let commits = || history.iter().chain(&inner_history);
    let in_history: HashSet<&String> = commits().collect();
    refs.retain(|each| in_history.contains(&each.peeled));
    let tags = refs.iter().map(|each| &each.object);
    let hashes = commits().chain(tags).chain(&objects).map(|line| hash(line));
    Ok(Listing {
        manifest: manifest(&lfs_files, hashes),
        refs: refs.iter().map(Ref::line).collect(),
        root: history.last().cloned(),
        missing_lfs_files: lfs_files.missing,
    })
}

/// What is needed of a dependency.
struct Span {
    /// Empty if no commits between the named ones are needed, or if those cannot be listed.
    range: Vec<String>,
    bases: Vec<String>,
    objects: Vec<String>,
}

impl Span {
    fn of(mirror: &Mirror, named: &[String], with_commits_between: bool) -> Result<Self> {
        let between = || {
            let fork = mirror.git(["merge-base", "--octopus"]).args(named).text().ok()?;
            let range = [named, &[format!("^{fork}")]].concat();
            Some((
                boundary(mirror, &range).ok()?,
                objects_of(mirror, &[], &range).ok()?,
                range,
            ))
        };
        let is_wanted = with_commits_between && named.len() > 1;
        let (mut bases, mut objects, range) = is_wanted.then(between).flatten().unwrap_or_default();
        bases.extend_from_slice(named);
        objects.extend(objects_of(mirror, &["--no-walk"], &bases)?);
        Ok(Self { range, bases, objects })
    }
}

/// The hash at the start of a line that may go on with a path.
fn hash(line: &str) -> &str {
    line.split(' ').next().unwrap_or(line)
}

fn named_in_scripts(repo: &Repo, refs: &[Ref], scripts: &str) -> Vec<String> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"-_./".contains(c);
    let mut words: HashSet<&str> = scripts.split(is_separator).collect();
    words.extend(scripts.contains("git notes").then_some("refs/notes/commits"));
    let by_name = refs
        .iter()
        .filter(|each| words.contains(each.short_name()) || words.contains(&*each.name))
        .filter_map(|each| repo.resolve(&each.peeled));
    let by_hash = words
        .iter()
        .filter(|word| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .take(MOST_HASHES_IN_SCRIPTS)
        .filter_map(|word| repo.resolve(word));
    by_name.chain(by_hash).collect()
}

/// The commits just outside the range.
fn boundary(mirror: &Mirror, range: &[String]) -> Result<Vec<String>> {
    let lines = mirror
        .git(["rev-list", "--boundary", "--stdin"])
        .lines_in(range)
        .lines()?;
    let outside = lines.iter().filter_map(|line| line.strip_prefix('-'));
    Ok(outside.map(str::to_owned).collect())
}

/// The commits and their ancestors, newest first.
fn history_of<S: AsRef<str>>(mirror: &Mirror, tips: impl IntoIterator<Item = S>) -> Result<Vec<String>> {
    Ok(mirror.git(["rev-list", "--stdin"]).lines_in(tips).lines()?)
}

/// Objects with their paths, as `git rev-list --objects` lists them. What a partial clone lacks is fetched first.
fn objects_of(mirror: &Mirror, flags: &[&str], revisions: &[String]) -> Result<Vec<String>> {
    let remote = promisor_remote(mirror);
    let mut missing_before = Vec::new();
    // A fetched tree can name more objects that are missing.
    loop {
        let lines = mirror
            .git(["rev-list", "--objects", "--missing=print"])
            .args(flags)
            .args(["--stdin"])
            .lines_in(revisions)
            .lines()?;
        let (missing, present): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.starts_with('?'));
        let may_help = !missing.is_empty() && missing != missing_before;
        let Some(remote) = remote.as_ref().filter(|_| may_help) else {
            return Ok(present);
        };
        mirror
            .git(["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags"])
            .args(["--no-write-fetch-head", "--filter=blob:none", "--stdin", remote])
            .lines_in(missing.iter().map(|line| &line[1..]))
            .bytes()
            .map_err(UserRepoError::PartialClone)?;
        missing_before = missing;
    }
}

/// The remote that a partial clone fetches its missing objects from.
fn promisor_remote(mirror: &Mirror) -> Option<String> {
    let query = mirror.git(["config", "--get-regexp", r"^remote\..*\.promisor$", "true"]);
    let lines = query.lines().ok()?;
    let name = lines.first()?.strip_prefix("remote.")?.strip_suffix(".promisor true")?;
    Some(name.to_owned())
}

/// The bases, and the commits of the range that move a submodule or change `.gitmodules`.
fn changing_submodules(mirror: &Mirror, range: &[String], bases: &[String]) -> Result<BTreeSet<String>> {
    let commits = mirror.git(["rev-list", "--stdin"]).lines_in(range).bytes()?;
    let changes = mirror
        .git(["diff-tree", "--stdin", "-r", "-m", "--root", "--no-renames"])
        .input(commits)
        .lines()?;

    let mut changing: BTreeSet<String> = bases.iter().cloned().collect();
    let mut commit = String::new();
    // Each commit's hash is followed by lines of the form `:old-mode new-mode ...<tab>path`.
    for line in changes {
        let Some(new_mode) = line.split(' ').nth(1) else {
            commit = line;
            continue;
        };
        if new_mode == SUBMODULE_MODE || line.ends_with("\t.gitmodules") {
            changing.insert(commit.clone());
        }
    }
    Ok(changing)
}

fn add_lfs_files(repo: &Repo, mirror: &Mirror, owner: &Owner, objects: &[String], files: &mut LfsFiles) -> Result<()> {
    let attributes = objects.iter().filter(|line| line.ends_with(".gitattributes"));
    if !lfs::is_used(mirror, attributes.map(|line| hash(line)))? {
        return Ok(());
    }
    lfs::import(repo, mirror, owner, objects.iter().map(|line| hash(line)), files)
}

/// A line for each object, with the LFS files first.
fn manifest<'a>(lfs_files: &'a LfsFiles, hashes: impl Iterator<Item = &'a str>) -> String {
    let lfs_lines = lfs_files.manifest_lines.iter().map(String::as_str);
    let mut seen = HashSet::new();
    lfs_lines
        .chain(hashes.filter(|hash| is_hash(hash)))
        .filter(|line| seen.insert(hash(line)))
        .flat_map(|line| [line, "\n"])
        .collect()
}
