//! What lies outside a step's checkout: the home folder, the user's own checkout, and the terminal.

use crate::support::fleet::Fleet;
use crate::support::history::{BUG, History, JUDGE, Plan};
use crate::support::json::notes;
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{quoted, read};

/// The file `version` changes at commits 10 and 20, and the bug comes between them.
fn releases(culprit: usize) -> (Lab, History) {
    let version = |at, text| (at, ("version", text));
    Lab::of(Plan::new().line(30, &[version(10, "2"), (culprit, BUG), version(20, "3")]))
}

/// Keeps the first `state` that it sees of each version.
fn through_cache(folder: &str) -> String {
    format!("entry={folder}/v$(cat version); mkdir -p {folder}; [ -e $entry ] || cp state $entry; cp $entry compiled")
}

#[test]
fn a_cache_in_the_home_folder_blames_nobody_innocent_and_stays() {
    for (culprit, slots) in [(12, 1), (18, 1), (14, 3)] {
        let (lab, history) = releases(culprit);
        lab.write("home/.renderer/settings", "mine");
        let cached = through_cache("$HOME/.renderer/shaders");
        let test = lab.test(&format!(
            "[ -e ~/.renderer/settings ] || exit 255; {cached}; ! grep -q broken compiled"
        ));
        // The second bisect finds the cache full.
        for _ in 0..2 {
            let result = lab.run(&format!("-j {slots} {test}")).found(&history[culprit]);
            assert!(notes(&result).contains(&"home-hidden"), "{result}");
        }
        assert_eq!(read(lab.at("home/.renderer/settings")), "mine");
        assert_eq!(read(lab.at("home/.renderer/shaders/v3")), "broken\n");
    }
}

#[test]
fn a_cache_that_the_user_has_filled_is_hidden_too_and_a_setups_files_are_not() {
    let (lab, history) = releases(16);
    lab.write("home/.renderer/shaders/v2", "broken\n");
    let cached = through_cache("$HOME/.renderer/shaders");
    lab.run(&lab.test(&format!("{cached}; ! grep -q broken compiled")))
        .found(&history[16]);

    let test = lab.test(&format!("[ -e ~/.tool ] || exit 255; touch ~/.seen-$$; {JUDGE}"));
    lab.run(&format!("--in-place --setup 'mkdir ~/.tool' {test}"))
        .found(&history[16]);
}

#[test]
fn a_builds_cache_is_found_on_an_agent_and_in_place() {
    let (lab, history) = releases(13);
    let steps = |name: &str| {
        let build = through_cache(&format!("$HOME/.cache/{name}"));
        format!("--build '{build}' --test '! grep -q broken compiled'")
    };
    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "--slots 1");
    lab.run(&format!("{} {}", fleet.client, steps("one")))
        .found(&history[13]);

    let result = lab.run(&format!("--in-place {}", steps("other"))).json();
    assert!(
        result["culprit"] == history[13] || result["state"] == "halted",
        "{result}"
    );
    assert!(notes(&result).contains(&"home-hidden"), "{result}");
}

#[test]
fn an_answer_is_not_verified_if_steps_run_code_from_the_users_checkout() {
    let checks = "#!/bin/sh\n[ $(sides) = 4 ]\n";
    let changes = [
        (1, ("bin/sides", "#!/bin/sh\necho 4\n")),
        (1, ("check", "#!/bin/sh\nsides\n")),
        (8, ("check", checks)),
        (24, ("bin/sides", "#!/bin/sh\necho 40\n")),
    ];
    let (lab, history) = Lab::of(Plan::new().line(30, &changes));
    let with_path = |words: &str| {
        let line = format!("PATH=$PWD/bin:$PATH exec {} {words} --json", quoted(BINARY));
        lab.spawn(&line).wait()
    };
    let ended = with_path(&format!("run --good {} --test ./check", history[1]));
    let result = ended.says("$PATH points into").says("bin/sides was read").json();
    assert_eq!(result["verified"], false);
    with_path("resume --in-place").found(&history[24]);

    // A file that the command names is meant to be today's.
    let todays = format!("PATH=bin:$PATH {}", lab.at("repo/check"));
    lab.call(&format!("run --json --good {} --test '{todays}'", history[1]))
        .found(&history[24]);
}

