//! Where `--results` says that the reports are.

use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::Format;

#[derive(Debug, PartialEq)]
pub struct Place {
    /// Whether `path` starts at `BISECT_OUT`, and not at the checkout's root.
    pub in_out: bool,
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Place {
    /// The error says what to give instead.
    pub fn parse(given: &str) -> Result<Self, String> {
        let below_out = ["$BISECT_OUT", "${BISECT_OUT}"].map(|start| given.strip_prefix(start));
        let below_out = below_out
            .into_iter()
            .flatten()
            .find(|rest| rest.is_empty() || rest.starts_with('/'));
        let parts = Path::new(below_out.map_or(given, |rest| rest.trim_start_matches('/'))).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        let is_folder = given.ends_with('/') || Format::of(&path).is_none();
        let mistake = if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            "must lie in the checkout, so that each step has its own. Give a path from the repository's root, \
             or one that starts with '$BISECT_OUT/'"
        } else if given.contains(['*', '?']) {
            "takes no pattern. Give the folder, and all reports in it are read"
        } else if path.as_os_str().is_empty() && below_out.is_none() {
            "cannot be the whole checkout. Give the report, or a folder that holds only reports"
        } else if is_folder && path.extension().is_some() && !given.ends_with('/') {
            "must end in .xml for JUnit, .tap or .ktap for TAP, .csv for deqp-runner, or / for a folder"
        } else {
            return Ok(Self {
                in_out: below_out.is_some(),
                path,
                is_folder,
            });
        };
        Err(format!("--results `{given}` {mistake}"))
    }

    /// The files here that may be reports, if the path starts at `base`.
    pub fn files(&self, base: &Path) -> Vec<PathBuf> {
        let walk = WalkDir::new(base.join(&self.path)).sort_by_file_name();
        let paths = walk.into_iter().flatten().map(walkdir::DirEntry::into_path);
        paths
            .filter(|path| Format::of(path).is_some() && path.is_file())
            .collect()
    }
}

#[test]
fn a_place_is_a_report_or_a_folder_that_each_step_has_for_itself() {
    let read = |given| Place::parse(given).map(|place| (place.in_out, place.path, place.is_folder));
    assert_eq!(read("./out/r.xml"), Ok((false, "out/r.xml".into(), false)));
    assert_eq!(read("out.d/"), Ok((false, "out.d".into(), true)));
    assert_eq!(read("$BISECT_OUT/r.tap"), Ok((true, "r.tap".into(), false)));
    assert_eq!(read("$BISECT_OUT"), Ok((true, "".into(), true)));
    for given in ["/tmp/r.xml", "../r.xml", "out/*.xml", ".", "r.json"] {
        assert!(read(given).is_err(), "{given}");
    }
}
