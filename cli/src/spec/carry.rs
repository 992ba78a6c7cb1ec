//! The files that travel with a bisect: those that `--carry` names, and small untracked ones that commands name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use std::sync::LazyLock;

use anyhow::Result;
use polysect_proto::Steps;
use polysect_store::blobs::Blobs;
use polysect_store::{archive, files, limits};
use polysect_text::bytes;
use regex::Regex;

use crate::error::usage;
use crate::repo::Repo;
use crate::settings::Request;
use crate::values::anchored;

/// Scripts are followed through this many files.
const MOST_FILES: usize = 200;
const DEEPEST: usize = 15;

/// Without `.` and inner `..`.
fn tidy(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, parts.last()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

/// Everything in a command or a script that may be a path.
fn words(text: &str) -> BTreeSet<String> {
    let bare = text
        .split(|c: char| c.is_whitespace() || "\"'`;|&<>(){}[]=,:".contains(c))
        .map(str::to_owned);
    let quoted = ['"', '\'']
        .into_iter()
        .flat_map(|quote| text.lines().flat_map(move |line| line.split(quote).skip(1).step_by(2)))
        .map(str::to_owned);
    let escaped = text
        .lines()
        .filter(|line| line.contains("\\ "))
        .flat_map(|line| shell_words::split(line).unwrap_or_default());
    // What follows a variable, as in `$PWD/x` or `"$(dirname "$0")"/x`, is tried as a relative path.
    let after_variable = |word: &String| {
        word.split_once('/')
            .filter(|(start, _)| start.is_empty() || start.contains('$'))
            .map(|(_, rest)| rest.to_owned())
    };
    let mut all: BTreeSet<String> = bare
        .chain(quoted)
        .chain(escaped)
        .filter(|word| (1..512).contains(&word.len()))
        .collect();
    all.extend(all.iter().filter_map(after_variable).collect::<Vec<_>>());
    all.extend(
        all.iter()
            .filter_map(|word| word.strip_prefix('@'))
            .map(str::to_owned)
            .collect::<Vec<_>>(),
    );
    all
}

/// The files that a command or a script plainly writes: those after `>`, `-o` or `tee`.
fn outputs(text: &str) -> Vec<PathBuf> {
    static WRITES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:[^-=]>|\s-o\s|\btee\s)\s*["']?([^\s"';|&)>]+)"#).expect("a valid pattern"));
    let appended = |start: usize| text[start..].starts_with(">>");
    WRITES
        .captures_iter(text)
        .filter(|found| !found.get(0).is_some_and(|whole| appended(whole.start())))
        .map(|found| tidy(Path::new(&found[1])))
        .collect()
}

fn small_text(path: &Path) -> Option<String> {
    let content = path
        .metadata()
        .ok()
        .filter(|meta| meta.is_file() && meta.len() <= limits::CARRIED_UNASKED)
        .and_then(|_| std::fs::read(path).ok())?;
    (!content.contains(&0)).then(|| String::from_utf8_lossy(&content).into_owned())
}

struct Gatherer<'a> {
    repo: &'a Repo,
    /// What relative paths count from: the checkout, or the current folder if there is none.
    base: &'a Path,
    bad: &'a str,
    /// Each place from the checkout's root, with the file to put there.
    carried: BTreeMap<PathBuf, PathBuf>,
    texts: String,
    /// What the steps make themselves. Today's copy must never lie over it.
    made: Vec<PathBuf>,
}

