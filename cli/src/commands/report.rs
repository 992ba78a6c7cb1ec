//! `polysect report`.

use anyhow::Result;
use polysect_proto::{Status, Verdict, short};

use super::output;
use crate::options::Target;
use crate::session::Session;
use crate::show::{self, result, summary};
use crate::web;

const OUTPUT_LINES: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  polysect report | xclip\n  polysect report --format html >bisect.html")]
pub struct Args {
    #[arg(long, value_parser = ["markdown", "html"], default_value = "markdown")]
    format: String,
    #[command(flatten)]
    target: Target,
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .map_or(least, |most| least.max(most + 1)),
    )
}

/// Other people's text goes into a code span, where it can neither link, mention anyone, nor become markup.
fn code(text: &str) -> String {
    let text = show::line(text);
    format!("{0} {text} {0}", fence(&text, 1))
}

fn block(text: &str, language: &str) -> String {
    let text = show::text(text);
    format!("{0}{language}\n{1}\n{0}", fence(&text, 3), text.trim_end())
}

fn markdown(status: &Status, output: &str) -> String {
    let (spec, mut parts) = (status.spec(), Vec::new());
    let list = |items: Vec<String>| {
        items
            .iter()
            .map(|item| format!("- {item}"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    match &status.culprit {
        Some(culprit) => {
            parts.push(format!("### {} is {}", culprit.hash, summary::role(status)));
            parts.push(format!(
                "{}  \nby {}, {}",
                code(&culprit.subject),
                code(&culprit.author),
                result::date(culprit.time.max(0) as u64)
            ));
            parts.push(list(culprit.files.iter().take(15).map(|file| code(file)).collect()));
            parts.push(format!("**{}.**", summary::assurance(status)));
            let sides = [("The culprit", &culprit.hash)]
                .into_iter()
                .chain(culprit.parents.iter().map(|parent| ("Its parent", parent)));
            let side = |(role, hash): (&str, &String)| match summary::evidence(status, hash) {
                (Verdict::Unspecified, _) => format!("{role} {} was not tested", short(hash)),
                (verdict, how) => format!("{role} {} is **{}**: {}", short(hash), verdict.word(), code(&how)),
            };
            parts.push(list(sides.map(side).collect()));
        }
        None => {
            parts.push(format!("### No culprit yet\n\n{}", code(&status.headline())));
            parts.push(list(
                status
                    .candidates
                    .iter()
                    .take(50)
                    .map(|candidate| format!("{} {}", short(&candidate.hash), code(&candidate.subject)))
                    .collect(),
            ));
        }
    }
    parts.extend(summary::findings(status).into_iter().chain(summary::remarks(status)));
    parts.extend(
        status
            .notes
            .iter()
            .map(|note| format!("> **Note:** {}", code(&note.message))),
    );
    if let Some(model) = status.model.as_ref().filter(|model| !model.explanation.is_empty()) {
        parts.push(format!(
            "In the model's opinion, which nothing has checked:\n\n{}",
            block(&format!("{}\nTo mend it: {}", model.explanation, model.fix), "text")
        ));
    }
    parts
        .extend((!output.is_empty()).then(|| format!("The end of the failure's output:\n\n{}", block(output, "text"))));
    for repair in &status.repairs {
        parts.push(format!(
            "The commits {} were made testable with a part of {}:\n\n{}",
            code(&repair.range),
            short(&repair.fix),
            block(&String::from_utf8_lossy(&repair.patch), "diff")
        ));
    }
    let patches: Vec<String> = spec
        .fixes
        .iter()
        .filter_map(|fix| fix.overlay.as_ref())
        .map(|overlay| code(&overlay.name))
        .collect();
    parts.extend((!patches.is_empty()).then(|| format!("Patched with {}.", patches.join(", "))));
    let machines: Vec<String> = summary::workers(&status.probes).into_iter().map(code).collect();
    parts.extend((!machines.is_empty()).then(|| format!("Run on {}.", machines.join(", "))));
    parts.push(format!(
        "To repeat the bisect of these {} commits:\n\n{}",
        status.commits,
        block(&summary::command(status), "sh")
    ));
    parts.join("\n\n")
}

pub async fn run(args: Args) -> Result<()> {
    let (session, status) = Session::find(&args.target, false).await?;
    let status = session.as_shown(status);
    let failed = || {
        status
            .probes
            .iter()
            .filter(|probe| probe.number > 0 && probe.verdict() == Verdict::Bad)
    };
    let at_culprit = failed().rfind(|probe| {
        status
            .culprit
            .as_ref()
            .is_some_and(|culprit| culprit.hash == probe.commit)
    });
    let output = match at_culprit.or(failed().next()) {
        Some(probe) => output::tail(&session, &status, probe, OUTPUT_LINES).await?,
        None => String::new(),
    };
    match args.format.as_str() {
        "html" => out!("{}", web::report(&session.connection, &status, &output).await),
        _ => out!("{}", markdown(&status, &output)),
    }
    Ok(())
}
