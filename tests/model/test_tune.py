"""The tuner on a real model. It needs the tuner's environment, and llama-server on PATH.

Run: ENVIRONMENT/bin/python tests/model/test_tune.py
"""

import contextlib
import csv
import io
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path
from threading import Event
from unittest import mock
from xml.etree import ElementTree

import torch
import transformers
from bitsandbytes.nn import Linear4bit

TUNE = Path(__file__).resolve().parents[2] / "deploy/tune"
sys.path.insert(0, str(TUNE))
from polysect_tune import __main__ as command  # noqa: E402
from polysect_tune import convert, examples, hub, loss, model, options, rows, training  # noqa: E402

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENVIRONMENT = {**os.environ, "POLYSECT_TUNE_ENV": sys.prefix, "OMP_NUM_THREADS": "1"}
EVERY_SOURCE = frozenset(rows.SOURCES)


def row(mark, diff, **more):
    chat = {"system": "Judge the diff.", "user": diff, "assistant": f'{{"bisect_mark":"{mark}"}}'}
    messages = [{"role": role, "content": content} for role, content in chat.items()]
    return {"messages": messages, "commit": "0" * 40, "mark": mark, "source": "test", **more}


ROWS = [
    row("good", "+fine"),
    row("bad", "+broken"),
    row("good", "+well", split="train"),
    row("good", "+fine, held out for the test", split="test"),
    row("bad", "+broken, held out for the test", split="test"),
]


def setUpModule():
    global SCRATCH, FOLDER, TOKENIZER
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    SCRATCH = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    FOLDER = hub.fetch(BASE, weights=True)
    TOKENIZER = examples.load_tokenizer(FOLDER, BASE)


def fresh():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def lines(data):
    return "".join(json.dumps(each) + "\n" for each in data).encode()


def written(content):
    path = fresh() / "rows.jsonl"
    path.write_bytes(content)
    return path


def encoded(data):
    return [examples.encode(TOKENIZER, each) for each in rows.read(written(lines(data)), EVERY_SOURCE)]


def tiny(kind="llama", **more):
    """A random model in shards, with SmolLM2's tokenizer and spare embedding rows as Qwen has."""
    torch.manual_seed(0)
    shape = dict(hidden_size=64, intermediate_size=128, num_attention_heads=2, num_key_value_heads=1)
    config = transformers.AutoConfig.for_model(kind, vocab_size=49216, num_hidden_layers=2, **shape, **more)
    made, folder = transformers.AutoModelForCausalLM.from_config(config), fresh()
    for name, weight in made.named_parameters():
        if "norm" not in name:
            torch.nn.init.normal_(weight, std=0.2)
    made.save_pretrained(folder, max_shard_size="5MB")
    for file in FOLDER.glob("tokenizer*"):
        shutil.copyfile(file, folder / file.name)
    return made, folder


@contextlib.contextmanager
def served(file):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener, log = urllib.request.build_opener(urllib.request.ProxyHandler({})), fresh() / "log"

    def ask(path, **body):
        with opener.open(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode() if body else None, 60) as reply:
            return json.load(reply)

    flags = f"--host 127.0.0.1 --port {port} -c 512 -np 1 -t 1".split()
    with log.open("w") as sink, subprocess.Popen(["llama-server", "-m", file, *flags], stderr=sink) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                with contextlib.suppress(OSError):
                    ask("health")
                    break
                time.sleep(0.1)
            yield ask
        finally:
            server.kill()


