//! The Markdown report, for pasting into an issue.

use polysect_client::invocation::command_to_repeat;
use polysect_client::{below, broken, causes, facts, summary};
use polysect_proto::{Cause, Commit, State, Status, Verdict, short};
use polysect_text::safe;

use super::print::MOST_LISTED;

const MOST_CANDIDATES: usize = 50;
const MOST_TESTS: usize = 50;

/// `output` is the end of what a failing run printed.
pub fn report(status: &Status, output: &str) -> String {
    let has_several = !status.culprits.is_empty();
    let mut paragraphs = match &status.culprit {
        Some(_) if has_several => vec![format!("## Found {}", causes::overview(status))],
        Some(culprit) => found(status, culprit),
        None => not_found(status),
    };
    paragraphs.extend(status.culprits.iter().flat_map(|cause| section_of(status, cause)));
    paragraphs.extend(way_down(status));
    for (heading, groups) in causes::unexplained(status) {
        let tests = causes::tests_of(groups).map(|(test, message)| format!("{}: {}", code(test), code(message)));
        paragraphs.extend([format!("### {heading}"), list_of_tests(tests)]);
    }
    if has_several || !status.unexplained.is_empty() {
        paragraphs.push("### About this bisect".to_owned());
    }
    paragraphs.extend(summary::findings(status));
    paragraphs.extend(summary::remarks(status));
    for note in &status.notes {
        paragraphs.push(format!("> **Note:** {}", code(&note.message)));
    }
    if let Some(model) = status.model.as_ref().filter(|model| !model.explanation.is_empty()) {
        let opinion = format!("{}\nTo mend it: {}", model.explanation, model.fix);
        paragraphs.push("In the model's opinion, which nothing has checked:".to_owned());
        paragraphs.push(block(&opinion, "text"));
    }
    if let Some(culprit) = status
        .culprit
        .as_ref()
        .filter(|culprit| !culprit.diff.is_empty() && !has_several)
    {
        paragraphs.push("The culprit's diff:".to_owned());
        paragraphs.push(block(&culprit.diff, "diff"));
        paragraphs.extend(summary::rest_of_diff(culprit));
    }
    if !output.is_empty() && !has_several {
        paragraphs.push("The end of the failure's output:".to_owned());
        paragraphs.push(block(output, "text"));
    }
    paragraphs.extend(method(status));
    paragraphs.join("\n\n")
}

fn found(status: &Status, culprit: &Commit) -> Vec<String> {
    let version = |hash: &str| status.spec().versions.get(hash).map(|version| code(version));
    let evidence = |role: &str, hash: &str| {
        let name = version(hash).unwrap_or(short(hash).to_owned());
        match summary::evidence(status, hash) {
            (Verdict::Unspecified, _) => format!("{role} {name} was not tested"),
            (verdict, grounds) => format!("{role} {name} is **{}**: {}", verdict.word(), code(&grounds)),
        }
    };
    let mut boundary = vec![evidence("The culprit", &culprit.hash)];
    boundary.extend(culprit.parents.iter().map(|parent| evidence("Its parent", parent)));
    let name = version(&culprit.hash);
    let mut paragraphs = vec![format!(
        "### {} is {}",
        name.as_ref().unwrap_or(&culprit.hash),
        summary::role(status)
    )];
    if name.is_none() {
        paragraphs.push(byline(culprit));
        paragraphs.push(list(culprit.files.iter().take(MOST_LISTED).map(|file| code(file))));
    }
    paragraphs.extend([format!("**{}.**", summary::assurance(status)), list(boundary)]);
    paragraphs
}

fn way_down(status: &Status) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for level in &status.below {
        paragraphs.push(code(&below::movement(level)));
        if let Some(culprit) = &level.culprit {
            paragraphs.push(format!("**{}** is the culprit in {}", culprit.hash, code(&level.path)));
            paragraphs.push(byline(culprit));
        }
        paragraphs.push(code(&below::finding(level)));
    }
    if let Some(hunks) = &status.hunks {
        paragraphs.push(code(&below::reduction(hunks)));
        paragraphs.extend((!hunks.diff.is_empty()).then(|| block(&String::from_utf8_lossy(&hunks.diff), "diff")));
    }
    if let Some(culprit) = status.culprit.as_ref().filter(|_| !paragraphs.is_empty()) {
        let scope = Some(below::scope(status)).filter(|scope| !scope.is_empty());
        let scope = scope.map(|scope| code(&scope)).unwrap_or_default();
        paragraphs.insert(0, format!("### Below {}{scope}", short(&culprit.hash)));
    }
    paragraphs
}