impl Gatherer<'_> {
    fn is_tracked(&self, place: &Path) -> bool {
        let says = |git: polysect_store::git::Git| {
            git.env("GIT_LITERAL_PATHSPECS", "1")
                .bytes()
                .is_ok_and(|listed| !listed.is_empty())
        };
        files::is_plain(place)
            && (says(self.repo.git(["ls-tree", "--full-tree", self.bad, "--"]).args([place]))
                || self.repo.root.is_some()
                    && self.base.join(place).parent().is_some_and(|folder| {
                        says(polysect_store::git::git(folder, ["ls-files", "--"]).args(place.file_name()))
                    }))
    }

    fn is_ignored(&self, place: &Path) -> bool {
        self.repo.root.is_some()
            && files::is_plain(place)
            && self
                .repo
                .git(["check-ignore", "-q", "--"])
                .args([place])
                .succeeds()
                .unwrap_or(false)
    }

    /// Carries what these lines name, and what that names in turn. Returns the places reached: carried, and tracked.
    fn follow(&mut self, lines: &[&String]) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let mut texts: Vec<(PathBuf, String)> = lines.iter().map(|line| (PathBuf::new(), (*line).clone())).collect();
        let (mut seen, mut carried, mut tracked) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        while let Some((folder, text)) = texts.pop() {
            self.texts += &format!("{text}\n");
            self.made.extend(outputs(&text));
            if let Some(root) = self
                .repo
                .root
                .as_ref()
                .filter(|root| text.contains(&format!("{}/", root.display())))
            {
                let named = text
                    .split_whitespace()
                    .find(|word| word.contains(&*root.to_string_lossy()))
                    .map_or(root.display().to_string(), str::to_owned);
                say!(
                    "warning: {} points into your own checkout, which stays at today's commit; use a relative path",
                    crate::show::line(&named)
                );
            }
            let places = words(&text)
                .into_iter()
                .filter(|word| !word.starts_with('/'))
                .flat_map(|word| [tidy(Path::new(&word)), tidy(&folder.join(word))]);
            for place in places.filter(|place| !place.components().any(|part| part.as_os_str() == ".git")) {
                let given = self
                    .carried
                    .iter()
                    .find_map(|(at, source)| Some((at.clone(), tidy(&source.join(place.strip_prefix(at).ok()?)))));
                let source = given
                    .as_ref()
                    .map_or_else(|| self.base.join(&place), |(_, source)| source.clone());
                if carried.len() + tracked.len() >= MOST_FILES
                    || !seen.insert(place.clone())
                    || !source.is_file()
                        && given.is_none()
                        && (self.repo.root.is_some() || !folder.as_os_str().is_empty())
                {
                    continue;
                }
                let text = small_text(&source);
                match given {
                    Some((at, _)) => drop(carried.insert(at)),
                    None if self.is_tracked(&place) => {
                        tracked.insert(place);
                        continue;
                    }
                    None if text.is_none() || self.is_ignored(&place) => continue,
                    None if self
                        .made
                        .iter()
                        .any(|made| place.starts_with(made) && !made.as_os_str().is_empty()) =>
                    {
                        continue;
                    }
                    None => {
                        self.carried
                            .insert(place.clone(), source.canonicalize().unwrap_or(source));
                        carried.insert(place.clone());
                    }
                }
                texts.extend(text.map(|text| (place.parent().unwrap_or(Path::new("")).to_owned(), text)));
            }
        }
        (carried, tracked)
    }

    /// The test's program would be missing from every checkout, which is better said now than after a build.
    fn check_program(&self, steps: &Steps) -> Result<()> {
        let Some(program) = shell_words::split(&steps.test)
            .ok()
            .and_then(|words| words.into_iter().next())
        else {
            return Ok(());
        };
        let place = tidy(Path::new(&program));
        let built = !steps.build.is_empty() || !steps.setup.is_empty();
        let relative = program.contains('/')
            && place.is_relative()
            && !program.contains(['$', '=', '(', '~', '*', ';', '`', '{', '<', '>', '|', '&']);
        if !relative
            || built
            || self.carried.keys().any(|at| place.starts_with(at))
            || place.ancestors().any(|part| {
                self.is_tracked(part)
                    && (part == place || !self.base.join(part).is_dir() || self.base.join(part).join(".git").exists())
            })
        {
            return Ok(());
        }
        Err(usage(match self.base.join(&place).exists() {
            true => format!(
                "{program} is in no commit, and is not carried unasked, being ignored, binary or large. Add `--carry {program}`, or make it with --build"
            ),
            false => format!(
                "the test {program} does not exist; commands run at the root of the checkout, so give its path from there"
            ),
        }))
    }
}

