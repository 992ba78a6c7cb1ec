//! Where a repository is: a path on this machine, or a URL.

/// Whether git would take it for a URL. That includes the form `host:path`.
pub fn is_url(location: &str) -> bool {
    let is_host = |host: &str| !host.is_empty() && !host.contains('/');
    location.contains("://") || location.split_once(':').is_some_and(|(host, _)| is_host(host))
}

/// A name that tells one user's repository from another's: a path with its machine, or a URL without its password.
pub fn origin(location: &str) -> String {
    if let Some((scheme, rest)) = location.split_once("://") {
        let after_login = match rest.split_once('@') {
            Some((login, after)) if !login.contains('/') => after,
            _ => rest,
        };
        format!("{scheme}://{after_login}")
    } else if is_url(location) {
        location.to_owned()
    } else {
        format!("{}:{location}", host_name())
    }
}

/// This machine's name. Empty if it has none.
pub fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

#[test]
fn an_origin_holds_no_password_and_a_path_gets_its_machine() {
    assert_eq!(origin("https://me:pw@example.org/a.git"), "https://example.org/a.git");
    assert_eq!(origin("https://example.org/a@b"), "https://example.org/a@b");
    assert_eq!(origin("git@example.org:a"), "git@example.org:a");
    assert_eq!(origin("/srv/a:b"), format!("{}:/srv/a:b", host_name()));
}
