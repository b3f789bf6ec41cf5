"""--prompt: a language model's answer, or the profile of its two phases."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from armnn_cli.cli import console
from armnn_cli.cli.loading import model_source
from armnn_cli.cli.settings import STANDARD_STREAM, Settings
from armnn_cli.errors import InputError
from armnn_cli.garbage import seldom_collected
from armnn_cli.tasks.language import Answer, LanguageModel
from armnn_cli.tensor_io.files import FileWriter, file_errors
from armnn_cli.text import counted, printable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""What a terminal would obey, but for tabs and line ends."""


def load_language_model(settings: Settings) -> LanguageModel:
    if settings.profile_outputs:
        from armnn_cli.reports import formats

        for path in settings.profile_outputs:  # A bad name is refused before the work.
            formats.writer_for(path, formats.PROFILE_WRITERS)
    with seldom_collected():
        source, compute = model_source(settings.model), list(settings.compute) or None
        return LanguageModel(source, compute, member=settings.member, **settings.backend_options())


def read_prompt(given: str) -> str:
    try:
        if given != STANDARD_STREAM:
            return given.encode().decode()  # Python lets bytes that are not text into arguments.
        with file_errors("read", "standard input"):
            data = sys.stdin.buffer.read() if sys.stdin else b""
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeError as error:
        raise InputError("the prompt is not UTF-8 text") from error


def show_answer(model: LanguageModel, prompt: str, settings: Settings, files: FileWriter) -> None:
    answer = model.generate(
        prompt, max_tokens=settings.max_tokens, temperature=settings.temperature or 0, seed=settings.seed or 0
    )
    if settings.measures or settings.json:
        console.begin_progress("Generating")
        text = str(answer)
    else:
        console.begin_progress("")
        try:
            for piece in answer:
                console.show(_CONTROL.sub(lambda found: printable(found[0]), piece).encode())
        finally:
            console.show("")
    _say_how_it_went(answer, model)
    if settings.measures:
        _measure(model, settings, files)
    elif settings.json:
        fields = {name: getattr(answer, name) for name in ("tokens", "prompt_tokens", "ending")}
        times = {"prefill_ms": answer.prefill_s * 1e3, "decode_ms": answer.decode_s * 1e3}
        console.show(json.dumps({"text": text, **fields, **times}))


def _say_how_it_went(answer: Answer, model: LanguageModel) -> None:
    if answer.ending == "cache_full":
        console.note(
            f"the answer ends here because the cache is full, at {counted(model.decoder.capacity, 'token')}"
        )
    elif answer.ending == "max_tokens":
        console.note("the answer ends here because of --max-tokens")
    prefill = _speed(len(answer.prompt_tokens) - 1, answer.prefill_s)
    console.say(f"Prefill: {prefill}. Decode: {_speed(len(answer.tokens), answer.decode_s)}.")


def _speed(count: int, seconds: float) -> str:
    return f"{counted(count, 'token')}, {count / max(seconds, 1e-9):,.1f} tokens/s"


def _measure(model: LanguageModel, settings: Settings, files: FileWriter) -> None:
    """Each signature runs again on its latest inputs. A baseline and limits are for decoding."""
    from armnn_cli.cli.profiling import measure

    for phase in [*model.decoder.prefills.values(), model.decoder.decode]:
        own = settings
        if phase is not model.decoder.decode:
            outputs = tuple(_tagged(path, f"prefill_{phase.size}") for path in settings.profile_outputs)
            own = replace(
                settings, profile_outputs=outputs, baseline=None, max_regression=None, threshold_ms=0
            )
        plan = phase.session.assignment
        measure(
            phase.session,
            phase.arrays,
            own,
            files,
            plan.parse_ms + plan.optimize_ms + plan.compile_ms,
            phase.name,
        )


def _tagged(path: Path, tag: str) -> Path:
    """The tag goes before the extension, which may be .trace.json."""
    return path.with_name(re.sub(r"(?i)(\.trace)?\.\w*$", rf".{tag}\g<0>", path.name, count=1))