/// Fills in what is carried, and the tracked scripts that a rig needs. Returns the text of all that was read.
pub fn gather(
    steps: &mut Steps,
    named: &[String],
    repo: &Repo,
    request: &Request,
    blobs: &Blobs,
    bad: &str,
) -> Result<String> {
    let base = repo.root.as_ref().unwrap_or(&request.folder);
    let mut gatherer = Gatherer {
        repo,
        base,
        bad,
        carried: BTreeMap::new(),
        texts: String::new(),
        made: steps
            .artifacts
            .iter()
            .chain([&steps.picture])
            .map(|path| tidy(Path::new(path)))
            .collect(),
    };
    let config_folder = request.config.as_ref().and_then(|path| path.parent());
    for text in named {
        let folders = [&*request.folder, base, &crate::settings::here()?]
            .into_iter()
            .chain(config_folder)
            .map(|folder| tidy(&anchored(folder, text)))
            .collect::<Vec<_>>();
        let source = folders
            .into_iter()
            .find(|path| path.symlink_metadata().is_ok())
            .ok_or_else(|| usage(format!("--carry: there is no {text}")))?;
        let place = match source.strip_prefix(base) {
            Ok(inside) if inside.as_os_str().is_empty() => {
                return Err(usage(
                    "--carry: the whole checkout cannot be carried; name files or folders in it",
                ));
            }
            Ok(inside) => inside.to_owned(),
            Err(_) if base.starts_with(&source) => {
                return Err(usage(format!("--carry: {text} holds the whole checkout")));
            }
            Err(_) if Path::new(text).is_relative() && !text.starts_with('~') => {
                tidy(&request.folder.strip_prefix(base).unwrap_or(Path::new("")).join(text))
            }
            Err(_) => source.file_name().unwrap_or_default().into(),
        };
        gatherer.carried.insert(place, source.canonicalize().unwrap_or(source));
    }
    let explicit: Vec<PathBuf> = gatherer.carried.keys().cloned().collect();
    let (for_build, _) = gatherer.follow(&[&steps.setup, &steps.build]);
    let (for_test, tracked) = gatherer.follow(&[
        &steps.test,
        &steps.install,
        &steps.reboot,
        &steps.rig_runs,
        &steps.rig_health,
        &steps.rig_reset,
    ]);
    gatherer.check_program(steps)?;
    steps.scripts = tracked
        .iter()
        .map(|place| place.to_string_lossy().into_owned())
        .collect();

    let ups = |place: &PathBuf| {
        place
            .components()
            .take_while(|part| *part == Component::ParentDir)
            .count()
    };
    steps.depth = gatherer.carried.keys().map(ups).max().unwrap_or(0).min(DEEPEST) as u32;
    let root = archive::root_in_tree(&repo.name(), steps.depth);
    let all = gatherer.carried.values().flat_map(walkdir::WalkDir::new).flatten();
    let total: u64 = all.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum();
    if total > limits::CARRIED {
        return Err(usage(format!(
            "the carried files take {}, and the limit is {}",
            bytes(total),
            bytes(limits::CARRIED)
        )));
    }
    let pack = |wanted: &dyn Fn(&PathBuf) -> bool| {
        let entry =
            |(place, source): (&PathBuf, &PathBuf)| Some((source.clone(), archive::place_in_tree(&root, place)?));
        let entries: Vec<_> = gatherer
            .carried
            .iter()
            .filter(|(place, _)| wanted(place))
            .filter_map(entry)
            .collect();
        if entries.is_empty() {
            Ok(String::new())
        } else {
            archive::pack(blobs, limits::CARRIED, &entries)
                .map_err(|error| usage(format!("a carried file cannot be read: {error}")))
        }
    };
    steps.carried = pack(&|_| true)?;
    // A build may read whatever was carried by name, unless that is plainly the test's script.
    let is_test_script = |place: &PathBuf| {
        for_test.contains(place) && small_text(&gatherer.carried[place]).is_some_and(|text| text.starts_with("#!"))
    };
    steps.build_inputs =
        pack(&|place| for_build.contains(place) || explicit.contains(place) && !is_test_script(place))?;
    steps.carried_paths = gatherer
        .carried
        .keys()
        .map(|place| place.to_string_lossy().into_owned())
        .collect();
    steps.unasked = steps
        .carried_paths
        .iter()
        .filter(|path| !explicit.contains(&PathBuf::from(path)))
        .cloned()
        .collect();
    Ok(gatherer.texts)
}
