"""A language model, and the answers that it gives."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, Literal

import numpy as np

from armnn_cli.errors import InputError, ModelError
from armnn_cli.network.model_file import ModelFile
from armnn_cli.parsers.source import Source, open_bundle, open_file, read_member
from armnn_cli.runtime.selection import Compute
from armnn_cli.tasks.language.chat import Messages, chat_text
from armnn_cli.tasks.language.choosing import Sampler, Stops
from armnn_cli.tasks.language.conventions import Conventions, Tokens, read_conventions
from armnn_cli.tasks.language.decoder import Decoder
from armnn_cli.tasks.language.tokenizing import (
    HuggingFaceTokenizer,
    SentencePieceTokenizer,
    TextStream,
    Tokenizer,
)
from armnn_cli.tensor_io.files import file_errors

Ending = Literal["stop", "max_tokens", "cache_full"]

_MAIN_MEMBER = "tf_lite_prefill_decode"
_MOST_CHARACTERS_PER_TOKEN = 256


class LanguageModel:
    """From a .litertlm bundle, or a .tflite file with the exporter's other files beside it.

    `compute` and `options` are those of `armnn_cli.load`, but `dynamic_range` is asymmetric by default.
    """

    def __init__(
        self, model: Source, compute: Compute = None, *, member: str | None = None, **options: Any
    ) -> None:
        bundle = open_bundle(model)
        if member is None and any(each.name == _MAIN_MEMBER for each in bundle.members):
            member = _MAIN_MEMBER
        self.tokenizer = _read_tokenizer(bundle)
        self._conventions = _read_conventions(bundle, self.tokenizer)
        self._stops = Stops(self._conventions.stops, self.tokenizer)
        options |= {"compute": compute, "dynamic_range": options.get("dynamic_range") or "asymmetric"}
        self.decoder = Decoder(open_file(bundle, member), self._conventions.max_tokens, options)
        self._lock = threading.Lock()
        self._answering: object = None

    def prompt_tokens(self, prompt: str | Messages) -> list[int]:
        """A user's message, or a whole conversation, in the model's chat template."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        start, stops = self._conventions.start, sorted(self._stops.tokens)
        special = {"bos_token": self._text(start), "eos_token": self._text(tuple(stops[:1]))}
        text = chat_text(self._conventions, messages, special)
        if len(text) > self.decoder.capacity * _MOST_CHARACTERS_PER_TOKEN:
            raise self._too_long(f"{len(text):,} characters")
        tokens = self.tokenizer.encode(text)
        first = self.tokenizer.encode(start) if isinstance(start, str) else list(start)
        return tokens if tokens[: len(first)] == first else first + tokens

    def generate(
        self, prompt: str | Messages, *, max_tokens: int | None = None, temperature: float = 0, seed: int = 0
    ) -> "Answer":
        """Takes in the prompt. The answer is computed as it is read, and only until the next call."""
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"max_tokens must be at least 1, not {max_tokens}")
        if not 0 <= temperature < math.inf or seed < 0:
            raise InputError("the temperature and the seed must be finite, and not negative")
        tokens = self.prompt_tokens(prompt)
        if not tokens:
            raise InputError("the prompt is empty")
        if len(tokens) > self.decoder.capacity:
            raise self._too_long(f"{len(tokens):,} tokens")
        sampler, suppressed = Sampler(temperature, seed), np.array(self._conventions.suppressed, np.intp)

        def after(token: int) -> int | None:
            with self._lock:
                if self._answering is not after:
                    raise InputError("a later prompt has replaced this answer's cache")
                if self.decoder.length == self.decoder.capacity:
                    return None
                # Models round their vocabulary up, with tokens that stand for nothing.
                logits = self.decoder.step(token)[: self.tokenizer.size]
            if suppressed.size:
                logits[suppressed[suppressed < len(logits)]] = -np.inf
            return sampler.choose(logits)

        with self._lock:
            self._answering = after
            self.decoder.chunks(tokens[:-1])  # Compiling is no part of the time.
            started = perf_counter()
            self.decoder.prefill(tokens[:-1])
            return Answer(tokens, after, max_tokens, self.tokenizer, self._stops, perf_counter() - started)

    def _text(self, tokens: Tokens) -> str:
        return tokens if isinstance(tokens, str) else self.tokenizer.decode(tokens)

    def _too_long(self, size: str) -> InputError:
        return InputError(
            f"the prompt has {size}, and the model's cache holds {self.decoder.capacity:,} tokens"
        )


