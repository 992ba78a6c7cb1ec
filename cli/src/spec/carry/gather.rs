//! Decides which files are carried. A file's *place* is its path from the checkout's root.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::invocation::Invocation;
use polysect_repo::user::{Repo, paths};
use polysect_store::files;

use super::script::{Script, small_text, tidy};
use crate::settings;
use crate::values::anchored;

/// Scripts are followed through this many files.
const MOST_FILES: usize = 200;
/// With any of these in it, only a shell can tell which program a word names.
const SHELL_SYNTAX: [char; 12] = ['$', '=', '(', '~', '*', ';', '`', '{', '<', '>', '|', '&'];

/// The places that some commands lead to.
#[derive(Default)]
pub struct Reached {
    pub carried: BTreeSet<PathBuf>,
    pub tracked: BTreeSet<PathBuf>,
}

pub struct Gatherer<'a> {
    repo: &'a Repo,
    invocation: &'a Invocation,
    /// What places count from: the work tree, or the current folder if there is none.
    base: &'a Path,
    bad: &'a str,
    /// What the steps make themselves. The user's copy must never replace it.
    outputs: Vec<PathBuf>,
    /// Each place, with the file or folder to put there.
    pub carried: BTreeMap<PathBuf, PathBuf>,
    /// The text of every command and script that was followed.
    pub scripts: String,
}

impl<'a> Gatherer<'a> {
    pub fn new(repo: &'a Repo, invocation: &'a Invocation, bad: &'a str, outputs: Vec<PathBuf>) -> Self {
        Self {
            repo,
            invocation,
            base: repo.root.as_ref().unwrap_or(&invocation.folder),
            bad,
            outputs,
            carried: BTreeMap::new(),
            scripts: String::new(),
        }
    }

    /// Carries what one `--carry` names.
    pub fn add_named(&mut self, text: &str) -> Result<()> {
        let source = self.find_named(text)?;
        let place = match source.strip_prefix(self.base) {
            Ok(inside) if inside.as_os_str().is_empty() => {
                return Err(usage(
                    "--carry: the whole checkout cannot be carried; name files or folders in it",
                ));
            }
            Ok(inside) => inside.to_owned(),
            Err(_) if self.base.starts_with(&source) => {
                return Err(usage(format!("--carry: {text} holds the whole checkout")));
            }
            // A path such as `../data` keeps its place beside the checkout.
            Err(_) if Path::new(text).is_relative() && !text.starts_with('~') => {
                let typed_in = self.invocation.folder.strip_prefix(self.base);
                tidy(&typed_in.unwrap_or(Path::new("")).join(text))
            }
            Err(_) => source.file_name().unwrap_or_default().into(),
        };
        self.carry(place, source);
        Ok(())
    }

    fn find_named(&self, text: &str) -> Result<PathBuf> {
        let here = settings::here()?;
        let config_folder = self.invocation.config.as_deref().and_then(Path::parent);
        let folders = [&self.invocation.folder, self.base, &here]
            .into_iter()
            .chain(config_folder);
        let mut paths = folders.map(|folder| tidy(&anchored(folder, text)));
        let found = paths.find(|path| path.symlink_metadata().is_ok());
        found.ok_or_else(|| usage(format!("--carry: there is no {text}")))
    }

    fn carry(&mut self, place: PathBuf, source: PathBuf) {
        self.carried.insert(place, source.canonicalize().unwrap_or(source));
    }

    /// Carries what these commands name, and what those files name in turn.
    pub fn follow(&mut self, commands: &[&String]) -> Reached {
        let as_script = |command: &&String| Script {
            folder: PathBuf::new(),
            text: command.to_string(),
        };
        let mut unread: Vec<Script> = commands.iter().map(as_script).collect();
        let mut seen = BTreeSet::new();
        let mut reached = Reached::default();
        while let Some(script) = unread.pop() {
            self.scripts += &format!("{}\n", script.text);
            self.outputs.extend(script.outputs());
            for place in script.paths() {
                let has_room = reached.carried.len() + reached.tracked.len() < MOST_FILES;
                if has_room
                    && seen.insert(place.clone())
                    && let Some(text) = self.visit(&place, &script, &mut reached)
                {
                    let folder = place.parent().unwrap_or(Path::new("")).to_owned();
                    unread.push(Script { folder, text });
                }
            }
        }
        reached
    }

    /// Carries the file if it needs that. Returns the text of a carried file, which may name more files.
    fn visit(&mut self, place: &Path, named_by: &Script, reached: &mut Reached) -> Option<String> {
        for (carried_place, source) in &self.carried {
            if let Ok(inside) = place.strip_prefix(carried_place) {
                reached.carried.insert(carried_place.clone());
                return small_text(&tidy(&source.join(inside)));
            }
        }

        let source = self.base.join(place);
        // With no work tree, tracked files are not on the disk. Asking git is slow, so only the root is tried.
        let may_be_only_in_git = self.repo.root.is_none() && named_by.folder.as_os_str().is_empty();
        if !source.is_file() && !may_be_only_in_git {
            return None;
        }
        if self.is_tracked(place) {
            reached.tracked.insert(place.to_owned());
            return None;
        }
        let text = small_text(&source)?;
        let is_ignored = files::is_plain(place) && paths::is_ignored(self.repo, place);
        if is_ignored || self.is_output(place) {
            return None;
        }
        self.carry(place.to_owned(), source);
        reached.carried.insert(place.to_owned());
        Some(text)
    }

    fn is_tracked(&self, place: &Path) -> bool {
        paths::is_tracked(self.repo, self.bad, place)
    }

    fn is_output(&self, place: &Path) -> bool {
        let holds_it = |output: &PathBuf| !output.as_os_str().is_empty() && place.starts_with(output);
        self.outputs.iter().any(holds_it)
    }

    /// Refuses a test whose program would be missing from every checkout. It is for bisects that build nothing.
    pub fn check_program(&self, test: &str) -> Result<()> {
        let words = shell_words::split(test).unwrap_or_default();
        let Some(program) = words.first() else { return Ok(()) };
        let place = tidy(Path::new(program));
        let is_relative_path = program.contains('/') && place.is_relative() && !program.contains(SHELL_SYNTAX);
        if !is_relative_path || self.may_be_in_checkouts(&place) {
            Ok(())
        } else if self.base.join(&place).exists() {
            Err(usage(format!(
                "{program} is in no commit, and is not carried unasked, being ignored, binary or large. \
                 Add `--carry {program}`, or make it with --build"
            )))
        } else {
            Err(usage(format!(
                "the test {program} does not exist; commands run at the root of the checkout, \
                 so give its path from there"
            )))
        }
    }

    fn may_be_in_checkouts(&self, place: &Path) -> bool {
        // git lists nothing behind a submodule, or behind a path that is no folder here.
        let hides_its_files = |ancestor: &Path| {
            let path = self.base.join(ancestor);
            !path.is_dir() || path.join(".git").exists()
        };
        let may_hold_it = |part: &Path| self.is_tracked(part) && (part == place || hides_its_files(part));
        self.carried.keys().any(|carried| place.starts_with(carried)) || place.ancestors().any(may_hold_it)
    }
}