class RealRun(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.out, data = fresh() / "tuned", written(lines([*ROWS, row("bad", "+long\n" * 99)]))
        flags = f"--base {BASE} --steps 8 --batch 2 --learning-rate 2e-3 --max-tokens 99 --threads 1".split()
        cls.ran = subprocess.run(
            [TUNE / "run", data, "--out", cls.out, *flags], env=ENVIRONMENT, capture_output=True, text=True
        )
        assert cls.ran.returncode == 0, cls.ran.stderr
        with (cls.out / "loss.csv").open() as table:
            cls.steps = list(csv.DictReader(table))

    def test_the_loss_falls_on_training_rows_and_test_rows(self):
        self.assertEqual(len(self.steps), 8)
        self.assertLess(float(self.steps[-1]["loss"]), float(self.steps[0]["loss"]) / 3)
        before, after = (float(part.split(",")[0]) for part in self.ran.stdout.split("tuning: loss ")[1:])
        self.assertLess(after, before / 3)

    def test_neither_test_rows_nor_long_rows_are_trained_on(self):
        good, bad, other = map(len, encoded(ROWS)[:3])
        self.assertEqual(int(self.steps[-1]["tokens"]), 4 * good + 8 * bad + 4 * other)
        self.assertIn("1 skipped as longer than 99 tokens", self.ran.stderr)

    def test_the_outputs_are_there(self):
        ElementTree.parse(self.out / "loss.svg")
        adapter = json.loads((self.out / "adapter/adapter_config.json").read_text())
        self.assertEqual(adapter["base_model_name_or_path"], BASE)
        self.assertIn("--llm-model tuned --llm-brief", self.ran.stdout)

    def test_the_merged_model_is_plain_and_scores_as_the_trained_one_did(self):
        merged = transformers.AutoModelForCausalLM.from_pretrained(self.out / "merged", dtype=torch.float32)
        self.assertFalse(any(isinstance(module, Linear4bit) for module in merged.modules()))
        test = encoded(ROWS)[3:]
        mean = sum(summed for summed, _ in loss.judge(merged, test)) / sum(len(each.label) for each in test)
        self.assertAlmostEqual(mean, float(self.ran.stdout.split("after tuning: loss ")[1].split(",")[0]), delta=0.02)

    def test_llama_server_sees_the_same_prompt_and_answers_as_taught(self):
        awkward = row("bad", "@@ -10,7 +1234,8 @@\n-    x =  12\r\n+\tif it's é→日本:   \n\n\n~        007\n")
        with served(self.out / "model.gguf") as ask:
            for each, example in zip([ROWS[0], awkward], encoded([ROWS[0], awkward]), strict=True):
                messages = each["messages"][:-1]
                prompt = ask("apply-template", messages=messages)["prompt"]
                self.assertEqual(ask("tokenize", content=prompt, add_special=True)["tokens"], example.prompt)
            schema = {"properties": {"bisect_mark": {"enum": ["good", "bad"]}}, "required": ["bisect_mark"]}
            form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object", **schema}}}
            # Without a schema, the form and the stop are the tuning's doing. With one, the same tokens must be allowed.
            for more in ({}, {"response_format": form}):
                messages = ROWS[0]["messages"][:-1]
                reply = ask("v1/chat/completions", messages=messages, temperature=0, max_tokens=20, **more)
                self.assertRegex(reply["choices"][0]["message"]["content"], r'^\{"bisect_mark":"(good|bad)"\}$')
                self.assertEqual(reply["usage"]["prompt_tokens"], len(encoded(ROWS)[0].prompt))


class Loss(unittest.TestCase):
    def test_the_label_is_the_answer_and_its_end_of_turn(self):
        example = encoded(ROWS)[1]
        self.assertEqual(TOKENIZER.decode(example.label), '{"bisect_mark":"bad"}<|im_end|>')
        self.assertEqual(TOKENIZER.decode(example.rival), '{"bisect_mark":"good"}<|im_end|>')
        self.assertTrue(TOKENIZER.decode(example.prompt).endswith("+broken<|im_end|>\n<|im_start|>assistant\n"))

    def load_exact(self, *arguments):
        with mock.patch.object(model, "compute_type", return_value=torch.float32):
            return model.load(*arguments)

    def check_against_full_logits(self, tuned):
        batch, weights = encoded(ROWS)[1::2], [weight for weight in tuned.parameters() if weight.requires_grad]
        for weight in weights:
            torch.nn.init.normal_(weight, std=0.01)  # Half start at zero, which would hide the other half's gradient.
        tuned.train()
        value = loss.backward(tuned, batch, lambda each: each)
        ours = torch.cat([weight.grad.flatten() for weight in weights])
        self.assertTrue(all(weight.grad.any() for weight in weights))
        tuned.zero_grad()
        terms = []
        for example in batch:
            tokens = example.prompt + example.label
            logs = tuned(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)
            terms += [-logs[at - 1, tokens[at]] for at in range(len(example.prompt), len(tokens))]
        expected = torch.stack(terms).mean()
        expected.backward()
        self.assertAlmostEqual(value, expected.item(), places=3)
        theirs = torch.cat([weight.grad.flatten() for weight in weights])
        self.assertLess((ours - theirs).norm() / theirs.norm(), 1e-3)

    def test_only_label_tokens_count_and_gradients_cross_the_4_bit_layers(self):
        tuned = self.load_exact(FOLDER, BASE, 4, None)
        packed = [module.weight for module in tuned.modules() if isinstance(module, Linear4bit)]
        self.assertEqual(len(packed), 30 * 7)
        for weight in packed:
            self.assertEqual((weight.quant_state.quant_type, weight.dtype), ("nf4", torch.uint8))
            self.assertEqual(2 * weight.numel(), weight.quant_state.shape.numel())
        self.assertTrue(all(weight.requires_grad == ("lora_" in name) for name, weight in tuned.named_parameters()))
        self.check_against_full_logits(tuned)

    def test_so_too_with_only_the_last_layers_and_with_checkpointing(self):
        tuned = self.load_exact(tiny("qwen2")[1], "tiny", 4, 1)
        self.assertTrue(all(".1." in name for name, weight in tuned.named_parameters() if weight.requires_grad))
        self.check_against_full_logits(tuned)
        tuned.zero_grad()
        tuned.activation_checkpointing_enable()
        self.check_against_full_logits(tuned)


class Limits(unittest.TestCase):
    def train(self, flags):
        chosen = options.for_tuning(["rows", "--batch", "2", *flags.split()])
        with mock.patch.object(training, "time", monotonic=lambda: clock[0]), mock.patch.object(training, "say"):
            clock, tuned = [0], model.load(tiny()[1], "tiny", 4, None)

            def ten_seconds(*_):
                clock[0] += 10
                return 1.0

            with mock.patch.object(loss, "backward", ten_seconds):
                return training.train(tuned, encoded(ROWS[:3]), chosen, Event())

    def test_the_nearest_limit_ends_training_and_sets_the_decay(self):
        for flags in ("--epochs 5 --steps 99", "--steps 10 --minutes 9", "--minutes 1.7 --epochs 99"):
            steps = self.train(flags)
            self.assertEqual(len(steps), 10, flags)
            self.assertAlmostEqual(steps[-1].learning_rate, 2e-5, delta=5e-6)

    def test_marks_alternate(self):
        drawn = itertools.islice(examples.balanced(encoded(ROWS), 0), 20)
        self.assertEqual([example.mark for example in drawn], ["good", "bad"] * 10)

    def test_ctrl_c_still_writes_a_model_over_an_earlier_one(self):
        out = fresh()
        for name in ("loss.csv", "model.gguf"):
            (out / name).write_text("old")
        for number in (signal.SIGINT, signal.SIGTERM):
            self.addCleanup(signal.signal, number, signal.getsignal(number))
        arguments = [str(each) for each in (written(lines(ROWS)), "--out", out, "--base", tiny()[1], "--steps", 99)]
        # As when Ctrl-C also ends the reader of a pipe.
        closed = mock.Mock(**{"write.side_effect": BrokenPipeError})
        with (
            mock.patch.object(training.Progress, "show", lambda *_: signal.raise_signal(signal.SIGINT)),
            contextlib.redirect_stdout(closed),
            contextlib.redirect_stderr(closed),
        ):
            self.assertEqual(command.main([*arguments, "--test-rows", "0"]), 0)
        self.assertEqual(len((out / "loss.csv").read_text().splitlines()), 2)
        self.assertEqual((out / "model.gguf").read_bytes()[:4], b"GGUF")


class Conversion(unittest.TestCase):
    def test_llama_server_agrees_with_transformers_on_sharded_models(self):
        scaled = dict(rope_type="llama3", rope_theta=1e4, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
        llama3 = {"rope_parameters": {**scaled, "original_max_position_embeddings": 32}}
        for kind, more in (("qwen2", {}), ("llama", llama3)):
            (made, folder), file, prompt = tiny(kind, **more), fresh() / "tiny.gguf", encoded(ROWS)[3].prompt
            self.assertGreater(len(list(folder.glob("*.safetensors"))), 1)
            self.assertEqual(command.main(["convert", str(folder), str(file)]), 0)
            expected = made(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)
            with served(file) as ask:
                reply = ask("completion", prompt=prompt, n_predict=1, n_probs=10, grammar='root ::= "a"')
            for top in reply["completion_probabilities"][0]["top_logprobs"]:
                self.assertAlmostEqual(top["logprob"], expected[top["id"]].item(), delta=0.3, msg=kind)

    def test_other_architectures_are_sent_to_llama_cpp(self):
        self.assertIn("convert_hf_to_gguf.py", convert.obstacle(tiny("mistral")[1]))


class BadInput(unittest.TestCase):
    def refused(self, words, data, *flags):
        out = fresh() / "out"
        with contextlib.redirect_stderr(io.StringIO()) as said:
            status = command.main([str(each) for each in (data, "--out", out, "--base", FOLDER, *flags)])
        self.assertEqual(status, 2)
        self.assertRegex(said.getvalue(), rf"\Aerror: .*{words}.*; .*\n\Z")
        self.assertFalse(out.exists())

    def test_rows(self):
        self.refused("No such file", fresh() / "missing")
        for words, content in {
            "is empty": b"\n",
            "line 6 .* not JSON": lines(ROWS) + b'{"messages',
            "not UTF-8": lines(ROWS).decode().encode("utf-16"),
            "needs `messages`": b"[]",
            "assistant message": lines([{**ROWS[0], "messages": ROWS[0]["messages"][:2]}]),
            "does not say so": lines([{**ROWS[0], "mark": "bad"}]),
            "`split`": lines([{**ROWS[0], "split": "dev"}]),
            "no bad row": lines(ROWS[2:]),
        }.items():
            with self.subTest(words):
                self.refused(words, written(content))

    def test_a_bom_and_crlf_are_read_as_meant(self):
        windows = written(b"\xef\xbb\xbf" + lines(ROWS).replace(b"\n", b"\r\n"))
        self.assertEqual(rows.read(windows, EVERY_SOURCE), rows.read(written(lines(ROWS)), EVERY_SOURCE))

    def test_flags(self):
        data = written(lines(ROWS))
        self.refused("above 0", data, "--minutes", "nan")
        self.refused("choose among", data, "--sources", "tests")
        self.refused("no good row", data, "--sources", "human")
        self.refused("tokens or more", data, "--max-tokens", "5")
        self.refused("other things", data, "--out", data.parent)
        self.refused("Not a directory", data, "--out", data / "out")
        self.refused("is inside", data, "--out", data.parent, "--base", data.parent)

    def test_bases(self):
        data, plain = written(lines(ROWS)), tiny()[1]
        (plain / "tokenizer_config.json").write_text("{}")
        self.refused("no chat template", data, "--base", plain)
        self.refused("no config.json", data, "--base", fresh())
        self.refused("not a folder", data, "--base", fresh() / "missing")
        with mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
            self.refused("cannot fetch", data, "--base", "nobody/nothing")


if __name__ == "__main__":
    unittest.main()