class Answer:
    """An iterator over pieces of text. `str(answer)` reads it to its end, and gives all of it."""

    def __init__(
        self,
        prompt: Sequence[int],
        after: Callable[[int], int | None],
        max_tokens: int | None,
        tokenizer: Tokenizer,
        stops: Stops,
        prefill_s: float,
    ) -> None:
        self.prompt_tokens = prompt
        self.tokens: list[int] = []
        """Those chosen so far, with the one that stops the answer."""
        self.ending: Ending | None = None
        self.prefill_s, self.decode_s = prefill_s, 0.0
        self._shown: list[str] = []
        self._pieces = self._generate(after, max_tokens, TextStream(tokenizer, prompt[-1:]), stops)

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        started = perf_counter()
        try:
            self._shown.append(next(filter(None, self._pieces)))
        finally:
            self.decode_s += perf_counter() - started
        return self._shown[-1]

    def __str__(self) -> str:
        return "".join([*self._shown, *self])

    def _generate(
        self, after: Callable[[int], int | None], max_tokens: int | None, stream: TextStream, stops: Stops
    ) -> Iterator[str]:
        held = ""
        while self.ending is None:
            if len(self.tokens) == max_tokens:
                self.ending = "max_tokens"
            elif (token := after((self.tokens or self.prompt_tokens)[-1])) is None:
                self.ending = "cache_full"
            elif token in stops.tokens:
                self.tokens.append(token)
                self.ending = "stop"
            else:
                self.tokens.append(token)
                shown, rest = stops.split(held + stream.add(token))
                held, self.ending = rest or "", "stop" if rest is None else None
                yield shown
        yield held + stream.held_text()


def _part(bundle: ModelFile, member: str) -> bytes | None:
    for each in bundle.members:
        if each.name == member:
            with bundle.reading():
                return bytes(read_member(bundle, each))
    return None


def _beside(file: ModelFile, name: str) -> bytes | None:
    if file.members or file.path is None or not (path := file.path.with_name(name)).is_file():
        return None
    with file_errors("read", path):
        return path.read_bytes()


def _read_tokenizer(file: ModelFile) -> Tokenizer:
    if data := _part(file, "hf_tokenizer"):
        return HuggingFaceTokenizer.from_bundle(data)
    if data := _beside(file, "tokenizer.json"):
        return HuggingFaceTokenizer(data)
    if data := _part(file, "sp_tokenizer") or _beside(file, "tokenizer.model"):
        return SentencePieceTokenizer(data)
    raise ModelError(
        "generating text needs a .litertlm bundle with a tokenizer, or tokenizer.json beside the model"
    )


def _read_conventions(file: ModelFile, tokenizer: Tokenizer) -> Conventions:
    data = _part(file, "llm_metadata") or _beside(file, "llm_metadata.pb")
    if not data:
        raise ModelError(
            "generating text needs a .litertlm bundle with llm_metadata, or llm_metadata.pb beside the model"
        )
    conventions = read_conventions(data)
    listed = [
        each
        for each in (conventions.start, *conventions.stops, conventions.suppressed)
        if not isinstance(each, str)
    ]
    if any(not 0 <= token < tokenizer.size for tokens in listed for token in tokens):
        raise ModelError(
            f"the model's llm_metadata names a token that is not among its tokenizer's {tokenizer.size:,}"
        )
    return conventions
