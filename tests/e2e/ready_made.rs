//! Builds that exist already: `--prebuilt`, `--fetch` and `--versions`.

use crate::support::fleet::Fleet;
use crate::support::history::History;
use crate::support::json::{list, notes, text};
use crate::support::lab::Lab;
use crate::support::shell::{quoted, read};
use crate::support::sshd::Sshd;

const JUDGE_OUTPUT: &str = "! grep -q broken out/state";

/// The flags for nightlies of every 16th commit. `state` is the shell command that gives one's content.
fn nightlies(lab: &Lab, history: &History, last: usize, state: &str) -> String {
    let lines: String = (0..=last)
        .step_by(16)
        .map(|number| format!("{:.12} nightly\r\n", history[number]))
        .collect();
    let list = lab.write("list", format!("\u{feff}# ours\r\n{lines}\r\nnot-a-commit\r\n"));
    let fetch = format!("mkdir -p out && {state} >out/state");
    format!(
        "--prebuilt {list} --fetch {} {}",
        quoted(&fetch),
        lab.test(JUDGE_OUTPUT)
    )
}

fn build(lab: &Lab) -> String {
    format!(
        "--build 'echo $BISECT_COMMIT >>{}; mkdir -p out && cp state out/'",
        lab.at("builds")
    )
}

#[test]
fn only_the_last_gap_is_built_from_source_here_on_a_rig_and_in_a_fleet() {
    let (lab, history) = Lab::planted(256, 103);
    let (sshd, fleet) = (Sshd::new(&lab), Fleet::start(&lab));
    let _running = (sshd.start(), fleet.agent("a1", ""));
    let on_a_rig = format!("--artifact out {}", sshd.flags(&["rig1"]));
    for place in ["", &on_a_rig, &fleet.client] {
        lab.write("builds", "");
        let flags = format!(
            "{place} {} {}",
            nightlies(&lab, &history, 256, "cat state"),
            build(&lab)
        );
        lab.run(&flags)
            .says("line 20: not-a-commit")
            .says(" downloads")
            .found(&history[103]);
        let built: Vec<usize> = read(lab.at("builds"))
            .lines()
            .map(|hash| history.number(hash))
            .collect();
        let elsewhere = built.iter().filter(|number| !(97..112).contains(*number)).count();
        // While the rig tests, its builder works ahead.
        assert!(elsewhere == 0 || place == on_a_rig, "{built:?}");
    }
}

#[test]
fn with_no_build_the_answer_is_the_gap_and_a_build_then_closes_it() {
    let (lab, history) = Lab::planted(70, 40);
    let state = format!("[ $BISECT_COMMIT != {} ] && cat state", history[48]);
    let result = lab
        .run(&nightlies(&lab, &history, 70, &state))
        .exits(3)
        .says("resume --build")
        .json();
    let mut candidates: Vec<usize> = list(&result["candidates"])
        .iter()
        .map(|hash| history.number(text(hash)))
        .collect();
    candidates.sort();
    assert_eq!(candidates, Vec::from_iter(33..=64));
    assert_eq!(notes(&result), ["end-untested"]);
    lab.call(&format!("resume --json {}", build(&lab))).found(&history[40]);
}

#[test]
fn a_bug_that_only_the_nightlies_have_gets_no_commit_blamed() {
    let (lab, history) = Lab::planted(64, 100);
    let state = "if [ $(git rev-list --count HEAD) -gt 20 ]; then echo broken; fi";
    let ended = lab.run(&format!("{} {}", nightlies(&lab, &history, 64, state), build(&lab)));
    assert_eq!(notes(&ended.json()), ["prebuilt-distrusted"]);
    ended.halted("bad-end-passes");
    assert_eq!(
        lab.call("resume --json --build ''").exits(3).json()["candidates_left"],
        16
    );
}

#[test]
fn versions_need_no_repository_and_are_named_in_every_result() {
    let lab = Lab::new();
    let version = |number: usize| format!("shop/app:1.{number} $(it's)");
    lab.write(
        "versions",
        (0..30)
            .map(|number| version(number) + " # a comment\n")
            .collect::<String>(),
    );
    lab.write(
        "judge.sh",
        "#!/bin/sh\n[ \"$(cat out/app)\" = \"$BISECT_VERSION\" ] || exit 255\n[ $(tr -dc 0-9 <out/app) -lt 117 ]\n",
    );
    let flags = "--versions versions --fetch 'mkdir -p out; echo \"$BISECT_VERSION\" >out/app'";
    let (sshd, fleet) = (Sshd::new(&lab), Fleet::start(&lab));
    let _running = (sshd.start(), fleet.agent("a1", ""));
    let on_a_rig = format!("--artifact out {}", sshd.flags(&["rig1"]));
    for place in [&on_a_rig, &fleet.client, ""] {
        let ended = lab.call(&format!("run --json {place} {flags} --test ./judge.sh"));
        ended
            .says(&format!("{} is the first bad version", version(17)))
            .found(&version(17));
    }

    lab.call(&format!("mark skip {}", quoted(&version(16)))).exits(0);
    let candidates = &lab.call("resume --json").exits(3).json()["candidates"];
    assert_eq!(list(candidates), &[version(16), version(17)]);
    let backwards = format!(
        "run --json --find fix --skip {} {flags} --test '! ./judge.sh'",
        quoted(&version(15))
    );
    lab.call(&backwards).found(&version(17));
}

#[test]
fn mistakes_in_the_lists_and_their_flags_are_named() {
    let (lab, _) = Lab::planted(4, 2);
    let long: String = (0..=10_000).map(|number| format!("{number}\n")).collect();
    for (content, flags, cause) in [
        ("1\n2\n1\n", "--versions ../list", "lines 1 and 3"),
        ("1\n", "--versions ../list", "at least two"),
        (
            "[\n\"1\",\n\"2\"\n]\n",
            "--versions ../list",
            "line 1 looks like a table or JSON",
        ),
        (&long, "--versions ../list", "the limit is 10000"),
        ("1\n2\n", "--versions ../list --good 3", "`3` is not a line of list"),
        ("1\n2\n", "--versions ../list --pick 2", "--pick needs a repository"),
        ("main\n", "--good good --prebuilt ../list", "give --fetch"),
        ("main\n", "--good good --fetch true", "give --prebuilt"),
        (
            "nothing\n",
            "--good good --prebuilt ../list --fetch true",
            "no line names a commit",
        ),
    ] {
        lab.write("list", content);
        lab.call(&format!("run {flags} --test true")).refused(cause);
    }
}
