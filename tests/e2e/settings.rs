//! The file, the environment, and bad input.

use crate::support::history::JUDGE;
use crate::support::lab::{BINARY, Lab};

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let (lab, history) = Lab::planted(30, 12);
    lab.write(
        "repo/polysect.toml",
        format!(
            "\u{feff}good = \"good\"\r\nbad = '{}'\r\njobs = 2\r\ntimeout = 90\r\nskip = []\r\ntest = '{JUDGE}'\r\n",
            history[20]
        ),
    );
    let commits = |environment: &str, flags: &str| {
        lab.spawn(&format!("{environment} {BINARY} run --json {flags}"))
            .wait()
            .found(&history[12])["commits"]
            .clone()
    };
    let environment = format!(
        "POLYSECT_OTHER=x POLYSECT_JOBS=3 POLYSECT_DETERMINISTIC=true POLYSECT_BAD={}",
        history[25]
    );
    assert_eq!(
        [
            commits("", ""),
            commits(&environment, ""),
            commits(&environment, "--bad main")
        ],
        [20, 25, 30]
    );
}

#[test]
fn mistakes_are_refused_by_name_before_anything_runs() {
    let (lab, _) = Lab::planted(10, 4);
    let test = lab.test(JUDGE);
    let config = |name: &str, text: &str| format!("--config {}", lab.write(name, text));
    let mistakes = [
        ("--good nowhere".to_owned(), "nowhere"),
        ("--bad good".to_owned(), "same commit"),
        ("--good main --bad good~0 --find bug".to_owned(), "same commit"),
        ("--bad-if '(open'".to_owned(), "(open"),
        ("--metric took".to_owned(), "group"),
        ("--patch good..main=missing.patch".to_owned(), "missing.patch"),
        (
            format!("--patch good..main={}", lab.write("prose", "no patch\n")),
            "not a patch",
        ),
        ("--pick nowhere".to_owned(), "`nowhere` names no commit"),
        ("--skip=--all".to_owned(), "--all"),
        ("--exit 3=maybe".to_owned(), "3=maybe"),
        ("--timeout soon".to_owned(), "soon"),
        ("--confidence 99".to_owned(), "--confidence"),
        ("-j 0".to_owned(), "-j"),
        ("--carry absent".to_owned(), "absent"),
        ("--artifact ../up".to_owned(), "../up"),
        ("--ssh=-oProxyCommand".to_owned(), "HOST"),
        ("--reboot".to_owned(), "--ssh"),
        ("--detach".to_owned(), "--coordinator"),
        (format!("--repo {}", lab.at("nowhere")), "nowhere"),
        (config("typo.toml", "bad_iff = 'x'"), "did you mean `bad_if`"),
        (config("type.toml", "\njobs = 2.5"), "line 2"),
    ];
    for (flags, named) in mistakes {
        lab.run(&format!("{flags} {test}")).refused(named);
    }
    lab.call(&format!("run --good main --bad good {test}"))
        .refused("--find fix");
    lab.run("").refused("--test");
    lab.call("status").refused("no bisect");
    lab.call("status --id 0000").refused("0000");
    assert_eq!(lab.runs(), []);
}

#[test]
fn the_bundled_example_finds_its_bug() {
    let lab = Lab::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/demo.sh");
    lab.spawn(&format!("POLYSECT={BINARY} {example}"))
        .wait()
        .exits(0)
        .says("(\"Round the tax once, at the end\")")
        .says("they got a part of");
}
