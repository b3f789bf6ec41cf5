"""Choosing each token of an answer, and noticing its end."""

from collections.abc import Iterable

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.tasks.language.conventions import Tokens
from armnn_cli.tasks.language.tokenizing import Tokenizer

_BLOCK = 256


class Sampler:
    """At a temperature of 0 the likeliest token, and else a draw from the softmax of logits / temperature."""

    def __init__(self, temperature: float, seed: int) -> None:
        self._sharpness = 1 / min(max(temperature, 1e-30), 1e30)  # Within float32.
        self._generator = np.random.default_rng(seed) if temperature else None

    def choose(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ModelError(f"the model gives a logit of {logits[best]}")
        if self._generator is None:
            return best
        weights = logits - logits[best]
        with np.errstate(over="ignore", under="ignore"):
            weights *= self._sharpness
            np.exp(weights, out=weights)
        # A block and then a token in it: a running sum over the whole vocabulary would be slow.
        whole = len(weights) // _BLOCK * _BLOCK
        sums = np.append(np.einsum("ij->i", weights[:whole].reshape(-1, _BLOCK)), weights[whole:].sum())
        start = self._draw(sums) * _BLOCK
        return start + self._draw(weights[start : start + _BLOCK])

    def _draw(self, weights: np.ndarray) -> int:
        assert self._generator is not None
        totals = weights.cumsum(dtype=np.float64)
        return int(totals.searchsorted(self._generator.random() * totals[-1], "right"))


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
