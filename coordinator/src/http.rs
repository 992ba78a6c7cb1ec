//! HTTP clients.

use std::time::Duration;

/// A client for one URL. It follows no redirect, which could carry a secret to another host.
pub fn client(url: &str, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    let client = reqwest::Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must work on a machine that has no certificates.
    if url.starts_with("http://") { client.tls_certs_only([]) } else { client }.build()
}
