//! `--pin FILE=URL`.

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::{Pin, Spec, short};
use polysect_repo::pins;
use polysect_repo::user::location::{is_url, origin};
use polysect_repo::user::pinned::Pinned;
use polysect_store::mirror::Mirror;
use polysect_text::safe;

/// Fetches the pinned repository. The spec has its ends already.
pub fn read(text: &str, spec: &Spec, mirror: &Mirror) -> Result<Pin> {
    let (file, given) = text.split_once('=').unwrap_or((text, ""));
    let file = file.trim_start_matches("./");
    let (newer, older) = spec.ends();
    let at = |end: &str| mirror.git(["cat-file", "blob", &format!("{end}:{file}")]).text().ok();
    let Some(content) = at(newer).or_else(|| older.iter().find_map(|end| at(end))) else {
        return Err(usage(format!(
            "--pin: {} has no file `{file}`; give FILE=URL, with FILE from the repository's root",
            short(newer)
        )));
    };
    let url = match (given, &Vec::from_iter(pins::urls(file, &content))[..]) {
        ("", [only]) => only.clone(),
        ("", _) => {
            return Err(usage(format!(
                "--pin: {file} does not name one repository; give {file}=URL"
            )));
        }
        _ => given.to_owned(),
    };

    let shown = safe::line(&if is_url(&url) { origin(&url) } else { url.clone() });
    let pinned = Pinned::new(mirror, &url, !given.is_empty());
    say!("Fetching {shown}");
    if let Err(error) = pinned.fetch() {
        let message = format!("cannot fetch {shown}: {}", safe::line(&error.to_string()));
        if !pinned.is_known() {
            return Err(usage(format!("--pin: {message}")));
        }
        say!("warning: {message}; what was fetched earlier is used");
    }
    let range = older.iter().map(|end| format!("^{end}")).chain([newer.to_owned()]);
    let revisions = pinned.revisions(file, &Vec::from_iter(range))?;
    if revisions.len() < 2 {
        say!("warning: --pin: in this range, {file} never moves from one commit or tag of {shown} to another");
    }
    Ok(Pin {
        file: file.to_owned(),
        revisions,
    })
}
