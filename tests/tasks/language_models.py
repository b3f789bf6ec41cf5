"""A tiny language model as the exporter lays one out, and the same in NumPy with no cache."""

import io
import zlib
from dataclasses import dataclass
from json import dumps

import numpy as np
import sentencepiece

from tests import bundle_builder as bundles
from tests.model_builder import ModelBuilder, tensor

CACHE, WIDTH = 40, 16
PIECES = ["<s>", "</s>", "\x1b", "\n", "<0xC3>", "<0xA9>", *"abcdefghijklmnopqrstuvwxyz .?:"]
VOCABULARY = len(PIECES) + 4
"""As in real models, the last tokens stand for nothing."""
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m['content'].strip() }}\n{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)

_rng = np.random.default_rng(0)
_EMBEDDINGS, _PLACES, _HEAD = (_rng.standard_normal((n, WIDTH), "f") for n in (VOCABULARY, CACHE, VOCABULARY))
_QUERY = _rng.standard_normal((WIDTH, WIDTH), "f") / 8


def expected_logits(tokens, recurrent=False):
    x = _EMBEDDINGS[tokens] + _PLACES[: len(tokens)]
    weights = np.exp(x @ (_QUERY @ x[-1]))
    return (_HEAD @ (weights / weights.sum() @ x + x[-1] + recurrent * x.sum(0)))[: len(PIECES)]


def expected_tokens(prompt, count, recurrent=False):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(expected_logits(tokens, recurrent).argmax()))
    return tokens[len(prompt) :]


@dataclass
class Export:
    chunks: tuple = (4, 16)
    for_gpu: bool = False
    """With a boolean mask, a `param_tensor`, and the embedder as a model of its own."""
    recurrent: bool = False
    """With a state that adds up all tokens."""
    extra_input: str = ""

    def sections(self):
        model = ModelBuilder()
        for name, size in {**{f"prefill_{size}": size for size in self.chunks}, "decode": 1}.items():
            graph = model.subgraph() if model.signatures else model
            model.signature(name, graph, *self._signature(graph, size))
        sections = [(bundles.TFLITE_MODEL, model.build(), "tf_lite_prefill_decode")]
        if self.for_gpu:
            embedder = ModelBuilder()
            found = embedder.op("GATHER", [_EMBEDDINGS, embedder.input((1, 1), "int32")])
            sections.append((bundles.TFLITE_MODEL, embedder.build(found), "tf_lite_embedder"))
        return sections

    def _signature(self, graph, size):
        inputs, op = {}, graph.op

        def given(name, shape, dtype="float32"):
            return inputs.setdefault(name, graph.input(shape, dtype))

        positions = given("input_pos", (size,), "int32")
        mask = given("mask", (1, 1, size, CACHE), "bool" if self.for_gpu else "float32")
        if self.for_gpu:
            x, span = given("embeddings", (1, size, WIDTH)), given("param_tensor", (1, 1, 1, 7), "int32")
            first = op("SLICE", [op("RESHAPE", [span, [7]]), [0], [1]])
            mask = op("SELECT_V2", [mask, 0.0, -1e30], tensor())
        else:
            x = op("GATHER", [_EMBEDDINGS, given("tokens", (1, size), "int32")])
            first = op("SLICE", [positions, [0], [1]])
        if self.extra_input:
            given(self.extra_input, (1,))
        x = op("ADD", [x, op("GATHER", [_PLACES, positions])])
        corner = op("CONCATENATION", [[0], first, [0]])
        cache = op(
            "DYNAMIC_UPDATE_SLICE",
            [given("kv_cache", (1, CACHE, WIDTH)), x, corner],
            tensor((1, CACHE, WIDTH)),
        )
        outputs = {"kv_cache": cache}
        scores = op(
            "BATCH_MATMUL", [op("FULLY_CONNECTED", [x, _QUERY, None], keep_num_dims=True), cache], adj_y=True
        )
        y = op("ADD", [op("BATCH_MATMUL", [op("SOFTMAX", [op("ADD", [scores, mask])], beta=1.0), cache]), x])
        if self.recurrent:
            counted = x
            if size > 1 and not self.for_gpu:  # As exports do, it takes one of the tokens for padding.
                is_token = op(
                    "NOT_EQUAL", [inputs["tokens"], np.int32(PIECES.index("h"))], tensor(None, "bool")
                )
                counted = op("SELECT_V2", [op("RESHAPE", [is_token, [1, size, 1]]), x, 0.0], tensor())
            outputs["total"] = op(
                "ADD", [given("total", (1, WIDTH)), op("SUM", [counted, [1]])], tensor((1, WIDTH))
            )
            y = op("ADD", [y, outputs["total"]])
        if size == 1:
            outputs["logits"] = op("FULLY_CONNECTED", [y, _HEAD, None])
        graph.output(*outputs.values())
        return inputs, outputs


def tokenizer_json():
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    vocabulary = {piece: number for number, piece in enumerate(PIECES)}
    return dumps(
        {
            "version": "1.0",
            "added_tokens": [{"id": number, "content": PIECES[number], **flags} for number in (0, 1)],
            "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
            "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        }
    ).encode()


def sentencepiece_model():
    sentences = iter(["the cat sat on the mat.", "u: a: what is a dog?"])
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=sentences,
        model_writer=(file := io.BytesIO()),
        vocab_size=30,
        model_type="bpe",
        minloglevel=2,
    )
    return file.getvalue()


def metadata(start="<s>", stops=(), template=TEMPLATE, affixes=(), suppressed=()):
    """LlmMetadata in the wire format. `affixes` are the user's and then the model's."""

    def field(number, data):
        size = [len(data)] if len(data) < 128 else [len(data) % 128 + 128, len(data) // 128]
        return bytes([number << 3 | 2, *size]) + data

    def union(tokens):
        return field(2, tokens.encode()) if isinstance(tokens, str) else field(1, field(1, bytes(tokens)))

    roles = [field(1, prefix.encode()) + field(2, suffix.encode()) for prefix, suffix in affixes]
    return b"".join(
        [
            field(1, union(start)),
            *(field(2, union(stop)) for stop in stops),
            field(3, b"".join(field(number, role) for number, role in enumerate(roles, 1))),
            field(7, template.encode()),
            field(9, field(1, bytes(suppressed))),
        ]
    )


def bundle(export=None, tokenizer=None, **conventions):
    json = tokenizer_json()
    tokenizer = tokenizer or (bundles.HF_TOKENIZER, len(json).to_bytes(8, "little") + zlib.compress(json))
    sections = (export or Export()).sections()
    return bundles.litertlm([(bundles.LLM_METADATA, metadata(**conventions)), tokenizer, *sections])
