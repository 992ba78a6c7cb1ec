//! What a script would find under `git bisect run` in the user's checkout, and does not find in ours.

use std::path::{Path, PathBuf};

use polysect_proto::Steps;
use polysect_repo::user::{Repo, paths};

use super::carry::small_text;

const MOST_NAMED: usize = 5;
/// A command seldom reads a file with such an ending, unless it names the file.
const NOT_SETTINGS: [&str; 10] = ["md", "txt", "log", "out", "patch", "diff", "orig", "rej", "bak", "d"];

/// A sentence for each kind of file. `scripts` is the text of the commands, and of the scripts that they name.
pub fn list(repo: &Repo, steps: &Steps, scripts: &str) -> Vec<String> {
    let Some(root) = repo.root.as_ref().filter(|_| steps.in_place.is_empty()) else {
        return Vec::new();
    };
    let is_left_out = |path: &PathBuf| !steps.carried_paths.iter().any(|carried| path.starts_with(carried));
    let by_relative_paths = without_paths_inside(scripts, root);
    let is_named = |path: &Path| path.to_str().is_some_and(|path| by_relative_paths.contains(path));
    // Settings are small text files near the top. Deeper ones are mostly the build's.
    let may_be_setting = |path: &PathBuf| {
        let name = path.to_string_lossy();
        let is_near = path.components().count() <= 2 || name.contains("local");
        let is_ours = name == "polysect.toml" || scripts.contains(&*root.join(path).to_string_lossy());
        let is_other_kind = NOT_SETTINGS
            .iter()
            .any(|ending| path.extension() == Some(ending.as_ref()));
        (is_named(path) || (is_near && !is_ours && !is_other_kind)) && small_text(&root.join(path)).is_some()
    };

    let edited: Vec<PathBuf> = paths::edited(repo).into_iter().filter(is_left_out).collect();
    let outside_git = paths::outside_git(repo).into_iter().filter(may_be_setting);
    let beside = neighbours(scripts).filter(|path| root.join(path).exists());
    let mut settings: Vec<PathBuf> = outside_git.chain(beside).filter(is_left_out).collect();
    let is_hidden = |path: &Path| path.to_string_lossy().starts_with('.');
    settings.sort_by_key(|path| {
        (
            !is_named(path),
            path.components().count(),
            !is_hidden(path),
            path.clone(),
        )
    });
    settings.dedup();

    let edits = first_few(&edited).map(|names| {
        format!(
            "the checkouts lack your uncommitted edits to {names}. If the test needs them, add --in-place or --carry"
        )
    });
    let files = first_few(&settings).map(|names| {
        format!("the checkouts lack {names}, which git does not track. If a command reads such a file, add --carry")
    });
    edits.into_iter().chain(files).collect()
}

fn first_few(paths: &[PathBuf]) -> Option<String> {
    let names: Vec<_> = paths
        .iter()
        .take(MOST_NAMED)
        .map(|path| path.to_string_lossy())
        .collect();
    match paths.len() - names.len() {
        0 => (!names.is_empty()).then(|| names.join(", ")),
        more => Some(format!("{} and {more} more", names.join(", "))),
    }
}

fn without_paths_inside(text: &str, root: &Path) -> String {
    let inside = format!("{}/", root.display());
    Vec::from_iter(text.split_whitespace().filter(|word| !word.contains(&inside))).join(" ")
}

/// The paths in the text that lead beside the checkout.
fn neighbours(text: &str) -> impl Iterator<Item = PathBuf> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=:".contains(c));
    let paths = words.filter_map(|word| {
        word.trim_start_matches("-I")
            .trim_start_matches("-L")
            .strip_prefix("../")
    });
    paths
        .filter(|path| !path.is_empty() && !path.starts_with('.'))
        .map(|path| Path::new("..").join(path))
}
