"""Between text and tokens, by Hugging Face's tokenizers or by SentencePiece."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Protocol

import sentencepiece
import tokenizers

from armnn_cli.errors import ModelError
from armnn_cli.network import limits

_SIZE_BYTES = 8
"""A bundle's tokenizer.json is compressed, and its size comes first."""
_MARKER = re.compile(r"(<[^<>\s]{1,64}>|\[[^\[\]\s]{1,64}\])")
_MOST_TOKENS_HELD = 8


class Tokenizer(Protocol):
    size: int

    def encode(self, text: str) -> list[int]:
        """Special tokens that the text spells out count as such, and none is added."""

    def decode(self, tokens: Sequence[int]) -> str: ...


class HuggingFaceTokenizer:
    def __init__(self, json: bytes) -> None:
        with _tokenizer_errors():
            tokenizer: Any = tokenizers.Tokenizer.from_str(json.decode())
            if hasattr(tokenizer, "compile"):  # From version 1 on.
                tokenizer.truncation = tokenizer.padding = None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_truncation()
                tokenizer.no_padding()
        self._tokenizer, self.size = tokenizer, tokenizer.get_vocab_size()

    @classmethod
    def from_bundle(cls, member: bytes) -> "HuggingFaceTokenizer":
        size = int.from_bytes(member[:_SIZE_BYTES], "little")
        if size > limits.MAX_TOKENIZER_BYTES:
            most = limits.MAX_TOKENIZER_BYTES // limits.MIB
            raise ModelError(f"the model's tokenizer would unpack to more than the limit of {most} MiB")
        with _tokenizer_errors():
            json = zlib.decompressobj().decompress(member[_SIZE_BYTES:], size + 1)
        return cls(json)

    def encode(self, text: str) -> list[int]:
        with _tokenizer_errors():
            return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=False)


class SentencePieceTokenizer:
    def __init__(self, model: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor()
        with _tokenizer_errors():
            self._processor.LoadFromSerializedProto(model)
        self.size = self._processor.GetPieceSize()

    def encode(self, text: str) -> list[int]:
        """SentencePiece itself would spell out a control token such as <bos>."""
        processor, done = self._processor, 0
        tokens: list[int] = []
        for marker in _MARKER.finditer(text):
            if processor.IsControl(token := processor.PieceToId(marker[0])):
                tokens += [*processor.Encode(text[done : marker.start()]), token]
                done = marker.end()
        return tokens + processor.Encode(text[done:])

    def decode(self, tokens: Sequence[int]) -> str:
        """Here too, control tokens are written out."""
        processor, text, done = self._processor, "", 0
        for position, token in enumerate(tokens):
            if processor.IsControl(token):
                text += processor.DecodeIds(list(tokens[done:position])) + processor.IdToPiece(token)
                done = position + 1
        return text + processor.DecodeIds(list(tokens[done:]))


class TextStream:
    """Text from one token at a time. A character may span tokens, and a space may depend on the last."""

    def __init__(self, tokenizer: Tokenizer, context: Sequence[int]) -> None:
        self._decode, self._context = lru_cache(4096)(tokenizer.decode), tuple(context)
        self._held: tuple[int, ...] = ()

    def add(self, token: int) -> str:
        self._held += (token,)
        text = self.held_text()
        if text.endswith("\N{REPLACEMENT CHARACTER}") and len(self._held) < _MOST_TOKENS_HELD:
            return ""
        self._context, self._held = self._held, ()
        return text

    def held_text(self) -> str:
        return self._decode(self._context + self._held)[len(self._decode(self._context)) :]


@contextmanager
def _tokenizer_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries have no class of their own for a bad file.
        raise ModelError(f"the model's tokenizer cannot be used: {error}") from error
