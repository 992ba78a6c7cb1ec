//! `dataset`, `label` and `eval`.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fleet::Fleet;
use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::http::{Request, Server};
use crate::support::json::{list, number, text};
use crate::support::lab::{BINARY, Lab};
use crate::support::model::{completion, model_flags, prompt, queue_of_three, rightly, verdict, with_head_start};
use crate::support::shell::{quoted, sh, wait_until};

fn dataset(lab: &Lab, flags: &str) -> Vec<Value> {
    lab.call(&format!("dataset {flags}"))
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_dataset_has_the_prompts_that_were_sent_and_the_marks_that_were_proved() {
    let (lab, history) = Lab::planted(64, 23);
    let model = Server::start(0, |number, request| {
        if number == 0 {
            completion(&verdict(false))
        } else {
            rightly(request)
        }
    });
    with_head_start(&lab, &model, "").found(&history[23]);
    lab.call(&format!("mark bad {}", history[23])).exits(0);
    lab.call("resume --json").found(&history[23]);
    lab.call("gc").exits(0);
    let (rows, tested) = (dataset(&lab, ""), lab.runs());
    for row in &rows {
        let (commit, answer) = (
            text(&row["commit"]),
            serde_json::from_str::<Value>(text(&row["messages"][2]["content"])).unwrap(),
        );
        assert_eq!(row["mark"], if history.number(commit) < 23 { "good" } else { "bad" });
        assert_eq!(
            (&answer["bisect_mark"], answer.as_object().unwrap().len()),
            (&row["mark"], 9)
        );
        assert_eq!(row["source"] == "human", commit == history[23]);
        assert_eq!(row["source"] == "llm", tested.iter().all(|(other, _)| other != commit));
    }
    let exported: HashSet<String> = rows
        .iter()
        .map(|row| json!(list(&row["messages"])[..2]).to_string())
        .collect();
    let sent: Vec<String> = model
        .requests()
        .iter()
        .map(|request| request.body["messages"].to_string())
        .collect();
    assert!(sent.len() > 1 && sent[1..].iter().all(|chat| exported.contains(chat)));

    let brief = dataset(&lab, "--llm-brief --source human");
    assert!(
        !brief.is_empty()
            && brief
                .iter()
                .all(|row| row["messages"][2]["content"] == r#"{"bisect_mark":"bad"}"#)
    );
    lab.run(&format!("--llm-brief {}", model_flags(&model))).exits(0);
    assert_eq!(
        model.requests().last().unwrap().body["messages"][0],
        brief[0]["messages"][0]
    );
    lab.call("dataset --id none").refused("no bisect none");
    lab.call("dataset --test-share 2").refused("--test-share");
}

#[test]
fn no_culprit_is_on_both_sides_of_the_split_and_a_fleet_exports_too() {
    let marks: Vec<String> = (1..=8).map(|number| format!("mark{number}")).collect();
    let changes: Vec<_> = marks
        .iter()
        .zip(1..)
        .map(|(name, at)| (at, (name.as_str(), "x")))
        .collect();
    let (lab, _) = Lab::of(Plan::new().line(9, &changes));
    let fleet = Fleet::start(&lab);
    let (_agent, mut culprits) = (fleet.agent("a1", "--slots 2"), HashMap::new());
    for (mark, symptom) in marks.iter().chain(&marks[..4]).zip(0..) {
        let result = lab
            .run(&format!(
                "{} --deterministic --symptom s{symptom} --test '[ ! -e {mark} ]'",
                fleet.client
            ))
            .exits(0)
            .json();
        culprits.insert(text(&result["id"]).to_owned(), text(&result["culprit"]).to_owned());
    }
    lab.run(&format!("{} --test 'exit 255'", fleet.client))
        .halted("exit-code");
    let mut sides = HashMap::new();
    for row in dataset(&lab, &format!("--test-share 0.5 {}", fleet.client)) {
        assert_eq!(
            *sides
                .entry(&culprits[text(&row["bisect"])])
                .or_insert(row["split"].clone()),
            row["split"]
        );
    }
    assert_eq!(
        (
            sides.len(),
            sides.values().map(Value::to_string).collect::<HashSet<_>>().len()
        ),
        (8, 2)
    );
}

#[test]
fn sure_labels_pass_and_a_correction_is_shown_to_the_model_for_the_rest_of_the_queue() {
    let (lab, history, model) = queue_of_three();
    let label = |words: &str| lab.call(&format!("label {words} --json")).exits(0).json();
    let states = || {
        label("list --all")
            .as_array()
            .unwrap()
            .iter()
            .map(|label| text(&label["state"]).to_owned())
            .collect::<Vec<_>>()
    };
    let all = label(&format!("--good good {}", model_flags(&model)));
    assert_eq!(states(), ["passed", "queued", "passed", "queued", "passed", "queued"]);
    assert_eq!(
        [&all[2]["confidence"], &all[4]["consistency"], &all[1]["consistency"]],
        [0.9, 1.0, 0.6]
    );
    assert_eq!(model.requests().len(), 2 + 4 * 5);
    label(&format!("--good good {}", model_flags(&model)));
    assert_eq!(model.requests().len(), 22, "nothing is asked twice");

    assert_eq!(label(&format!("correct {}", text(&all[1]["id"])))["mark"], "bad");
    let shown = model.requests()[22].body["messages"].clone();
    assert!(
        text(&shown[1]["content"]).contains("+round tax <b>down")
            && text(&shown[2]["content"]).ends_with(r#""bisect_mark":"bad"}"#)
    );
    assert_eq!(states()[1..], ["corrected", "passed", "passed", "passed", "queued"]);
    label(&format!("discard {}", text(&all[0]["id"])));
    label(&format!("accept {}", &text(&all[2]["id"])[..6]));
    let rows = dataset(&lab, "");
    let mut exported: Vec<_> = rows
        .iter()
        .map(|row| {
            (
                history.number(text(&row["commit"])),
                text(&row["source"]),
                text(&row["mark"]),
            )
        })
        .collect();
    exported.sort();
    assert_eq!(
        exported,
        [
            (2, "human", "bad"),
            (3, "human", "bad"),
            (4, "llm", "bad"),
            (5, "llm", "good")
        ]
    );
    assert!(rows.iter().all(|row| list(&row["messages"]).len() == 3));

    let terminal = lab.spawn(&format!(
        "exec script -qec {} /dev/null",
        quoted(&format!("{BINARY} label review"))
    ));
    wait_until("the question", || terminal.stdout().contains("[d]iscard"));
    std::io::Write::write_all(&mut terminal.child.stdin.as_ref().unwrap(), b"a\n").unwrap();
    terminal.wait().exits(0).says("+floor tax");
    assert_eq!(states()[5], "accepted");
    lab.call("label accept nothing").refused("no label nothing");
    lab.call("label --good good").refused("--symptom");
}

#[test]
fn a_verdict_that_tests_refuted_becomes_an_example_and_a_dead_model_loses_no_label() {
    let (lab, history) = Lab::of(Plan::new().line(8, &[(3, BUG), (8, ("state", "broken twice\n"))]));
    with_head_start(&lab, &Server::start(0, |_, _| completion(&verdict(false))), "").found(&history[3]);
    let model = Server::start(0, |number, request| {
        if number == 4 {
            ("401 -", "no".to_owned())
        } else {
            rightly(request)
        }
    });
    let label = || lab.call(&format!("label --json --good good {}", model_flags(&model)));
    label().exits(1).says("401").says("kept");
    assert_eq!(
        (
            label().exits(0).json().as_array().unwrap().len(),
            model.requests().len()
        ),
        (8, 9)
    );
    let shown = model.requests()[8].body["messages"].clone();
    assert!(
        text(&shown[1]["content"]).contains("+broken") && text(&shown[2]["content"]).contains(r#""bisect_mark":"bad""#)
    );
}

fn judge(request: &Request) -> bool {
    prompt(request).contains("+broken")
}

#[test]
fn with_a_tenth_of_its_answers_wrong_a_model_alone_is_right_far_more_often_than_plain_bisection() {
    let (lab, mut cases) = (Lab::new(), String::new());
    for (culprit, number) in (3..256).step_by(6).take(40).zip(0..) {
        let history = Plan::new()
            .line(256, &[(culprit, BUG)])
            .write(&lab.root.join(format!("set/{number}")));
        cases += &format!(
            "{}\r\n",
            json!({"repo": number.to_string(), "good": "good", "culprit": history[culprit], "symptom": "it misbehaves", "category": "all"})
        );
    }
    lab.write("set/cases.jsonl", format!("\u{feff}{cases}\n"));
    let luck = Mutex::new(fastrand::Rng::with_seed(1));
    let model = Server::start(0, move |_, request| {
        completion(&verdict(judge(request) != (luck.lock().unwrap().f64() < 0.1)))
    });
    let report = lab
        .call(&format!(
            "eval --json --set set --llm-url http://127.0.0.1:{} --llm-model m",
            model.port
        ))
        .exits(0)
        .json();
    let (summary, right) = (&report["models"][0], |way: usize| {
        report["models"][0]["ways"][way]["right"].as_u64().unwrap()
    });
    assert!(
        right(0) <= 26 && right(1) >= 38 && right(2) == 40,
        "{}",
        summary["ways"]
    );
    assert!(summary["calibration_error"].as_f64().unwrap() < 0.04 && summary["calibration"][0]["from"] == 0.8);
    assert!(number(&summary["test_runs_with"]) < number(&summary["test_runs_without"]));
    assert_eq!(summary["ways"][0]["tokens_per_step"], 110.0);
}

#[test]
fn merged_with_tests_a_model_that_guesses_is_right_on_the_bundled_set_and_an_evaluation_goes_on_where_it_stopped() {
    let (lab, down) = (Lab::new(), Arc::new(AtomicBool::new(true)));
    let is_down = down.clone();
    let model = Server::start(0, move |number, _| {
        match number > 200 && is_down.load(Ordering::Relaxed) {
            true => ("403 -", String::new()),
            false => completion(&verdict(fastrand::Rng::with_seed(number as u64).bool())),
        }
    });
    let eval = || {
        lab.call(&format!(
            "eval --json --llm-max-requests 12 --llm-url http://127.0.0.1:{} --llm-model coin",
            model.port
        ))
    };
    eval().exits(1).says("403").says("the same command goes on");
    down.store(false, Ordering::Relaxed);
    let summary = eval().exits(0).says("were done earlier").json()["models"][0].clone();
    assert_eq!(
        summary["ways"][2]["right_by_category"]
            .as_object()
            .unwrap()
            .values()
            .collect::<Vec<_>>(),
        [4; 9]
    );
    let cases = list(&summary["cases"]);
    assert!(cases.iter().all(|case| !list(&case["merged"]["steps"]).is_empty()));
    assert!(
        cases
            .iter()
            .any(|case| number(&case["merged"]["test_runs"]) != number(&case["tests_only"]["test_runs"])),
        "its answers are used"
    );
}

#[test]
fn two_models_are_compared_on_the_users_own_bisects() {
    let lab = Lab::new();
    for culprit in 3..9 {
        let history = Plan::new()
            .line(12, &[(culprit, BUG)])
            .write(&lab.root.join(format!("r{culprit}")));
        lab.run(&format!("--repo r{culprit} --deterministic {}", lab.test(JUDGE)))
            .found(&history[culprit]);
    }
    lab.forget_runs();
    let model = Server::start(0, |_, request| {
        completion(&verdict(request.body["model"] == "fool" || judge(request)))
    });
    let models = format!(
        "--llm-url http://127.0.0.1:{} --llm-model fool --llm-model sage",
        model.port
    );
    let report = lab.call(&format!("eval --json --set own {models}")).exits(0).json();
    assert_eq!(
        report["comparison"][0],
        json!({"way": "plain", "measure": "success", "better": 6, "worse": 0, "statistic": 0.0, "p": 0.03125})
    );
    assert_eq!(
        (&report["models"][0]["ways"][1]["undecided"], lab.runs().len()),
        (&6.into(), 0)
    );
    let asked = model.requests().len();
    lab.call(&format!("eval --set own --reuse {models}"))
        .exits(0)
        .says("significant");
    assert_eq!(model.requests().len(), asked);
    lab.call(&format!("eval --set own {models}")).exits(0);
    assert_eq!(model.requests().len(), 2 * asked);

    lab.call("eval --set training --write made").exits(0);
    let case: Value = serde_json::from_str(&sh(&lab.root, "head -1 made/cases.jsonl")).unwrap();
    lab.call(&format!("run --json --repo made/{}", text(&case["repo"])))
        .found(text(&case["culprit"]));
    lab.call("eval --write made").refused("empty folder");
    lab.write(
        "wrong.jsonl",
        r#"{"repo": "r3", "good": "main~2", "culprit": "main~5", "symptom": "x"}"#,
    );
    lab.call(&format!("eval --set wrong.jsonl {models}"))
        .refused("line 1: its culprit is not between its ends");
}
