"""Tokens a second, for a language model with `prefill` and `decode` signatures."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from armnn_cli.errors import ArmnnError, InputError, UnsupportedError
from armnn_cli.profiling.measuring import benchmark_session
from armnn_cli.profiling.records import TokenRate
from armnn_cli.runtime import Session

log = logging.getLogger("armnn_cli")

PROMPT_TOKENS = 128
"""Of the model's prefill signatures, the one that suits a prompt of this length is timed."""

Phase = tuple[str, Session, Sequence[Any], int]
"""A signature's name, its session, its inputs, and how many tokens those hold."""


def token_rates(session: Session, runs: int | None = None) -> list[TokenRate]:
    """Of a prompt, and of the token after it; nothing for other models."""
    names = session.network.signatures
    if "decode" not in names or not any(name.startswith("prefill") for name in names):
        return []
    try:
        return [
            TokenRate(name, tokens, benchmark_session(each, arrays, runs).latency_ms.median)
            for name, each, arrays, tokens in _phases(session)
        ]
    except ArmnnError as error:
        log.warning("cannot measure tokens a second: %s", error)
        return []


def _phases(session: Session) -> Iterable[Phase]:
    try:
        return _as_in_generation(session)
    except (InputError, UnsupportedError):
        return _on_zeros(session)


def _as_in_generation(session: Session) -> list[Phase]:
    """With the cache on the device, and with true positions and masks, on which attention's work depends."""
    from armnn_cli.tasks.language.decoder import Decoder  # Only language models need the package.

    options = asdict(session.options) | {"compute": [backend.id for backend in session.backends]}
    decoder = Decoder(session.network.file, 0, options | {"save_cached_network": False})
    token = next(each for each in count() if each not in decoder.pad_tokens)
    prefill = decoder.chunks([token] * max(min(PROMPT_TOKENS, decoder.capacity - 1), 1))[0]
    decoder.prefill([token] * max(min(prefill.size, decoder.capacity - 1), 0))
    decoder.step(token)
    phases = dict.fromkeys((prefill, decoder.decode))
    return [(phase.name, phase.session, phase.arrays, phase.size) for phase in phases]


def _on_zeros(session: Session) -> Iterator[Phase]:
    """For inputs of unknown meaning. The first that holds whole numbers is taken for the tokens."""
    for name in (next(name for name in session.network.signatures if name.startswith("prefill")), "decode"):
        each = session.signature(name)
        counts = [tensor for tensor in each.inputs if tensor.dtype.kind == "i" and not tensor.quantization]
        if tokens := [tensor for tensor in counts if "token" in tensor.name] or counts:
            yield name, each, each.input_arrays(), tokens[0].size
