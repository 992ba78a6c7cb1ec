//! HTTP clients, for models and webhooks.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;

/// A client for one URL. It follows no redirect, since that could carry a secret to another host.
pub fn client(url: &str, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder().timeout(timeout).redirect(Policy::none());
    // Plain HTTP must work on a machine that has no certificates.
    if url.starts_with("http://") {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

/// How long the server asks us to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(wait) = header("retry-after-ms").and_then(|millis| duration(millis, 0.001)) {
        return Some(wait);
    }
    let seconds_or_date = header("retry-after")?;
    duration(seconds_or_date, 1.0).or_else(|| time_until(seconds_or_date))
}

fn duration(number: &str, unit_in_seconds: f64) -> Option<Duration> {
    let number: f64 = number.trim().parse().ok()?;
    Duration::try_from_secs_f64(number * unit_in_seconds).ok()
}

fn time_until(date: &str) -> Option<Duration> {
    let date = httpdate::parse_http_date(date).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(headers: &[(&'static str, &str)]) -> Option<Duration> {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.insert(*name, value.parse().unwrap());
        }
        retry_after(&map)
    }

    #[test]
    fn a_wait_may_be_given_in_three_ways() {
        assert_eq!(wait(&[("retry-after", "2")]), Some(Duration::from_secs(2)));
        let both = [("retry-after", "2"), ("retry-after-ms", "1500")];
        assert_eq!(wait(&both), Some(Duration::from_millis(1500)));
        let past = [("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")];
        assert_eq!(wait(&past), Some(Duration::ZERO));
        assert_eq!(wait(&[("retry-after", "-1")]), None);
    }
}
