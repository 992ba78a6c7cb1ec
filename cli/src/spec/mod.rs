//! From what the user asked for to a spec. Every mistake that can be seen without running a step is refused here.

pub mod advice;
mod carry;
mod fixes;
pub mod handover;
mod replay;
mod rules;

use std::path::Path;

use anyhow::Result;
use polysect_proto::{Answer, Revisions, Source, Spec};
use polysect_store::blobs::Blobs;
use polysect_store::mirror::Mirror;
use polysect_text::key;

use crate::error::usage;
use crate::options::Options;
use crate::repo::{self, Repo};
use crate::settings::Request;
use crate::values::millis;

/// Variables that differ from one terminal to the next, and that no build depends on.
const INCIDENTAL: [&str; 16] = [
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "TERM",
    "COLUMNS",
    "LINES",
    "SSH_",
    "TMUX",
    "STY",
    "WINDOW",
    "DISPLAY",
    "XDG_SESSION",
    "DBUS_",
    "POLYSECT_",
    "GPG_TTY",
];

/// A spec whose objects and blobs are in the state folder.
pub struct Draft {
    pub spec: Spec,
    pub answers: Vec<Answer>,
    pub repo: Repo,
    pub mirror: Mirror,
    pub blobs: Blobs,
    /// The commands, and the scripts that they name.
    pub scripts: String,
    pub model_key: String,
}

/// Reads revisions, each only once in a bisect's life.
struct Reader<'a> {
    repo: &'a Repo,
    request: &'a mut Request,
}

impl Reader<'_> {
    fn pinned(&mut self, text: &str, read: impl FnOnce(&Repo) -> Result<Vec<String>>) -> Result<Vec<String>> {
        if !self.request.pins.contains_key(text) {
            self.request.pins.insert(text.to_owned(), read(self.repo)?);
        }
        Ok(self.request.pins[text].clone())
    }

    fn commit(&mut self, flag: &str, text: &str) -> Result<String> {
        match &self.pinned(text, |repo| Ok(vec![repo.commit(flag, text)?]))?[..] {
            [hash] => Ok(hash.clone()),
            _ => self.repo.commit(flag, text),
        }
    }

    fn range(&mut self, flag: &str, text: &str) -> Result<Revisions> {
        Ok(Revisions {
            words: self.pinned(text, |repo| repo.range(flag, text))?,
            text: text.to_owned(),
        })
    }

    /// As for `git bisect skip`, a single commit stands for itself, without its ancestors.
    fn skip(&mut self, text: &str) -> Result<Revisions> {
        match self.range("--skip", text)? {
            Revisions { words, text } if words.len() == 1 => Ok(Revisions {
                words: self.repo.range("--skip", &format!("{}^!", words[0]))?,
                text,
            }),
            range => Ok(range),
        }
    }
}

