//! The ways in which commands lead into the user's own checkout, which stays at today's commit.

use std::path::Path;

use polysect_proto::{Steps, Watched};
use polysect_text::safe;

use super::carry::small_text;
use crate::inputs::Inputs;

/// Warns of each way that shows beforehand, and returns what the agent is to watch for the others.
/// `scripts` is the text of the commands, and of the scripts that they name.
pub fn to_watch(inputs: &Inputs, steps: &Steps, scripts: &str) -> Option<Watched> {
    let root = inputs
        .repo
        .root
        .as_ref()
        .filter(|_| inputs.options.in_place != Some(true))?;
    let warn = |what: &str, remedy: &str| {
        let what = safe::line(what);
        say!("warning: {what} points into your own checkout, which stays at today's commit; {remedy}");
    };
    if let Some(path) = paths_inside(scripts, root).next() {
        warn(path, "use a relative path");
    }

    let mut expanded = [&*steps.setup, &steps.build, &steps.test].join("\n");
    for (name, value) in variables_into(root) {
        let uses = [format!("${{{name}}}"), format!("${name}")];
        if name.ends_with("PATH") || uses.iter().any(|form| scripts.contains(form)) {
            warn(&uses[1], "use $BISECT_ROOT in the commands, or add --in-place");
        }
        expanded = uses.iter().fold(expanded, |text, form| text.replace(form, &value));
    }
    // A script that a command starts with is meant to be today's. Any other file may be the code under test.
    let starts = expanded.lines().flat_map(|line| {
        let words = shell_words::split(line).unwrap_or_default().into_iter();
        words
            .filter(|word| !word.contains('=') && !word.starts_with('-'))
            .take(2)
    });
    let harnesses = starts.filter(|word| small_text(word.as_ref()).is_some());
    let named = harnesses.filter_map(|path| Some(Path::new(&path).strip_prefix(root).ok()?.to_str()?.to_owned()));
    Some(Watched {
        root: root.to_string_lossy().into_owned(),
        named: named.collect(),
    })
}

fn paths_inside<'a>(text: &'a str, root: &'a Path) -> impl Iterator<Item = &'a str> {
    let root_text = root.to_str().unwrap_or_default();
    let paths = text.match_indices(root_text).map(move |(start, _)| {
        let is_separator = |c: char| c.is_whitespace() || "\"'`;|&<>():".contains(c);
        let rest = text[start + root_text.len()..].split(is_separator).next();
        &text[start..][..root_text.len() + rest.map_or(0, str::len)]
    });
    paths.filter(move |path| Path::new(path).starts_with(root))
}

/// A virtual environment is meant to stay the same, and each step gets a `PWD` of its own.
fn variables_into(root: &Path) -> impl Iterator<Item = (String, String)> {
    let venv = std::env::var_os("VIRTUAL_ENV");
    let is_inside = move |path: std::path::PathBuf| {
        path.starts_with(root) && venv.as_ref().is_none_or(|venv| !path.starts_with(venv))
    };
    let variables = std::env::vars_os().filter(move |(_, value)| std::env::split_paths(value).any(&is_inside));
    let texts = variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    texts.filter(|(name, _)| !matches!(&**name, "PWD" | "OLDPWD" | "_"))
}
