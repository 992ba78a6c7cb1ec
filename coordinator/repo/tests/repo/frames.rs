use crate::repo::Repo;

/// The frames of `output` in a tree of these files, both as words.
fn frames(files: &str, output: &str) -> String {
    let repo = Repo::new();
    let tip = repo.commit(&files.split(' ').map(|path| (path, "")).collect::<Vec<_>>());
    let frames = repo.blame().frames(&tip, output).unwrap();
    frames
        .iter()
        .map(|frame| format!("{}:{}", frame.path, frame.line))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn python() {
    let output = r#"Traceback (most recent call last):
  File "/my work/run.py", line 3, in <module>
    main()
  File "/venv/lib/python3.12/site-packages/app/core.py", line 20, in main
  File "/venv/lib/python3.12/site-packages/other/run.py", line 1, in go
  File "/usr/lib/python3.12/json/decoder.py", line 9, in decode
KeyError: 1

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/my work/run.py", line 5, in <module>
  File "/my work/run.py", line 8, in report
"#;
    assert_eq!(
        frames("run.py decoder.py src/app/core.py", output),
        "src/app/core.py:20 run.py:3 run.py:8 run.py:5"
    );
    let crash = "Stack (most recent call first):\n  File \"a.py\", line 2 in f\n  File \"a.py\", line 7 in g\n";
    assert_eq!(frames("a.py", crash), "a.py:2 a.py:7");
}

#[test]
fn pytest() {
    let output = "____ test_a ____\n>   f()\n\ntests/test_a.py:4: \n_ _ _ _ _ _\napp/a.py:7: in f\n    g()\n\
                  _ _ _ _ _ _\nE   ValueError\n\n\x1b[1mapp/a.py\x1b[0m:9: ValueError\n\
                  ____ test_b ____\ntests/test_a.py:14: AssertionError\n";
    assert_eq!(
        frames("app/a.py tests/test_a.py", output),
        "app/a.py:9 app/a.py:7 tests/test_a.py:4 tests/test_a.py:14"
    );
}

#[test]
fn rust() {
    let output = "thread 'main' panicked at core/src/lib.rs:5:9:
   0: std::panicking::begin_panic
             at /rustc/0123abc/library/std/src/lib.rs:665:5
             at /home/u/.cargo/registry/src/index/dep-1.0.0/src/lib.rs:1:1
             at ./core/src/lib.rs:5:9
             at ./src/lib.rs:30:5";
    assert_eq!(
        frames("src/lib.rs core/src/lib.rs", output),
        "core/src/lib.rs:5 src/lib.rs:30"
    );
}

#[test]
fn java_and_kotlin() {
    let output = "java.lang.IllegalStateException
\tat app//a.b.C$Inner.<init>(C.java:12)
\tat a.b.ui.MainKt.main(Main.kt:3)
Caused by: java.lang.NullPointerException
\tat java.base/java.util.List.of(List.java:9)
\tat a.c.C.lambda$run$0(C.java:40)
\tat other.C.m(C.java:1)";
    let files = "src/a/b/C.java src/a/c/C.java src/a/List.java kotlin/ui/Main.kt";
    assert_eq!(
        frames(files, output),
        "src/a/c/C.java:40 src/a/b/C.java:12 kotlin/ui/Main.kt:3"
    );
}

#[test]
fn go() {
    let output = "    sum_test.go:8: wrong\n    util.go:1: which?\nmain.f(0x1)\n\t/w/pkg/sum.go:12 +0x1d\n\
                  \t/usr/local/go/src/testing/testing.go:1689 +0xfb\n\t/go/pkg/mod/x.org/y@v1.0.0/pkg/sum.go:2";
    let files = "pkg/sum.go pkg/sum_test.go testing.go a/util.go b/util.go";
    assert_eq!(frames(files, output), "pkg/sum_test.go:8 pkg/sum.go:12");
}

#[test]
fn node() {
    let output = "    at f (/w/lib/a.js:3:9)\n    at /w/node_modules/x/lib/a.js:1:1\n    at file:///w/b.mjs:7:1\n\
                  at g (C:\\w\\lib\\a.js:4:1)\n    at run (node:internal/main:1:1)";
    assert_eq!(frames("lib/a.js b.mjs", output), "lib/a.js:3 b.mjs:7 lib/a.js:4");
}

#[test]
fn ruby() {
    let output = "lib/a.rb:2:in 'f': no (RuntimeError)\n\tfrom /x/gems/y-1/lib/a.rb:1:in 'g'\n\tfrom b.rb:5:in 'h'";
    assert_eq!(frames("lib/a.rb b.rb", output), "lib/a.rb:2 b.rb:5");
    let output = "Traceback (most recent call last):\n\t2: from b.rb:5:in `h'\n\t1: from b.rb:3:in `g'\nb.rb:1:in `f'";
    assert_eq!(frames("b.rb", output), "b.rb:1 b.rb:3 b.rb:5");
}

#[test]
fn c_and_linux() {
    let output = "    #0 0x4f in memcpy ../../src/libsanitizer/asan/main.c:8
    #1 0x55 in parse(char*) /w/src/parse.cc:41:7
    #2 0x56 in other /opt/other/main.c:3
#3  0x00005555 in main (argc=1) at ../../main.c:10
app: src/parse.cc:50: int f(): Assertion `x' failed.
Assertion failed: (x), function f, file parse.cc, line 60.
RIP: 0010:kfree (mm/slub.c:4200 mm/slub.c:4310)
[   1.5] vfs_read+0x10/0x20 (./fs/read.c:470 (discriminator 1))";
    assert_eq!(
        frames("main.c src/parse.cc mm/slub.c fs/read.c", output),
        "src/parse.cc:41 main.c:10 src/parse.cc:50 src/parse.cc:60 mm/slub.c:4200 mm/slub.c:4310 fs/read.c:470"
    );
}

#[test]
fn any_output_gives_a_short_list() {
    let many: String = (0..500).map(|line| format!("a.c:{line}\n")).collect();
    assert_eq!(frames("a.c", &many).split(' ').count(), 40);
    let odd = format!(
        "a.c:99999999999 /:1 ..:2 \0:3 a.c/:4\nx{}\n{}",
        "é".repeat(9000),
        "a.(".repeat(99_000)
    );
    assert_eq!(frames("a.c", &odd), "");
}
