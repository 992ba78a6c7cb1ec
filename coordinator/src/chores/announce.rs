//! Tells people of a halt, of a new culprit or of the end: `--notify` and `--webhook`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use polysect_advice::http;
use polysect_engine::{Announcement, Channel};
use polysect_proto::{Cause, Status, short};
use polysect_text::{count, safe};
use reqwest::StatusCode;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(60);
const POST_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A webhook is tried again for about as long as `patience`.
pub async fn deliver(announcement: &Announcement, status: &Status, patience: Duration) {
    let (channel, message) = (announcement.channel, message(announcement, status));
    let told = match channel {
        Channel::Notify => timeout(NOTIFY_TIMEOUT, notify(status, &message))
            .await
            .context("it took over a minute")
            .flatten(),
        Channel::Webhook => post(status, &message, patience).await,
    };
    if let Err(error) = told {
        tracing::warn!("--{} failed for bisect {}: {error:#}", channel.word(), status.id);
    }
}

/// Whoever gets it may print it, so it holds no terminal escapes.
fn message(announcement: &Announcement, status: &Status) -> String {
    let new = announcement.new_culprits();
    let is_new = |cause: &&Cause| new.iter().any(|commit| commit.as_str() == cause.commit().hash);
    let mut parts: Vec<String> = status.culprits.iter().filter(is_new).map(news).collect();
    parts.push(status.headline());
    let spec = status.spec();
    let text = spec.with_versions(&parts.join("; "));
    safe::text(&format!("polysect {} ({}): {text}", status.id, spec.source().name))
}

fn news(cause: &Cause) -> String {
    let found = format!("found {} {}", short(&cause.commit().hash), cause.commit().subject);
    match cause.tests.len() {
        0 => found,
        tests => format!("{found}, for {}", count(tests, "test")),
    }
}

async fn notify(status: &Status, message: &str) -> Result<()> {
    let spec = status.spec();
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", "--", &spec.notify])
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true);
    command.env_remove("POLYSECT_LLM_KEY");
    for name in &spec.steps().hidden {
        command.env_remove(name);
    }
    command.env("BISECT_ID", &status.id);
    command.env("BISECT_STATE", status.state().word());
    command.env("BISECT_MESSAGE", message);

    let mut child = command.spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // The command need not read it.
    let feed = async move { drop(stdin.write_all(format!("{}\n", status.to_json()).as_bytes()).await) };
    let ((), ended) = tokio::join!(feed, child.wait());
    let ended = ended?;
    ensure!(ended.success(), "it ended with {ended}");
    Ok(())
}

/// Slack and Mattermost show this. A commit's subject must not become a link, or call the whole channel.
fn chat_text(message: &str) -> String {
    let escaped = message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}

fn may_pass(code: StatusCode) -> bool {
    code.is_server_error() || matches!(code, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

async fn post(status: &Status, message: &str, patience: Duration) -> Result<()> {
    let url = &status.spec().webhook;
    let mut body = status.to_json();
    body["text"] = chat_text(message).into();
    let client = http::client(url, POST_TIMEOUT)?;
    let deadline = Instant::now() + patience;
    let mut pause = FIRST_PAUSE;
    loop {
        let (failure, retry_after) = match client.post(url).json(&body).send().await {
            Ok(reply) if reply.status().is_success() => return Ok(()),
            Ok(reply) if !may_pass(reply.status()) => bail!("it answered {}", reply.status()),
            Ok(reply) => (
                anyhow!("it answered {}", reply.status()),
                http::retry_after(reply.headers()),
            ),
            // The URL is a secret, so it stays out of the error.
            Err(error) => (error.without_url().into(), None),
        };
        let wait = retry_after.unwrap_or(pause).clamp(pause, LONGEST_PAUSE);
        if Instant::now() + wait > deadline {
            return Err(failure);
        }
        sleep(wait).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}
