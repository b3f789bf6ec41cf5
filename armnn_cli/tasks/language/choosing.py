"""Choosing each token of an answer, and noticing its end."""

import math
import random
from collections.abc import Callable, Iterable

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.tasks.language.conventions import Tokens
from armnn_cli.tasks.language.tokenizing import Tokenizer

_BLOCK = 256
_TAIL_BOUND = 0.25
"""Of the best token's weight. The tokens that a draw first leaves out cannot weigh more together."""


class Sampler:
    """At a temperature of 0 the likeliest token, and else a draw from the softmax of logits / temperature."""

    def __init__(self, temperature: float, seed: int) -> None:
        self._temperature = min(max(temperature, 1e-30), 1e30)  # Within float32.
        self._random = random.Random(int(seed)).random if temperature else None

    def choose(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())
        if not math.isfinite(highest := float(logits[best])):
            raise ModelError(f"the model gives a logit of {highest}")
        if self._random is None:
            return best
        # Rejection sampling: most draws fall among the few likely tokens, and never weigh the rest.
        reach = self._temperature * math.log(len(logits) / _TAIL_BOUND)
        head = (logits >= highest - reach).nonzero()[0]
        if len(head) > len(logits) // 8:
            with np.errstate(over="ignore"):
                return _draw(self._weights(logits, highest), self._random)
        totals = self._weights(logits[head], highest).cumsum(dtype=np.float64)
        mass = float(totals[-1])
        if (point := self._random() * (mass + _TAIL_BOUND)) < mass:
            return int(head[totals.searchsorted(point, "right")])
        with np.errstate(over="ignore"):
            weights = self._weights(logits, highest)
        weights[head] = 0
        # The bound was too generous: what the tail does not use of it is a draw among all tokens again.
        if (
            point - mass >= (tail := float(weights.sum()))
            and (point := self._random() * (mass + tail)) < mass
        ):
            return int(head[totals.searchsorted(point, "right")])
        return _draw(weights, self._random)

    def _weights(self, logits: np.ndarray, highest: float) -> np.ndarray:
        weights = logits - highest
        weights /= self._temperature
        return np.exp(weights, out=weights)


def _draw(weights: np.ndarray, uniform: Callable[[], float]) -> int:
    """A block and then a token in it: a running sum over the whole vocabulary would be slow."""

    def among(parts: np.ndarray) -> int:
        totals = parts.cumsum(dtype=np.float64)
        return int(totals.searchsorted(uniform() * totals[-1], "right"))

    start = among(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK))) * _BLOCK
    return start + among(weights[start : start + _BLOCK])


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
        # They also list it after each punctuation mark, which belongs to the answer.
        self.texts = [text for text in texts if text[1:] not in texts]

    def split(self, text: str) -> tuple[str, str | None]:
        """What can be shown; and what may yet become a stop, or None if there is one."""
        if found := [at for stop in self.texts if (at := text.find(stop)) >= 0]:
            return text[: min(found)], None
        for at in range(len(text)):
            if any(stop.startswith(text[at:]) for stop in self.texts):
                return text[:at], text[at:]
        return text, ""
