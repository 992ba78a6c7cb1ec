//! The fuzz targets. `FUZZ_TARGET` names one, and the current folder is a small repository.
//!
//! The product's files are included, not linked: that reaches what is private, and only they need instrumenting.

#![no_main]
#![allow(dead_code)]

macro_rules! say {
    ($($words:tt)*) => { drop(format!($($words)*)) };
}

#[path = "../../cli/src/spec/advice.rs"]
mod advice;
#[path = "../../cli/src/error.rs"]
mod error;
#[path = "../../coordinator/src/advice/forms.rs"]
mod forms;
#[path = "../../coordinator/blame/src/mentions.rs"]
mod mentions;
#[path = "../../cli/src/options.rs"]
mod options;
#[path = "../../cli/src/spec/replay.rs"]
mod replay;
#[path = "../../cli/src/repo.rs"]
mod repo;
#[path = "../../coordinator/blame/src/resolve.rs"]
mod resolve;
#[path = "../../cli/src/spec/rules.rs"]
mod rules;
#[path = "../../agent/src/rig/address.rs"]
mod ssh;
#[path = "../../proto/src/token.rs"]
mod token;
#[path = "../../cli/src/values.rs"]
mod values;

/// Stands in for the disk: a file's name is its content.
mod settings {
    pub fn read(_what: &str, path: &std::path::Path) -> anyhow::Result<Vec<u8>> {
        Ok(path.as_os_str().as_encoded_bytes().to_vec())
    }
}

/// Stands in for the terminal.
mod follow {
    pub fn is_attended() -> bool {
        false
    }
}

use std::path::Path;
use std::sync::LazyLock;

use forms::Form;
use options::Options;
use polysect_repo::blame::Frame;
use polysect_store::git::is_hash;
use polysect_proto::Opinion;
use repo::Repo;
use token::Token;

static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("logs") => logs,
    Ok("ranges") => ranges,
    Ok("values") => values,
    Ok("tokens") => tokens,
    Ok("replies") => replies,
    Ok("traces") => traces,
    other => panic!("FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(&String::from_utf8_lossy(data)));

fn logs(text: &str) {
    if let Ok(replay) = replay::read(Path::new(text)) {
        let (bad, good) = replay.ends(replay.find_fix);
        assert!(bad.is_some() || !good.is_empty());
    }
}

/// What is read with git's help: the RANGE of `--skip` and `--patch`, each side of BREAK:FIX, and PATH:LINES.
fn ranges(text: &str) {
    static REPO: LazyLock<Repo> = LazyLock::new(|| Repo::find(".").unwrap());
    match text.split_once(' ') {
        Some(("range", text)) => {
            let words = REPO.range("--skip", text).unwrap_or_default();
            assert!(words.iter().all(|word| is_hash(word.trim_start_matches('^'))));
        }
        Some(("commit", text)) => drop(REPO.commit("--pick", text)),
        Some(("lines", text)) => {
            let suspects = advice::suspects(text, &REPO, "HEAD", String::clone).unwrap_or_default();
            assert!(suspects.iter().all(|suspect| suspect.first <= suspect.last));
        }
        _ => {}
    }
}

/// What is read without git: times, sizes, rigs, URLs, RANGE=FILE, CODE=VERDICT and artifacts.
fn values(text: &str) {
    let (one, many) = (|| Some(text.to_owned()), || vec![text.to_owned()]);
    let plain = Options {
        test: Some("true".to_owned()),
        llm_model: Some("m".to_owned()),
        ..Options::default()
    };
    drop((
        values::millis("--timeout", &one()),
        values::size(text),
        repo::origin(text),
    ));
    drop(
        Options {
            patch: many(),
            ..plain.clone()
        }
        .anchor(Path::new("/base")),
    );
    drop(advice::model(&Options {
        llm_url: one(),
        ..plain.clone()
    }));
    drop(rules::read(
        &Options {
            exit: many(),
            ..plain.clone()
        },
        false,
    ));
    if let Ok((steps, ..)) = rules::read(
        &Options {
            artifact: many(),
            ..plain
        },
        false,
    ) {
        assert!(
            steps
                .artifacts
                .iter()
                .all(|path| path == "." || polysect_store::files::is_plain(Path::new(path)))
        );
    }
    if let Ok(rig) = text.parse::<ssh::RigAddress>() {
        assert!(
            !rig.host.starts_with('-') && rig.folder.starts_with(['.', '/']),
            "ssh would take it for a flag"
        );
    }
}

fn tokens(text: &str) {
    if let Ok(token) = text.parse::<Token>() {
        assert!(token.to_string().parse::<Token>().unwrap() == token);
    }
}

fn replies(text: &str) {
    let offered = ["abcdef0123456789".to_owned(), "0123456789abcdef".to_owned()];
    for form in [Form::Verdict, Form::Brief, Form::Shortlist, Form::Failure] {
        let mut opinion = Opinion::default();
        if form.read(text, &offered, &mut opinion).is_ok() {
            assert!(opinion.confidence <= 100 && opinion.shortlist.iter().all(|hash| offered.contains(hash)));
        }
    }
}

fn traces(text: &str) {
    thread_local!(static REPOSITORY: git2::Repository = git2::Repository::open(".").unwrap());
    REPOSITORY.with(|repository| {
        let tree = repository.head().unwrap().peel_to_tree().unwrap();
        for frame in resolve::frames(repository, tree.id(), &mentions::find(text)) {
            assert!(frame.line > 0 && tree.get_path(Path::new(&frame.path)).is_ok());
        }
    });
}