#[test]
fn an_answer_is_not_verified_if_steps_run_todays_build() {
    let changes = [
        (1, ("check", "true")),
        (6, ("check", "! $TOOL | grep broken")),
        (13, BUG),
    ];
    let (lab, history) = Lab::of(Plan::new().line(20, &changes));
    let tool = lab.write("repo/out/tool", "#!/bin/sh\necho broken\n");
    let build = r##"--build 'mkdir -p out; printf "#!/bin/sh\necho %s\n" $(cat state) >out/tool'"##;
    for flag in ["", "--deterministic"] {
        let line = format!(
            "run --json --good {} {flag} {build} --test 'TOOL={tool} sh check'",
            history[1]
        );
        assert_eq!(lab.call(&line).says("out/tool was read").json()["verified"], false);
    }
}

#[test]
fn what_the_checkouts_lack_is_named_in_the_result() {
    let (lab, history) = Lab::planted(10, 4);
    assert!(notes(&lab.run(&lab.test(JUDGE)).found(&history[4])).is_empty());

    lab.write("repo/.git/info/exclude", ".env\n");
    history.git("update-index --skip-worktree library");
    lab.write("kit/tool", "");
    for name in [".env", "library", "extra", "run.log"] {
        lab.write(&format!("repo/{name}"), "mine\n");
    }
    let ended = lab.run(&format!("--carry extra {}", lab.test(&format!("ls ../kit; {JUDGE}"))));
    let ended = ended
        .says("uncommitted edits to library.")
        .says("lack ../kit, .env, which");
    assert_eq!(notes(&ended.found(&history[4])), ["checkout-lacks"; 2]);
}

#[test]
fn a_halt_explains_a_missing_neighbour_and_a_script_that_cannot_start() {
    let (lab, history) = Lab::planted(10, 4);
    lab.write("toolkit/library", "x");
    let flags = format!("--build 'ls ../toolkit' {}", lab.test(JUDGE));
    lab.run(&flags).says("`--carry ../toolkit`").halted("end-untestable");
    lab.call("resume --json --carry ../toolkit").found(&history[4]);

    for (start, cause) in [
        ("#!/bin/sh\r\n", "Windows line ends"),
        ("#!/no/such/sh\n", "interpreter /no/such/sh"),
    ] {
        lab.write("repo/repro.sh", format!("{start}{JUDGE}\n"));
        lab.run("-- ./repro.sh").says(cause).halted("good-end-fails");
    }
}

#[test]
fn a_step_that_turns_to_the_terminal_is_refused_it() {
    let (lab, history) = Lab::planted(8, 5);
    let test = lab.test(&format!("(read -r password </dev/tty) && exit 255; {JUDGE}"));
    let line = quoted(&format!("{} run --good good {test}", quoted(BINARY)));
    let ended = lab
        .spawn(&format!("script -qec {line} {}", lab.at("typescript")))
        .wait();
    ended.exits(0).says(&history[5]);
}

#[test]
fn colours_and_a_change_of_unit_do_not_mislead() {
    let took = [
        (1, ("took", "400 ms")),
        (7, ("took", "990 ms")),
        (15, ("took", "1.02 s")),
    ];
    let (lab, history) = Lab::of(Plan::new().line(20, &took));
    let test = r#"--test 'printf "\033[1mtime\033[0m: \033[32m%s\033[0m\n" "$(cat took)"'"#;
    lab.call(&format!(
        "run --json --good {} --metric 'time: ([0-9.]+)' {test}",
        history[1]
    ))
    .found(&history[7]);
}

#[test]
#[ignore = "needs root, to stand for both a user and a container"]
fn outputs_that_only_root_can_remove_end_neither_a_bisect_nor_gc() {
    let (lab, history) = Lab::planted(12, 5);
    let user = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+chown --ambient-caps=+chown";
    let prepare = format!("cp {} ../polysect && chown -R 65534:65534 ..", quoted(BINARY));
    lab.spawn(&prepare).wait().exits(0);
    let call = |words: &str| {
        let home = lab.at("home");
        lab.spawn(&format!(
            "HOME={home} GIT_CONFIG_GLOBAL={home}/none {user} ../polysect {words}"
        ))
        .wait()
    };
    let build = "--build '[ -d out ] || { mkdir -p out/objects && touch out/objects/a && chown -R 0:0 out; }'";
    let ended = call(&format!("run --json --good good {build} {}", lab.test(JUDGE)));
    ended.says("removed only by root").found(&history[5]);
    call("gc").exits(0).says("could not be removed");
}
