//! The user's own clones of submodules, and which submodules the user has switched off.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use polysect_store::git::{Git, git};
use walkdir::{DirEntry, WalkDir};

use super::repo::Repo;

/// The git folder of a submodule.
pub(super) struct Module {
    /// Its path below `.git/modules`, such as `outer/modules/inner`.
    pub name: String,
    pub git_dir: PathBuf,
}

impl Module {
    /// It has no work tree, since the one that its settings name may be gone.
    pub fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        let command = git(&self.git_dir, args);
        command.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", ".")
    }

    /// Whether it was cloned with `--filter`.
    pub fn is_filtered(&self) -> bool {
        let query = self.git(["config", "--local", "--get-regexp", r"\.(promisor|partialclone)$"]);
        query.succeeds().unwrap_or(false)
    }
}

pub(super) fn modules(repo: &Repo) -> Vec<Module> {
    let is_in_git_folder = |path: &Path| path.with_file_name("HEAD").is_file();
    // Inside a submodule's git folder, only `modules` can hold further submodules.
    let may_hold_submodules =
        |entry: &DirEntry| entry.depth() < 2 || entry.file_name() == "modules" || !is_in_git_folder(entry.path());

    let mut tops = vec![repo.common_dir.join("modules"), repo.git_dir.join("modules")];
    tops.dedup();
    let mut modules = Vec::new();
    for top in tops {
        let walk = WalkDir::new(&top).sort_by_file_name().into_iter();
        for git_dir in walk
            .filter_entry(may_hold_submodules)
            .flatten()
            .map(DirEntry::into_path)
        {
            let objects = git_dir.join("objects");
            if is_in_git_folder(&objects) && objects.is_dir() {
                let name = git_dir.strip_prefix(&top).expect("below the top");
                let name = name.to_string_lossy().into_owned();
                modules.push(Module { name, git_dir });
            }
        }
    }
    modules
}

/// What the user's settings say of each submodule.
pub struct Choices {
    /// By keys such as `outer/modules/inner.active`.
    settings: HashMap<String, String>,
    inactive_paths: Vec<PathBuf>,
}

impl Choices {
    pub fn read(repo: &Repo) -> Self {
        let query = ["config", "-z", "--get-regexp", r"^submodule\."];
        let inner = modules(repo).into_iter();
        let inner = inner.map(|module| (format!("{}/modules/", module.name), module.git(query)));
        let mut settings = HashMap::new();
        for (prefix, query) in inner.chain([(String::new(), repo.git(query))]) {
            for entry in query.text().unwrap_or_default().split_terminator('\0') {
                let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
                settings.insert(key.replacen("submodule.", &prefix, 1), value.to_lowercase());
            }
        }
        Self {
            settings,
            inactive_paths: inactive_paths(repo).unwrap_or_default(),
        }
    }

    pub fn is_switched_off(&self, name: &str, path: &Path) -> bool {
        let is_inactive = match self.get(name, "active") {
            Some(value) => ["false", "no", "off", "0", ""].contains(&value),
            None => self.inactive_paths.iter().any(|inactive| inactive == path),
        };
        is_inactive || self.get(name, "update") == Some("none")
    }

    pub fn is_initialised(&self, name: &str) -> bool {
        self.get(name, "url").is_some()
    }

    fn get(&self, name: &str, key: &str) -> Option<&str> {
        self.settings.get(&format!("{name}.{key}")).map(String::as_str)
    }
}

/// Today's submodules that `submodule.active` leaves out. None if it is not set.
fn inactive_paths(repo: &Repo) -> Option<Vec<PathBuf>> {
    let submodules = |pathspecs: &[String]| {
        let index = repo
            .git(["ls-files", "--stage", "-z", "--"])
            .args(pathspecs)
            .text()
            .ok()?;
        let links = index
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        Some(Vec::from_iter(links.map(|(_, path)| PathBuf::from(path))))
    };
    let active = submodules(&repo.git(["config", "--get-all", "submodule.active"]).lines().ok()?)?;
    Some(
        submodules(&[])?
            .into_iter()
            .filter(|path| !active.contains(path))
            .collect(),
    )
}

/// The ends, and the commits between them that change `.gitmodules`. Empty if no end has submodules.
pub fn declaring_commits(repo: &Repo, newer: &str, older: &[String]) -> Vec<String> {
    let mut commits = [&[newer.to_owned()], older].concat();
    commits.retain(|end| super::paths::matching(repo, end, ".gitmodules").len() == 1);
    if !commits.is_empty() {
        let list = repo.git(["rev-list", "--max-count=100", newer, "--not"]).args(older);
        commits.extend(list.args(["--", ".gitmodules"]).lines().unwrap_or_default());
    }
    commits
}
