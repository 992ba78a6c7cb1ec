//! Lets ccache hit across checkouts, although each has a path of its own.

use std::path::Path;

/// The variables for a command in the checkout at `root`. `is_set` tells whether the user has set one.
pub fn variables(root: &Path, is_set: impl Fn(&str) -> bool) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if !is_set("CCACHE_BASEDIR") {
        variables.push(("CCACHE_BASEDIR", root.to_string_lossy().into_owned()));
    }
    // With `-g`, the working folder would be part of every key.
    if !is_set("CCACHE_HASHDIR") && !is_set("CCACHE_NOHASHDIR") {
        variables.push(("CCACHE_NOHASHDIR", "1".to_owned()));
    }
    variables
}

#[test]
fn what_the_user_has_set_is_left_alone() {
    let names = |set: &str| -> Vec<&str> {
        let variables = variables(Path::new("/slot"), |name| name == set);
        variables.into_iter().map(|(name, _)| name).collect()
    };
    assert_eq!(names(""), ["CCACHE_BASEDIR", "CCACHE_NOHASHDIR"]);
    assert_eq!(names("CCACHE_BASEDIR"), ["CCACHE_NOHASHDIR"]);
    assert_eq!(names("CCACHE_HASHDIR"), ["CCACHE_BASEDIR"]);
}
