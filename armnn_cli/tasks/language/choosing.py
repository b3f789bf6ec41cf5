"""Choosing each token of an answer, and noticing its end."""

import math
import random
from collections.abc import Iterable

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.tasks.language.conventions import Tokens
from armnn_cli.tasks.language.tokenizing import Tokenizer

_BLOCK = 256
_BELOW_ONE = 1 - 1e-6
"""Rounding to float32 must not carry a draw past the last token."""
_ONES = np.ones(_BLOCK, np.float32)


class Sampler:
    """At a temperature of 0 the likeliest token, and else a draw from the softmax of logits / temperature."""

    def __init__(self, temperature: float, seed: int) -> None:
        self._sharpness = np.float32(1 / min(max(temperature, 1e-30), 1e30))
        self._is_greedy, self._uniform = not temperature, random.Random(int(seed)).random

    def choose(self, logits: np.ndarray) -> int:
        """It writes over the logits."""
        best = int(logits.argmax())
        if not math.isfinite(highest := logits[best]):
            raise ModelError(f"the model gives a logit of {highest}")
        if self._is_greedy:
            return best
        with np.errstate(over="ignore", under="ignore"):
            logits -= highest
            logits *= self._sharpness
            weights = np.exp(logits, out=logits)
        # A block and then a token in it: a running sum over the whole vocabulary would be slow.
        whole = len(weights) // _BLOCK * _BLOCK
        sums = np.vecdot(weights[:whole].reshape(-1, _BLOCK), _ONES)
        start = self._draw(np.append(sums, weights[whole:].sum()) if whole < len(weights) else sums) * _BLOCK
        return start + self._draw(weights[start : start + _BLOCK])

    def _draw(self, weights: np.ndarray) -> int:
        totals = weights.cumsum()
        return int(totals.searchsorted(self._uniform() * float(totals[-1]) * _BELOW_ONE, "right"))


class Stops:
    """What ends an answer: any of `tokens`, or any of `texts`, which take several tokens."""

    def __init__(self, stops: Iterable[Tokens], tokenizer: Tokenizer) -> None:
        self.tokens: set[int] = set()
        texts = set()
        for stop in stops:
            # Exporters take a stop from the template, with the line end that follows it there.
            tokens = tokenizer.encode(stop.strip() or stop) if isinstance(stop, str) else stop
            if len(tokens) == 1:
                self.tokens.add(tokens[0])
            texts.add(stop if isinstance(stop, str) else tokenizer.decode(stop))
        texts.discard("")
        # Exporters also list each stop with a punctuation mark before it, which belongs to the answer.
        self.texts = [text for text in texts if text[1:] not in texts]
        self._initials = {text[0] for text in self.texts}

    def split(self, text: str) -> tuple[str, str | None]:
        """The text that can be shown, and its end that may yet become a stop. That is None after a stop."""
        if self._initials.isdisjoint(text):
            return text, ""
        if found := [at for stop in self.texts if (at := text.find(stop)) >= 0]:
            return text[: min(found)], None
        for at in range(len(text)):
            if any(stop.startswith(text[at:]) for stop in self.texts):
                return text[:at], text[at:]
        return text, ""
