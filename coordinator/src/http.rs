//! HTTP clients.

use std::time::Duration;

/// A client for one URL. It follows no redirect, which could carry a secret to another host.
pub fn client(url: &str, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    let client = reqwest::Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must work on a machine that has no certificates.
    if url.starts_with("http://") {
        client.tls_certs_only([])
    } else {
        client
    }
    .build()
}

/// How long the server asks us to wait.
pub fn retry_after(headers: &reqwest::header::HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds =
        |name: &str, unit: f64| Duration::try_from_secs_f64(text(name)?.trim().parse::<f64>().ok()? * unit).ok();
    let date = || {
        Some(
            httpdate::parse_http_date(text("retry-after")?)
                .ok()?
                .duration_since(std::time::SystemTime::now())
                .unwrap_or_default(),
        )
    };
    seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(date)
}
