"""Generating text, against a model that recomputes everything for each token."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from armnn_cli import InputError, ModelError, UnsupportedError
from armnn_cli.cli import main
from armnn_cli.network import limits
from armnn_cli.tasks.language import LanguageModel
from armnn_cli.tasks.language.choosing import Sampler
from armnn_cli.tasks.language.tokenizing import HuggingFaceTokenizer, TextStream
from tests.bundle_builder import HF_TOKENIZER, SP_TOKENIZER
from tests.tasks import language_models as models
from tests.tasks.language_models import CACHE, PIECES, Export, bundle, expected_tokens


def numbers(text):
    return [PIECES.index(letter) for letter in text]


def spelled(tokens):
    return HuggingFaceTokenizer(models.tokenizer_json()).decode(tokens)


def prompt_of(text):
    return [0, *numbers(f"u:{text}\na:")]


def on_cpu_ref(**conventions):
    return LanguageModel(bundle(**conventions), "CpuRef")


ANSWER = expected_tokens(prompt_of("hi"), 12)


@pytest.mark.parametrize(
    "export", [Export(), Export(for_gpu=True), Export(recurrent=True)], ids=["plain", "gpu", "recurrent"]
)
def test_the_tokens_are_those_without_a_cache(export, compute):
    model = LanguageModel(bundle(export), **compute)
    for text in ("what is the sun made of", "hi", "abcdefghijklmn", "abcdefgijklmnopq"):
        answer = model.generate(text, max_tokens=6)
        expected = expected_tokens(prompt_of(text), 6, export.recurrent)
        assert (str(answer), answer.tokens, answer.ending) == (spelled(expected), expected, "max_tokens")
    assert set(model.decoder.prefills) == {4, 16}


@pytest.mark.parametrize("length", [30, CACHE - 6])
def test_an_answer_ends_when_the_cache_is_full(length):
    text = ("the quick brown fox " * 2)[: length - 1] + "?"
    answer = on_cpu_ref(export=Export(chunks=(16,))).generate(text)
    assert "".join(answer) == spelled(expected_tokens(prompt_of(text), CACHE - 5 - length))
    assert answer.ending == "cache_full"


@pytest.mark.parametrize("length", [CACHE - 5, 100_000])
def test_a_prompt_must_fit_the_cache(length):
    with pytest.raises(InputError, match=f"cache holds {CACHE} tokens"):
        on_cpu_ref().generate("a" * length)


def test_stops_are_not_shown():
    at = next(at for at in range(3, 10) if ANSWER[at] not in ANSWER[:at] and ANSWER[at - 1] > 5 < ANSWER[at])
    last, before = spelled(ANSWER[at : at + 1]), spelled(ANSWER[at - 1 : at])
    for stops, shown in [
        ([[ANSWER[at]]], at),
        ([f"{last}\n", f"{before}{last}\n"], at),
        ([before + last], at - 1),
        ([ANSWER[at - 1 : at + 1]], at - 1),
    ]:
        answer = on_cpu_ref(stops=stops).generate("hi")
        assert (str(answer), answer.tokens, answer.ending) == (
            spelled(ANSWER[:shown]),
            ANSWER[: at + 1],
            "stop",
        )
    assert str(on_cpu_ref(stops=[f"{last}??"]).generate("hi", max_tokens=at + 1)) == spelled(ANSWER[: at + 1])


def test_suppressed_tokens_are_not_chosen():
    answer = on_cpu_ref(suppressed=ANSWER[:1]).generate("hi", max_tokens=1)
    str(answer)
    assert answer.tokens == [np.argsort(models.expected_logits(prompt_of("hi")))[-2]]


def test_a_temperature_draws_from_the_softmax():
    logits, sampler = np.full(1000, -50, np.float32), Sampler(2.0, seed=0)
    logits[[3, 256, 999]] = 2 * np.log([0.2, 0.3, 0.5])
    shares = np.bincount([sampler.choose(logits.copy()) for _ in range(3000)]) / 3000
    np.testing.assert_allclose(shares[[3, 256, 999]], [0.2, 0.3, 0.5], atol=0.03)
    assert Sampler(1e-60, seed=0).choose(logits) == 999
    with pytest.raises(ModelError, match="nan"):
        sampler.choose(logits * np.nan)


def test_a_character_of_two_tokens_comes_whole():
    stream = TextStream(HuggingFaceTokenizer(models.tokenizer_json()), numbers("a"))
    assert [stream.add(token) for token in [4, 5, *numbers(" b")]] == ["", "é", " ", "b"]


def test_a_conversation_and_the_start_token():
    turns = [{"role": role, "content": " x "} for role in ("system", "user", "assistant", "user")]
    assert on_cpu_ref().prompt_tokens(turns) == [0, *numbers("s:x\nu:x\na:x\nu:x\na:")]
    plain = on_cpu_ref(start=[0], template="", affixes=[("q:", "?"), ("a:", ".")])
    assert plain.prompt_tokens(turns[1:]) == [0, *numbers("q: x ?a: x .q: x ?a:")]
    with pytest.raises(InputError, match="role"):
        plain.prompt_tokens([{"content": "x"}])


def test_sentencepiece():
    model = on_cpu_ref(tokenizer=(SP_TOKENIZER, models.sentencepiece_model()), stops=["</s>"])
    tokens = model.prompt_tokens("the cat</s>")
    assert (tokens[0], tokens.count(1), tokens.count(2)) == (1, 1, 1)
    words = model.tokenizer.encode("a cat sat on the dog")
    stream = TextStream(model.tokenizer, words[:1])
    assert model.tokenizer.decode(words[:1]) + "".join(map(stream.add, words[1:])) == "a cat sat on the dog"


def test_a_later_prompt_ends_an_answer():
    model = on_cpu_ref()
    first = model.generate("hi")
    model.generate("ho")
    with pytest.raises(InputError, match="later prompt"):
        next(first)


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__[1].__subclasses__() }}",
        "{{ raise_exception.__globals__['sys'].version.upper() }}",
        "{% include 'setup.cfg' %}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(s='ab') %}{% for a in range(30) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ raise_exception('no') }}",
        "{% if",
    ],
)
def test_a_template_can_do_no_harm(template, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEMPLATE_BYTES", 128 * limits.MIB)
    with pytest.raises(ModelError, match="chat template"):
        on_cpu_ref(template=template).generate("hi")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"tokenizer": (HF_TOKENIZER, bytes(8) + b"junk")}, "tokenizer cannot be used"),
        ({"tokenizer": (HF_TOKENIZER, b"\xff" * 20)}, "limit"),
        ({"tokenizer": (SP_TOKENIZER, b"junk")}, "tokenizer cannot be used"),
        ({"tokenizer": (1, b"other")}, "with a tokenizer"),
        ({"stops": [[100]]}, "names a token"),
        ({"export": Export(extra_input="local_mask")}, "'local_mask'"),
    ],
)
def test_a_bundle_that_cannot_be_used(fault, message):
    with pytest.raises((ModelError, UnsupportedError), match=message):
        on_cpu_ref(**fault)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model.litertlm").write_bytes(bundle())
    return path


def command(path, *arguments, stdin=None):
    return CliRunner().invoke(main, [str(path), "-c", "CpuRef", *map(str, arguments)], stdin)


def test_the_command_prints_the_answer(path):
    result = command(path, "--prompt", "-", "--max-tokens", 12, stdin=b"\xef\xbb\xbfhi\r\n")
    assert result.stdout == spelled(ANSWER).replace("\x1b", "\\x1b") + "\n"
    assert "Prefill: 7 tokens" in result.stderr
    assert "Decode: 12 tokens" in result.stderr


def test_the_command_escapes_what_a_terminal_would_obey(path):
    path.write_bytes(bundle(suppressed=[token for token in range(len(PIECES)) if token != 2]))
    result = command(path, "--prompt", "hi")
    assert result.stdout == "\\x1b" * (CACHE - 7) + "\n"
    assert f"cache is full, at {CACHE} tokens" in result.stderr


def test_a_seed_repeats_an_answer(path):
    options = ("--prompt", "hi", "--json", "--temperature", 5, "--seed")
    first, again, other = (json.loads(command(path, *options, seed).stdout)["tokens"] for seed in (1, 1, 2))
    assert first == again != other


def test_the_exporters_loose_files(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(Export().sections()[0][1])
    (tmp_path / "tokenizer.json").write_bytes(models.tokenizer_json())
    assert "llm_metadata.pb" in command(path, "--prompt", "hi").stderr
    (tmp_path / "llm_metadata.pb").write_bytes(models.metadata())
    assert (
        json.loads(command(path, "--prompt", "hi", "--max-tokens", 12, "--json").stdout)["tokens"] == ANSWER
    )


def test_a_profile_covers_both_phases(path):
    output = path.with_name("p.trace.json")
    result = command(path, "--prompt", "hi", "--profile", "--json", "-I", 2, "--profile-output", output)
    reports = list(map(json.loads, result.stdout.splitlines()))
    assert [each["model"] for each in reports] == ["model.litertlm (prefill_16)", "model.litertlm (decode)"]
    assert all(each["layers"] for each in reports)
    assert {each.name for each in path.parent.glob("p.*")} == {"p.prefill_16.trace.json", "p.trace.json"}


@pytest.mark.parametrize(
    "arguments", ["--prompt a b", "--prompt a --top 1", "--prompt a -I 2", "--max-tokens 3"]
)
def test_options_that_would_do_nothing_are_refused(path, arguments):
    result = command(path, *arguments.split())
    assert result.exit_code == 2
    assert "--prompt" in result.stderr


def test_the_extra_is_named_if_it_is_missing(path):
    script = "import sys; sys.modules['tokenizers'] = None; from armnn_cli.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, path, "--prompt", "a"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "armnn-cli[text]" in result.stderr


@pytest.mark.parametrize(
    "body",
    [
        "{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}",
        "{{ m.content if m.content is string else m.content[0].text ~ 'x' }}",
        " {%- generation -%} {{ m.content }}{% endgeneration %}",
    ],
)
def test_templates_in_other_dialects_keep_the_message(body):
    model = on_cpu_ref(template="{% for m in messages %}" + body + "{% endfor %}")
    assert model.prompt_tokens("hi") == [0, *numbers("hi")]