/// One of several culprits. It stands alone, so that it can be sent to the commit's author.
fn section_of(status: &Status, cause: &Cause) -> Vec<String> {
    let (spec, commit) = (status.spec(), cause.commit());
    let version = spec.versions.get(&commit.hash).map(|version| code(version));
    let name = version.as_ref().unwrap_or(&commit.hash);
    let mut paragraphs = vec![format!("### {name} {}", causes::deed(status, cause))];
    if version.is_none() {
        paragraphs.push(byline(commit));
    }
    if !cause.tests.is_empty() {
        paragraphs.push(list_of_tests(cause.tests.iter().map(|test| code(test))));
    }
    if !cause.message.is_empty() {
        paragraphs.push(format!("It fails with: {}", code(&cause.message)));
    }
    paragraphs.push(causes::evidence(status, cause).join(" "));
    if version.is_none() {
        let mut commands = vec![format!("git checkout {}", commit.hash)];
        commands.extend(
            cause
                .reverted
                .iter()
                .rev()
                .map(|hash| format!("git revert --no-commit -m 1 {hash}")),
        );
        let steps = spec.steps();
        commands.extend(
            [&steps.setup, &steps.build, &steps.test]
                .into_iter()
                .filter(|line| !line.is_empty())
                .cloned(),
        );
        paragraphs.extend(["To see it:".to_owned(), block(&commands.join("\n"), "sh")]);
    }
    paragraphs
}

fn byline(commit: &Commit) -> String {
    let date = summary::commit_date(commit);
    format!("{}  \nby {}, {date}", code(&commit.subject), code(&commit.author))
}

fn list_of_tests(mut tests: impl Iterator<Item = String>) -> String {
    let mut items: Vec<String> = tests.by_ref().take(MOST_TESTS).collect();
    items.extend(
        Some(tests.count())
            .filter(|&more| more > 0)
            .map(|more| format!("and {more} more")),
    );
    list(items)
}

fn not_found(status: &Status) -> Vec<String> {
    let is_listed = !facts::is_suite(status) || status.state() == State::Ambiguous;
    let candidates = status.candidates.iter().filter(|_| is_listed).take(MOST_CANDIDATES);
    let title = if status.culprits.is_empty() {
        "### No culprit yet"
    } else {
        "### Not finished"
    };
    let mut paragraphs = vec![title.to_owned(), code(&status.headline())];
    paragraphs.extend(summary::lead(status).map(|lead| code(&lead)));
    paragraphs.push(list(
        candidates.map(|each| format!("{} {}", short(&each.hash), code(&each.subject))),
    ));
    let stretches = broken::stretches(status);
    for stretch in &stretches {
        paragraphs.push(format!("{}:", stretch.title()));
        paragraphs.push(block(stretch.error(), "text"));
    }
    if !stretches.is_empty() {
        paragraphs.push(broken::REMEDY.to_owned());
    }
    paragraphs
}

/// How the commits were patched, where they ran, and how to repeat it all.
fn method(status: &Status) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for repair in &status.repairs {
        let (range, fix) = (code(&repair.range), repair.title());
        paragraphs.push(format!("The commits {range} were made testable with {fix}:"));
        paragraphs.push(block(&String::from_utf8_lossy(&repair.patch), "diff"));
    }
    let overlays = status.spec().fixes.iter().filter_map(|fix| fix.overlay.as_ref());
    let patches: Vec<String> = overlays.map(|overlay| code(&overlay.name)).collect();
    if !patches.is_empty() {
        paragraphs.push(format!("Patched with {}.", patches.join(", ")));
    }
    let workers: Vec<String> = facts::workers(&status.probes).into_iter().map(code).collect();
    if !workers.is_empty() {
        paragraphs.push(format!("Run on {}.", workers.join(", ")));
    }
    paragraphs.extend(summary::time_spent(status));
    paragraphs.push(format!("To repeat the bisect of these {} commits:", status.commits));
    paragraphs.push(block(&command_to_repeat(status), "sh"));
    paragraphs
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = items.into_iter().map(|item| format!("- {item}")).collect();
    lines.join("\n")
}

/// Other people's text goes into a code span, where it cannot link, mention anyone or become markup.
fn code(text: &str) -> String {
    let text = safe::line(text);
    let fence = fence(&text, 1);
    format!("{fence} {text} {fence}")
}

fn block(text: &str, language: &str) -> String {
    let text = safe::text(text);
    let fence = fence(&text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// More backticks than the text has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    let longest_row = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest_row + 1))
}
