//! `polysect check`: the dry run before leaving for the night.

use anyhow::Result;
use polysect_proto::{BisectId, Probe, State, Status, Verdict, short};
use polysect_text::duration;

use super::{output, run};
use crate::follow;
use crate::options::{Flags, Options, Target};
use crate::session::{Reach, Session};
use crate::settings::{self, Request};
use crate::show::{self, line, result};

#[derive(clap::Args)]
pub struct Args {
    /// The commit [default: both ends]
    #[arg(value_name = "REV")]
    commit: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flags: Flags,
}

/// Explains one commit's verdict, and tells whether a bisect could go on with it.
fn explain(page: &mut Vec<String>, status: &Status, probe: &Probe) -> bool {
    let spec = status.spec();
    let expected = if probe.commit == spec.bad {
        Some(Verdict::Bad)
    } else {
        spec.good.contains(&probe.commit).then_some(Verdict::Good)
    };
    let role = expected.map_or(String::new(), |verdict| format!(", the {} end", verdict.word()));
    page.push(format!(
        "\n{} {} {}{role}",
        show::verdict(probe.verdict()),
        short(&probe.commit),
        line(&probe.subject)
    ));
    page.push(format!(
        "     {}, after {} on {}",
        show::text(&probe.reason),
        duration(probe.duration_ms),
        line(&probe.worker)
    ));
    page.extend(probe.overlays.iter().map(|name| format!("     with {}", line(name))));
    let fine = probe.value.is_some() || expected.map_or(probe.has_verdict(), |verdict| verdict == probe.verdict());
    if !fine {
        page.push(format!(
            "     A bisect would {}.",
            if matches!(probe.verdict(), Verdict::Good | Verdict::Bad) {
                "halt here, unless the test is flaky"
            } else {
                "halt here"
            }
        ));
    }
    fine
}

pub async fn run(args: Args) -> Result<u8> {
    let session = Session::open(&args.target.place, true)?;
    let ((mut request, mut repo), flags) = (run::request(&session)?, args.flags.options());
    let mut options = settings::options(&mut request, flags.clone())?;
    // With no test of its own, it takes a bisect's settings.
    if options.test.is_none() || args.target.id.is_some() {
        let bisect = match &args.target.id {
            Some(id) => session
                .list()
                .await?
                .into_iter()
                .find(|status| status.id == *id)
                .ok_or_else(|| crate::error::usage(format!("there is no bisect {id}")))?
                .into(),
            None => session.latest().await?,
        };
        if let Some(bisect) = bisect {
            (request, repo) = (Request::read(&bisect.spec().request), session.repo_of(&bisect)?);
            options = settings::options(&mut request, flags)?;
        }
    }
    let options = Options {
        detach: false,
        wait: false,
        notify: None,
        webhook: None,
        ..options
    };
    let draft = run::prepare(&session, &options, request, repo, Some(args.commit.as_slice())).await?;
    if !draft.spec.steps().carried_paths.is_empty() {
        say!("Carrying {}", line(&draft.spec.steps().carried_paths.join(", ")));
    }
    let started = run::start(&session, draft).await?;
    let id = BisectId { id: started.id.clone() };
    let ended = follow::follow(&session, started, &options).await?;
    let Some(status) = ended.clone().filter(|status| status.state() == State::Checked) else {
        // Nobody will resume a check.
        session.connection.bisects().cancel(id).await?;
        ended.iter().for_each(|status| {
            if session.place.json {
                result::print(&session, status)
            } else {
                out!("{}", result::halt(status))
            }
        });
        return Ok(if ended.is_some() { 4 } else { 130 });
    };

    let (mut page, mut fine) = (Vec::new(), true);
    for probe in status.probes.iter().filter(|probe| probe.counts) {
        fine &= explain(&mut page, &status, probe);
        page.extend(
            output::tail(&session, &status, probe, 10)
                .await?
                .lines()
                .map(|said| format!("     | {said}")),
        );
    }
    let whole = if session.reach == Reach::Fleet || !fine {
        format!("\n\nAll of the output: {}", session.command("output REV", &status.id))
    } else {
        String::new()
    };
    if session.place.json {
        say!("{}{whole}", page.join("\n"));
        out!("{:#}", status.to_json());
    } else {
        out!("{}{whole}", page.join("\n"));
    }
    Ok(if fine { 0 } else { 4 })
}