/// `check` names the commits to test in place of a search; none means both ends.
pub fn draft(
    options: &Options,
    mut request: Request,
    repo: Repo,
    state_dir: &Path,
    fleet: bool,
    check: Option<&[String]>,
) -> Result<Draft> {
    let replayed = options
        .replay
        .as_deref()
        .map(replay::read)
        .transpose()?
        .unwrap_or_default();
    let find_fix = match options.find.as_deref() {
        Some("bug") => false,
        Some("fix") => true,
        None => replayed.find_fix,
        Some(other) => return Err(usage(format!("--find takes `bug` or `fix`, not `{other}`"))),
    };
    let (mut steps, rules, placement) = rules::read(options, fleet)?;

    let mut reader = Reader {
        repo: &repo,
        request: &mut request,
    };
    let (replayed_bad, replayed_good) = replayed.ends(find_fix);
    let mut good = if options.good.is_empty() {
        replayed_good
    } else {
        options.good.clone()
    };
    match &good[..] {
        [] if find_fix && (options.bad.is_some() || replayed_bad.is_some()) => good.push("HEAD".to_owned()),
        [] if check.is_some_and(|commits| !commits.is_empty()) || options.replay.is_some() => {}
        [] => {
            return Err(usage(
                "give a commit where the test passes with --good REV, or try `--good auto`",
            ));
        }
        [only] if only == "auto" && !find_fix => good.clear(),
        _ if good.iter().any(|end| end == "auto") => {
            return Err(usage("`--good auto` goes with neither another --good nor `--find fix`"));
        }
        _ => {}
    }
    let bad = reader.commit(
        "--bad",
        options
            .bad
            .as_ref()
            .or(replayed_bad.as_ref())
            .map_or("HEAD", String::as_str),
    )?;
    let mut good = good
        .iter()
        .map(|end| reader.commit("--good", end))
        .collect::<Result<Vec<_>>>()?;
    good.dedup();
    let check = match check {
        Some([]) => [&bad].into_iter().chain(&good).cloned().collect(),
        commits => commits
            .unwrap_or_default()
            .iter()
            .map(|commit| repo.commit("check", commit))
            .collect::<Result<_>>()?,
    };
    let skips = options
        .skip
        .iter()
        .map(|text| reader.skip(text))
        .collect::<Result<_>>()?;
    let answers = replayed.answers(find_fix, &repo)?;

    let (mirror, blobs) = (repo.mirror(state_dir)?, Blobs::open(state_dir.join("blobs"))?);
    if repo.root.as_ref().is_some_and(|root| {
        state_dir.canonicalize().is_ok_and(|real| real.starts_with(root))
            && !repo
                .git(["check-ignore", "-q"])
                .args([state_dir.join("journal")])
                .succeeds()
                .unwrap_or(false)
    }) {
        say!(
            "warning: the state folder {} lies inside your checkout",
            state_dir.display()
        );
    }
    let tips: Vec<String> = [&bad].into_iter().chain(&good).cloned().collect();
    let fixes = fixes::read(options, &mut reader, &mirror, &blobs, &tips)?;
    let scripts = carry::gather(&mut steps, &options.carry, &repo, &request, &blobs, &bad)?;
    if !fleet {
        let is_incidental = |name: &str| {
            INCIDENTAL.iter().any(|start| {
                if *start == "_" {
                    name == "_"
                } else {
                    name.starts_with(start)
                }
            })
        };
        let mut variables: Vec<_> = std::env::vars_os()
            .filter(|(name, _)| !is_incidental(&name.to_string_lossy()))
            .collect();
        variables.sort();
        steps.environment = key(variables
            .iter()
            .flat_map(|(name, value)| [name.as_encoded_bytes(), value.as_encoded_bytes()]));
    }

    let refs = repo
        .git([
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/heads",
            "refs/remotes",
            "refs/tags",
            "refs/replace",
        ])
        .lines()?;
    let (replaced, refs): (Vec<String>, Vec<String>) =
        refs.into_iter().partition(|line| line.contains(" refs/replace/"));
    if !replaced.is_empty() {
        say!("warning: this repository has replace refs; polysect searches the history as it was committed");
    }
    let refs = blobs.put(refs.iter().flat_map(|line| [line, "\n"]).collect::<String>().as_bytes())?;
    let source = Source {
        key: repo.key(),
        name: repo.name(),
        origin: repo::origin(&repo.location),
        refs,
        shallow: repo.shallow(),
        ..Source::default()
    };
    // A pathspec counts from the current folder, as in git.
    let prefix = repo
        .root
        .as_ref()
        .and_then(|root| request.folder.strip_prefix(root).ok())
        .unwrap_or(Path::new(""));
    let paths = if options.path.is_empty() {
        &replayed.paths
    } else {
        &options.path
    };
    let path = |path: &String| match repo
        .root
        .as_ref()
        .and_then(|root| Path::new(path).strip_prefix(root).ok())
    {
        _ if path.starts_with(':') => path.clone(),
        inside => inside
            .map_or_else(|| prefix.join(path), |inside| Path::new(".").join(inside))
            .to_string_lossy()
            .into_owned(),
    };
    let webhook = options.webhook.clone().unwrap_or_default();
    if !webhook.is_empty()
        && !["http://", "https://"]
            .iter()
            .any(|scheme| webhook.strip_prefix(scheme).is_some_and(|rest| !rest.is_empty()))
    {
        return Err(usage(format!(
            "--webhook: `{webhook}` is not an http:// or https:// URL"
        )));
    }
    let newer = if find_fix { good.first().unwrap_or(&bad) } else { &bad };
    let suspects = options
        .suspect
        .iter()
        .map(|text| advice::suspects(text, &repo, newer, path))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let model = advice::model(options)?;
    let model_key = model
        .as_ref()
        .map(|model| advice::key(model, request.is_users_own("llm_url", &repo)))
        .unwrap_or_default();
    steps.hidden = model.iter().flat_map(|_| advice::key_variables()).collect();
    let spec = Spec {
        symptom: options.symptom.clone().unwrap_or_default(),
        suspects,
        model,
        source: Some(source),
        good,
        bad,
        find_fix,
        first_parent: options.first_parent.unwrap_or(replayed.first_parent),
        paths: paths.iter().map(path).collect(),
        skips,
        fixes,
        steps: Some(steps),
        rules: Some(rules),
        placement: Some(placement),
        deterministic: options.deterministic.unwrap_or(false),
        confidence: options.confidence.unwrap_or(0.99),
        no_repair: options.no_repair.unwrap_or(false),
        verify_revert: options.verify_revert.unwrap_or(false),
        max_runs: options.max_runs.unwrap_or(0),
        max_time_ms: millis("--max-time", &options.max_time)?,
        notify: options.notify.clone().unwrap_or_default(),
        webhook,
        check,
        request: serde_json::to_string(&request)?,
    };
    Ok(Draft {
        spec,
        answers,
        repo,
        mirror,
        blobs,
        scripts,
        model_key,
    })
}
