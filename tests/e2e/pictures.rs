//! Verdicts by eye: `--compare-image`, and tests that only a person can judge.

use crate::support::history::{BUG, Plan};
use crate::support::json::{probes, text};
use crate::support::lab::Lab;
use crate::support::rendering::{BY_PICTURE, RENDER, rendering};
use crate::support::shell::{read, wait_until};

#[test]
fn a_rendering_change_is_found_through_noise_and_an_unknown_picture_is_asked_about() {
    let (lab, history) = rendering();
    let (mut ended, mut questions) = (lab.run(BY_PICTURE), 0);
    while ended.code == 4 {
        let asked = history.number(ended.halted("picture-unknown")["commit"].as_str().unwrap());
        assert!((20..46).contains(&asked));
        lab.call(if asked < 41 { "mark good" } else { "mark bad" }).exits(0);
        (ended, questions) = (lab.call("resume --json"), questions + 1);
    }
    let result = ended.found(&history[41]);
    assert_eq!(
        questions, 2,
        "a mark also stands for the pictures that are like its own"
    );
    history.assert_verdicts(&result, 41);
    lab.call(&format!("check {}", history[50]))
        .exits(0)
        .says("like the bad end's");
}

#[test]
fn an_unrelated_break_is_avoided_and_an_old_picture_is_never_judged() {
    let (lab, history) = Lab::of(Plan::new().line(
        64,
        &[
            (30, ("stripe", "x")),
            (35, ("stripe", "")),
            (47, ("blank", "x")),
            (50, ("blank", "")),
            (55, BUG),
        ],
    ));
    lab.write("repo/render.sh", RENDER.replacen('\n', "\n[ -e blank ] && exit\n", 1));
    for flags in ["-j 3", "--deterministic"] {
        let result = lab
            .run(&format!("--on-halt continue {flags} {BY_PICTURE}"))
            .found(&history[55]);
        for probe in probes(&result) {
            let draws_nothing = (47..50).contains(&history.number(text(&probe["commit"])));
            assert_eq!(probe["verdict"] == "skip", draws_nothing, "{probe}");
        }
    }
    // With one slot, the search is sure to come to a commit that draws nothing, after one that drew a picture.
    let status = lab.call("status --json").json();
    assert!(probes(&status).iter().any(|probe| probe["verdict"] == "skip"));

    lab.run(&format!("--bad {} {BY_PICTURE}", history[20]))
        .halted("bad-end-passes");
}

#[test]
fn while_a_person_judges_the_builds_for_either_answer_are_made() {
    let (lab, history) = Lab::planted(16, 11);
    for artifact in ["", "--artifact state"] {
        lab.write("builds", "");
        let job = lab.start_run(&format!(
            "--wait {artifact} --build 'echo $BISECT_COMMIT >>{}' --test 'exit 255'",
            lab.at("builds")
        ));
        wait_until("the first build", || !read(lab.at("builds")).is_empty());
        let mut built = None::<String>;
        for _ in 0..6 {
            let mut halt = serde_json::Value::Null;
            wait_until("a question, and the builds after it", || {
                let said = lab.call("status --json");
                halt = said.json()["halt"].clone();
                halt["reason"] == "exit-code" && !said.stderr.contains("building ahead")
            });
            let asked = text(&halt["commit"]);
            assert!(
                built.is_none_or(|built| built.contains(asked)),
                "the person waited for a build"
            );
            built = Some(read(lab.at("builds")));
            assert_eq!(built.as_ref().unwrap().matches(asked).count(), 1);
            lab.call(if history.number(asked) < 11 {
                "mark good"
            } else {
                "mark bad"
            })
            .exits(0);
        }
        job.wait().found(&history[11]);
    }
}
