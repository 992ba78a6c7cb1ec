//! Where `tracing`'s messages go, and in which format.

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// How a daemon logs.
#[derive(clap::Args)]
pub struct Logs {
    /// On stderr; POLYSECT_LOG sets the level
    #[arg(long, env = "POLYSECT_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

/// `daemon` is the format of a coordinator or an agent. Other commands log only warnings, without the time.
pub fn start(daemon: Option<LogFormat>) {
    let usual_level = if daemon.is_some() { "warn,polysect=info" } else { "warn" };
    let filter = EnvFilter::try_from_env("POLYSECT_LOG").unwrap_or_else(|_| EnvFilter::new(usual_level));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(console::colors_enabled_stderr());
    match daemon {
        Some(LogFormat::Json) => logs.json().flatten_event(true).with_ansi(false).init(),
        Some(LogFormat::Text) => logs.init(),
        None => logs.without_time().init(),
    }
}
