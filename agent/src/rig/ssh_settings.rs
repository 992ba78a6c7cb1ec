//! The user's ssh settings for a rig. The openssh crate overrides these, so we must pass them on.

use std::time::Duration;

use openssh::KnownHosts;

/// Where the user sets nothing, a dead rig is noticed within half a minute.
const USUAL_ALIVE_SECS: u32 = 6;
const USUAL_CONNECT_SECS: u32 = 10;
/// What logging in, or a short command, may take on a slow rig.
const WORK: Duration = Duration::from_secs(20);

pub struct SshSettings {
    pub host_keys: KnownHosts,
    pub connect_timeout: Duration,
    pub alive_interval: Duration,
    alive_count: u32,
}

impl SshSettings {
    /// Reads the output of `ssh -G`.
    pub fn parse(listing: &str) -> Self {
        let get = |key: &str| {
            listing
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
        };
        let number = |key: &str| get(key)?.parse::<u32>().ok().filter(|&number| number > 0);
        let seconds = |key: &str, usual: u32| Duration::from_secs(number(key).unwrap_or(usual).into());
        Self {
            // With `ask`, nobody is there to answer.
            host_keys: match get("stricthostkeychecking") {
                Some("false") => KnownHosts::Accept,
                Some("accept-new") => KnownHosts::Add,
                _ => KnownHosts::Strict,
            },
            connect_timeout: seconds("connecttimeout", USUAL_CONNECT_SECS),
            alive_interval: seconds("serveraliveinterval", USUAL_ALIVE_SECS),
            alive_count: number("serveralivecountmax").unwrap_or(3),
        }
    }

    pub fn login_timeout(&self) -> Duration {
        self.connect_timeout + WORK
    }

    /// It outlasts any stall that ssh itself would sit out.
    pub fn command_timeout(&self) -> Duration {
        self.alive_interval * self.alive_count.saturating_add(1) + WORK
    }
}

#[test]
fn the_users_patience_replaces_ours() {
    let seconds = |listing| {
        let settings = SshSettings::parse(listing);
        [
            settings.alive_interval,
            settings.login_timeout(),
            settings.command_timeout(),
        ]
        .map(|time| time.as_secs())
    };
    assert_eq!(
        seconds("connecttimeout none\nserveralivecountmax 3\nserveraliveinterval 0\n"),
        [6, 30, 44]
    );
    assert_eq!(
        seconds("connecttimeout 90\nserveralivecountmax 9\nserveraliveinterval 30\n"),
        [30, 110, 320]
    );
}
