//! The files that advice reads last, or not at all.

/// Written by a program, by the usual names.
pub fn is_generated(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let endings = [
        ".lock",
        "-lock.json",
        "-lock.yaml",
        ".sum",
        ".min.js",
        ".min.css",
        ".map",
        ".pb.go",
        ".pb.cc",
        ".pb.h",
        "_pb2.py",
        ".svg",
        ".snap",
        ".po",
        ".ipynb",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
        || path.split('/').any(|part| matches!(part, "node_modules" | "generated"))
}

/// Documentation, examples, tests and CI settings, which seldom change what a program does.
pub fn is_beside_the_program(path: &str) -> bool {
    let path = path.to_lowercase();
    let name = path.rsplit('/').next().unwrap_or(&path);
    let folders = [
        "doc",
        "docs",
        "documentation",
        "test",
        "tests",
        "testing",
        "example",
        "examples",
        "benchmarks",
        ".github",
        ".circleci",
    ];
    path.split('/').rev().skip(1).any(|part| folders.contains(&part))
        || [".md", ".rst", ".adoc", "_test.go", "_test.py"]
            .iter()
            .any(|ending| name.ends_with(ending))
        || [
            "readme",
            "changes",
            "changelog",
            "news",
            "authors",
            "license",
            "test_",
            ".",
        ]
        .iter()
        .any(|start| name.starts_with(start))
}
