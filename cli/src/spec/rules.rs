//! The parts of a spec that need no repository: commands, rules and placement.

use std::path::{Component, Path};

use anyhow::Result;
use polysect_proto::{Placement, Rules, Steps, Verdict};
use polysect_store::scan;

use crate::error::usage;
use crate::options::Options;
use crate::values::millis;

/// The value's place among the words allowed; zero if it is not given.
fn choice(flag: &str, value: &Option<String>, words: &[&str]) -> Result<usize> {
    let Some(value) = value else { return Ok(0) };
    let named: Vec<&str> = words.iter().copied().filter(|word| !word.is_empty()).collect();
    words
        .iter()
        .position(|word| word == value)
        .ok_or_else(|| usage(format!("{flag} takes {}, not `{value}`", named.join(" or "))))
}

fn pattern(flag: &str, text: &Option<String>) -> Result<String> {
    let Some(text) = text.clone().filter(|text| !text.is_empty()) else {
        return Ok(String::new());
    };
    let regex = scan::compile(&text)
        .map_err(|error| usage(format!("{flag}: `{text}` is not a regular expression\n{error}")))?;
    if flag == "--metric" && regex.captures_len() < 2 {
        return Err(usage(format!(
            "--metric: `{text}` needs a group round the number, as in 'took ([0-9.]+) ms'"
        )));
    }
    Ok(text)
}

fn exit_rule(text: &String) -> Result<(u32, i32)> {
    let rule = text.split_once('=').and_then(|(code, word)| {
        let verdict = [Verdict::Good, Verdict::Bad, Verdict::Skip, Verdict::Halt]
            .into_iter()
            .find(|verdict| verdict.word() == word.trim())?;
        Some((code.trim().parse::<u8>().ok()?.into(), verdict.into()))
    });
    rule.ok_or_else(|| {
        usage(format!(
            "--exit: `{text}` is not of the form CODE=good|bad|skip|halt, with a code from 0 to 255"
        ))
    })
}

fn artifact(text: &String) -> Result<String> {
    let parts: Vec<_> = Path::new(text)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    match parts.iter().all(|part| matches!(part, Component::Normal(_))) {
        true if parts.is_empty() => Ok(".".to_owned()),
        true => Ok(parts
            .iter()
            .collect::<std::path::PathBuf>()
            .to_string_lossy()
            .into_owned()),
        false => Err(usage(format!(
            "--artifact: `{text}` must lie inside the checkout, and be given from its root"
        ))),
    }
}

pub fn read(options: &Options, fleet: bool) -> Result<(Steps, Rules, Placement)> {
    let line = |line: &Option<String>| line.clone().unwrap_or_default();
    let reboots = options.reboot.unwrap_or(options.reboot_with.is_some());
    let slow_return = reboots || options.rig_reset.is_some();
    let steps = Steps {
        setup: line(&options.setup),
        build: line(&options.build),
        test: line(&options.test),
        build_timeout_ms: millis("--build-timeout", &options.build_timeout)?,
        test_timeout_ms: millis("--timeout", &options.timeout)?,
        artifacts: options.artifact.iter().map(artifact).collect::<Result<_>>()?,
        bad_if: pattern("--bad-if", &options.bad_if)?,
        good_if: pattern("--good-if", &options.good_if)?,
        metric: pattern("--metric", &options.metric)?,
        picture: line(&options.compare_image),
        rig_health: line(&options.rig_health),
        install: line(&options.install),
        reboot: if reboots {
            options
                .reboot_with
                .clone()
                .unwrap_or("reboot || sudo -n reboot".to_owned())
        } else {
            String::new()
        },
        rig_runs: line(&options.rig_runs),
        rig_reset: line(&options.rig_reset),
        rig_wait_ms: millis(
            "--rig-wait",
            &options
                .rig_wait
                .clone()
                .or(Some(if slow_return { "5m" } else { "1m" }.to_owned())),
        )?,
        ..Steps::default()
    };
    let on_timeout = [Verdict::Unspecified, Verdict::Bad, Verdict::Skip, Verdict::Halt];
    let rules = Rules {
        exits: options.exit.iter().map(exit_rule).collect::<Result<_>>()?,
        on_timeout: on_timeout[choice("--on-timeout", &options.on_timeout, &["", "bad", "skip", "halt"])?].into(),
        continue_on_halt: choice("--on-halt", &options.on_halt, &["stop", "continue"])? == 1,
        rig_lost_is_bad: choice("--on-rig-lost", &options.on_rig_lost, &["retry", "bad"])? == 1,
    };

    let for_rigs = [&steps.install, &steps.reboot, &steps.rig_runs]
        .iter()
        .any(|line| !line.is_empty());
    let rigs = for_rigs || !options.ssh.is_empty();
    let apart = !options.build_on.is_empty() && !options.test_on.is_empty() && options.build_on != options.test_on;
    let mistakes = [
        (
            steps.test.trim().is_empty() && options.llm_url.as_ref().is_none_or(String::is_empty),
            "give the test, as `-- PROGRAM ARG…` or with --test LINE",
        ),
        (
            !steps.picture.is_empty() && (!steps.metric.is_empty() || options.good.iter().any(|end| end == "auto")),
            "--compare-image needs a good end's picture to compare with, so it goes with neither --metric nor `--good auto`",
        ),
        (
            Path::new(&steps.picture).is_absolute(),
            "--compare-image takes a path from the checkout's root, or one that starts with $BISECT_OUT/",
        ),
        (options.jobs == Some(0), "-j must be at least 1"),
        (options.max_runs == Some(0), "--max-runs must be at least 1"),
        (
            fleet && !options.ssh.is_empty(),
            "with a fleet, rigs belong to agents: give --ssh to `polysect agent`, and choose rigs with --test-on",
        ),
        (
            !fleet && options.detach,
            "--detach needs a fleet to leave the bisect to; give --coordinator",
        ),
        (
            !fleet && options.build_on.len() + options.test_on.len() > 0,
            "--build-on and --test-on choose a fleet's agents; give --coordinator",
        ),
        (
            !fleet
                && options.ssh.is_empty()
                && (for_rigs || options.rig_health.is_some() || options.rig_reset.is_some()),
            "--install, --reboot and the --rig flags are for rigs; name one with --ssh",
        ),
        (
            (rigs || apart) && !steps.build.is_empty() && steps.artifacts.is_empty(),
            "the test runs on another machine than the build, so name what it needs with --artifact",
        ),
    ];
    if let Some((_, mistake)) = mistakes.into_iter().find(|(made, _)| *made) {
        return Err(usage(mistake));
    }
    // A local agent's slots are limit enough.
    let most_steps = options.jobs.map_or(0, |jobs| {
        if fleet {
            jobs
        } else {
            jobs.max(options.ssh.len() as u32)
        }
    });
    Ok((
        steps,
        rules,
        Placement {
            build_on: options.build_on.clone(),
            test_on: options.test_on.clone(),
            rigs,
            most_steps,
            attended: fleet || options.wait || crate::follow::is_attended(),
        },
    ))
}
