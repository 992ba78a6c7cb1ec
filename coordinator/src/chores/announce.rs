//! Tells people of a halt or of the end: `--notify` and `--webhook`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use polysect_advice::http;
use polysect_engine::Channel;
use polysect_proto::Status;
use polysect_text::safe;
use reqwest::StatusCode;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(60);
const POST_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A webhook is tried again for about as long as `patience`.
pub async fn deliver(channel: Channel, status: &Status, patience: Duration) {
    let told = match channel {
        Channel::Notify => timeout(NOTIFY_TIMEOUT, notify(status))
            .await
            .context("it took over a minute")
            .flatten(),
        Channel::Webhook => post(status, patience).await,
    };
    if let Err(error) = told {
        tracing::warn!("--{} failed for bisect {}: {error:#}", channel.word(), status.id);
    }
}

/// Whoever gets it may print it, so it holds no terminal escapes.
fn message(status: &Status) -> String {
    let name = &status.spec().source().name;
    safe::text(&format!("polysect {} ({name}): {}", status.id, status.headline()))
}

async fn notify(status: &Status) -> Result<()> {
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
    command.env("BISECT_MESSAGE", message(status));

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
fn chat_text(status: &Status) -> String {
    let escaped = message(status)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    escaped.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}

fn may_pass(code: StatusCode) -> bool {
    code.is_server_error() || matches!(code, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

async fn post(status: &Status, patience: Duration) -> Result<()> {
    let url = &status.spec().webhook;
    let mut body = status.to_json();
    body["text"] = chat_text(status).into();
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
