"""Whole bisects on a model's word: a scripted one that errs, and a real one before and after tuning."""

import json
import random
import shlex
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from lab import ROOT, Lab, Row, free_port, sh

COMMITS, WRONG = 256, 0.1
BASE, FORM = "HuggingFaceTB/SmolLM2-135M-Instruct", "--llm-brief --llm-context 700"
TRAINING = "--minutes 30 --epochs 3 --batch 4 --learning-rate 5e-4 --layers 15 --max-tokens 700 --test-rows 48"


def erring(lab: Lab) -> Iterator[Row]:
    dice, runs = random.Random(lab.seed), 400

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            lines = asked.splitlines()
            culprit = int(lines[0].split()[-1])
            old, new = (
                max((int(line[1:]) for line in lines if line[:1] == sign and line[1:].isdigit()), default=0)
                for sign in "-+"
            )
            mark = "bad" if (old < culprit <= new) != (dice.random() < WRONG) else "good"
            answer = {
                **dict.fromkeys(("target_behaviour", "counterfactual_fix", "reflection"), ""),
                **{"has_compile_error": False, "behaviour_change": "modify", "behaviour_confidence": 90},
                **{"sem_edits": [], "reasoning_chain": [""], "bisect_mark": mark},
            }
            choice = {"finish_reason": "stop", "message": {"content": json.dumps(answer)}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *_: object) -> None:
            pass

    hashes = sh(lab.history("repo", COMMITS), "git rev-list --reverse main").split()
    # Only the scripted model can read the symptom: advice by words leaves numbers out.
    cases = (
        {"name": str(run), "repo": "repo", "good": "good", "culprit": hashes[at], "symptom": f"run {run}: from {at}"}
        for run, at in enumerate(dice.choices(range(1, COMMITS + 1), k=runs))
    )
    (lab.root / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = f"--llm-url http://127.0.0.1:{server.server_port} --llm-model scripted"
        report = json.loads(sh(lab.root, f"polysect eval --json --state-dir state --set cases.jsonl {model}"))
        server.shutdown()
    plain, alone, merged = report["models"][0]["ways"]
    yield Row(
        f"{COMMITS} commits, a model that is wrong on a tenth of its answers, {runs} runs",
        f"alone {alone['right'] / runs:.1%} right and {alone['wrong'] / runs:.1%} wrong, in "
        f"{alone['steps'] / runs:.1f} answers; plain {plain['right'] / runs:.1%}; merged {merged['right'] / runs:.1%}",
        "95% alone",
        alone["right"] >= 0.95 * runs,
    )


@contextmanager
def served(model: Path) -> Iterator[str]:
    port = free_port()
    command = f"llama-server -c 2048 -np 1 -t 1 -fa on --temp 0 --host 127.0.0.1 --port {port} -m".split()
    with subprocess.Popen([*command, model], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            yield f"--llm-url http://127.0.0.1:{port}/v1 --llm-model {model.parent.name}"
        finally:
            server.terminate()


def tuning(lab: Lab) -> Iterator[Row]:
    """The whole loop: bisects, dataset, tuning, serving and evaluation."""
    state, tune = "--state-dir state", shlex.quote(str(ROOT / "deploy/tune/run"))
    sh(lab.root, f"polysect eval {state} --set training --write training")
    for line in (lab.root / "training/cases.jsonl").read_text().splitlines():
        sh(lab.root, f"polysect run {state} --deterministic --repo training/{json.loads(line)['repo']}")
    sh(lab.root, f"polysect dataset {state} {FORM} >labels.jsonl")
    sh(lab.root, f"mkdir base && {tune} convert {BASE} base/model.gguf")
    print(sh(lab.root, f"{tune} labels.jsonl --base {BASE} {TRAINING} --threads 1"), file=sys.stderr)
    with served(lab.root / "base/model.gguf") as base, served(lab.root / "tuned/model.gguf") as tuned:
        report = json.loads(sh(lab.root, f"polysect eval --json {state} {FORM} --llm-timeout 10m {base} {tuned}"))
    for model in report["models"]:
        ways = (f"{way['way']} {way['right']} right and {way['wrong']} wrong" for way in model["ways"])
        yield Row(
            f"The bundled set, {model['model']} model",
            f"{'; '.join(ways)}; {model['ways'][0]['step_accuracy']:.1%} of plain's marks right; "
            f"{model['test_runs_with']:.1f} test runs against {model['test_runs_without']:.1f}",
            "all right, merged",
            model["ways"][2]["right"] == len(model["cases"]),
        )
    plain = report["comparison"][0]
    yield Row(
        "Tuned against base",
        "; ".join(
            f"{test['way']} {test['measure']}: {test['better']} better, {test['worse']} worse, p = {test['p']:.2g}"
            for test in report["comparison"]
        ),
        "a significant gain in plain success",
        plain["p"] < 0.05 and plain["better"] > plain["worse"],
    )
