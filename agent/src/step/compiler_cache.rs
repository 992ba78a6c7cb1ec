//! Lets ccache and sccache hit across checkouts, although each has a path of its own.

use std::path::{Path, PathBuf};

/// The variables for a command in the checkout at `root`. `all_roots` are those of every slot, and `is_set` tells
/// whether the user has set a variable.
pub fn variables(root: &Path, all_roots: &[PathBuf], is_set: impl Fn(&str) -> bool) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if !is_set("CCACHE_BASEDIR") {
        variables.push(("CCACHE_BASEDIR", root.to_string_lossy().into_owned()));
    }
    // With `-g`, the working folder would be part of every key.
    if !is_set("CCACHE_HASHDIR") && !is_set("CCACHE_NOHASHDIR") {
        variables.push(("CCACHE_NOHASHDIR", "1".to_owned()));
    }
    // One server works for all slots, and reads this when it starts.
    if !is_set("SCCACHE_BASEDIRS")
        && let Ok(list) = std::env::join_paths(all_roots)
    {
        variables.push(("SCCACHE_BASEDIRS", list.to_string_lossy().into_owned()));
    }
    variables
}

#[test]
fn what_the_user_has_set_is_left_alone() {
    let names = |set: &str| -> Vec<&str> {
        let variables = variables(Path::new("/slot"), &["/slot".into()], |name| {
            set.split(' ').any(|own| own == name)
        });
        variables.into_iter().map(|(name, _)| name).collect()
    };
    assert_eq!(names(""), ["CCACHE_BASEDIR", "CCACHE_NOHASHDIR", "SCCACHE_BASEDIRS"]);
    assert_eq!(names("CCACHE_BASEDIR SCCACHE_BASEDIRS"), ["CCACHE_NOHASHDIR"]);
    assert_eq!(names("CCACHE_HASHDIR"), ["CCACHE_BASEDIR", "SCCACHE_BASEDIRS"]);
}
