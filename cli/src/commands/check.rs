//! `polysect check`: tests one commit or both ends, to try the settings before a long bisect.

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::invocation::Invocation;
use polysect_client::kept::StepFiles;
use polysect_proto::{BisectId, Probe, Spec, State, Status, Verdict};
use polysect_text::duration;
use polysect_text::safe::{line, text};

use crate::exit::Exit;
use crate::follow::follower;
use crate::inputs::Inputs;
use crate::launch;
use crate::options::{Flags, Options};
use crate::place::Target;
use crate::session::Session;
use crate::spec::ends::Purpose;
use crate::terminal::{halt, plan, print, result};

const OUTPUT_LINES: usize = 10;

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

pub async fn run(args: Args) -> Result<Exit> {
    let session = Session::open_to_run(&args.target.place)?;
    let mut inputs = inputs(&session, args.target.id.as_deref(), args.flags.options()).await?;
    inputs.options = Options {
        notify: None,
        webhook: None,
        ..inputs.options.lasting()
    };
    let purpose = args.commit.as_deref().map_or(Purpose::CheckEnds, Purpose::Check);
    let draft = launch::prepare(&session, &inputs, purpose).await?;
    plan::print_carried(&draft.spec);

    let started = launch::start(&session, draft).await?;
    let id = BisectId { id: started.id.clone() };
    let unfinished = match follower::follow(&session, started, &inputs.options).await? {
        Some(status) if status.state() == State::Checked => return report(&session, &status).await,
        unfinished => unfinished,
    };

    // Nobody will resume a check.
    session.connection.bisects().cancel(id).await?;
    let Some(status) = unfinished else {
        return Ok(Exit::Interrupted);
    };
    if session.place.json {
        result::print(&session, &status);
    } else {
        out!("{}", halt::describe(&status.halt.unwrap_or_default()));
    }
    Ok(Exit::Halted)
}

/// With `--id`, or with no test of its own, a check takes a bisect's settings.
async fn inputs(session: &Session, id: Option<&str>, flags: Options) -> Result<Inputs> {
    let own = Inputs::new(session, flags.clone())?;
    let bisect = match id {
        Some(id) => {
            let named = session.list().await?.into_iter().find(|status| status.id == id);
            Some(named.ok_or_else(|| usage(format!("there is no bisect {id}")))?)
        }
        None if own.options.test.is_none() => session.latest().await?,
        None => None,
    };
    match bisect {
        Some(bisect) => Inputs::with_flags(session.repo_of(&bisect)?, Invocation::of(&bisect), flags),
        None => Ok(own),
    }
}

async fn report(session: &Session, status: &Status) -> Result<Exit> {
    let files = StepFiles::new(&session.connection, &status.id);
    let mut lines = Vec::new();
    let mut all_fine = true;
    for probe in status.probes.iter().filter(|probe| probe.counts) {
        all_fine &= is_fine(status.spec(), probe);
        lines.extend(explain(status.spec(), probe));
        let tail = files.tail(probe, OUTPUT_LINES).await?;
        lines.extend(tail.lines().map(|printed| format!("     | {printed}")));
    }
    let mut page = lines.join("\n");
    if session.is_fleet() || !all_fine {
        page += &format!("\n\nAll of the output: {}", session.command("output REV", &status.id));
    }

    if session.place.json {
        say!("{page}");
        out!("{:#}", status.to_json());
    } else {
        out!("{page}");
    }
    Ok(if all_fine { Exit::Success } else { Exit::Halted })
}

/// The verdict that the commit should have, if it is an end.
fn expected(spec: &Spec, probe: &Probe) -> Option<Verdict> {
    if probe.commit == spec.bad {
        Some(Verdict::Bad)
    } else {
        spec.good.contains(&probe.commit).then_some(Verdict::Good)
    }
}

/// Whether a bisect could go on after this result.
fn is_fine(spec: &Spec, probe: &Probe) -> bool {
    match expected(spec, probe) {
        // One number has no verdict yet.
        _ if probe.value.is_some() => true,
        // The tests that fail here too are set aside.
        Some(Verdict::Good) if probe.tests.is_some_and(|tests| tests.passed > 0) => true,
        Some(verdict) => probe.verdict() == verdict,
        None => probe.has_verdict(),
    }
}

fn explain(spec: &Spec, probe: &Probe) -> Vec<String> {
    let verdict = print::verdict(probe.verdict());
    let mut heading = format!("\n{verdict} {}", print::commit(&probe.commit, &probe.subject));
    if let Some(end) = expected(spec, probe) {
        heading += &format!(", the {} end", end.word());
    }
    let time = duration(probe.duration_ms);
    let reason = format!("     {}, after {time} on {}", text(&probe.reason), line(&probe.worker));

    let mut lines = vec![heading, reason];
    lines.extend(probe.overlays.iter().map(|name| format!("     with {}", line(name))));
    if !is_fine(spec, probe) {
        let unless = match probe.verdict() {
            Verdict::Good | Verdict::Bad => ", unless the test is flaky",
            _ => "",
        };
        lines.push(format!("     A bisect would halt here{unless}."));
    }
    lines
}
