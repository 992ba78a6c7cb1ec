//! Telling people of a halt or of the end: `--notify` and `--webhook`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use polysect_proto::{Spec, Status};
use tokio::io::AsyncWriteExt;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    Notify,
    Webhook,
}

impl Channel {
    pub fn of(spec: &Spec) -> impl Iterator<Item = Self> {
        [(Self::Notify, &spec.notify), (Self::Webhook, &spec.webhook)]
            .into_iter()
            .filter(|(_, target)| !target.is_empty())
            .map(|(channel, _)| channel)
    }

    pub fn word(self) -> &'static str {
        if self == Self::Notify { "notify" } else { "webhook" }
    }
}

pub struct Announcement {
    pub name: String,
    pub channel: Channel,
    pub status: Status,
}

impl Announcement {
    /// A webhook is tried again for about as long as `patience`.
    pub async fn deliver(&self, patience: Duration) {
        let told = match self.channel {
            Channel::Notify => tokio::time::timeout(Duration::from_secs(60), self.notify())
                .await
                .context("it took over a minute")
                .flatten(),
            Channel::Webhook => self.post(patience).await,
        };
        if let Err(error) = told {
            tracing::warn!(
                "--{} failed for bisect {}: {error:#}",
                self.channel.word(),
                self.status.id
            );
        }
    }

    fn message(&self) -> String {
        format!(
            "polysect {} ({}): {}",
            self.status.id,
            self.status.spec().source().name,
            self.status.headline()
        )
    }

    async fn notify(&self) -> anyhow::Result<()> {
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", "--", &self.status.spec().notify])
            .stdin(Stdio::piped())
            .stdout(std::io::stderr())
            .kill_on_drop(true);
        for name in self
            .status
            .spec()
            .steps()
            .hidden
            .iter()
            .map(String::as_str)
            .chain(["POLYSECT_LLM_KEY"])
        {
            command.env_remove(name);
        }
        command
            .env("BISECT_ID", &self.status.id)
            .env("BISECT_STATE", self.status.state().word());
        let mut child = command
            .env("BISECT_MESSAGE", self.message().replace('\0', ""))
            .spawn()?;
        let mut stdin = child.stdin.take().expect("piped");
        // The command need not read it.
        let feed = async move { drop(stdin.write_all(format!("{}\n", self.status.to_json()).as_bytes()).await) };
        match tokio::join!(feed, child.wait()).1? {
            ended if ended.success() => Ok(()),
            ended => bail!("it ended with {ended}"),
        }
    }

    async fn post(&self, patience: Duration) -> anyhow::Result<()> {
        let mut body = self.status.to_json();
        // Slack and Mattermost show `text`. A commit's subject must not become a link, or call the whole channel.
        body["text"] = self
            .message()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('@', "@\u{200b}")
            .replace("](", "]\u{200b}(")
            .into();
        let client = crate::http::client(&self.status.spec().webhook, Duration::from_secs(15))?;
        let (deadline, mut pause) = (tokio::time::Instant::now() + patience, Duration::from_millis(500));
        loop {
            // The URL is a secret, so it stays out of the error.
            let (failure, asked) = match client.post(&self.status.spec().webhook).json(&body).send().await {
                Ok(reply) if reply.status().is_success() => return Ok(()),
                Ok(reply) if !reply.status().is_server_error() && !matches!(reply.status().as_u16(), 408 | 429) => {
                    bail!("it answered {}", reply.status())
                }
                Ok(reply) => {
                    let asked = crate::http::retry_after(reply.headers());
                    (anyhow::anyhow!("it answered {}", reply.status()), asked)
                }
                Err(error) => (error.without_url().into(), None),
            };
            let wait = asked.unwrap_or(pause).clamp(pause, LONGEST_PAUSE);
            if tokio::time::Instant::now() + wait > deadline {
                return Err(failure);
            }
            tokio::time::sleep(wait).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}
