"""What a bundle says about its prompts and answers, in LiteRT-LM's protocol buffer `LlmMetadata`."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message, message_factory

from armnn_cli.errors import ModelError

Tokens = str | tuple[int, ...]
"""As text, or as numbers in the vocabulary."""

# The parts of llm_metadata.proto that are used here: each field's number and type. `*` marks a repeated one.
_MESSAGES = {
    "TokenIds": {"ids": (1, "*int32")},
    "TokenUnion": {"token_ids": (1, "TokenIds"), "token_str": (2, "string")},
    "Affixes": {"prefix": (1, "string"), "suffix": (2, "string")},
    "PromptTemplates": {"user": (1, "Affixes"), "assistant": (2, "Affixes"), "system": (3, "Affixes")},
    "LlmMetadata": {
        "start_token": (1, "TokenUnion"),
        "stop_tokens": (2, "*TokenUnion"),
        "prompt_templates": (3, "PromptTemplates"),
        "max_num_tokens": (5, "int32"),
        "jinja_prompt_template": (7, "string"),
        "suppress_tokens": (9, "TokenIds"),
    },
}


@dataclass(frozen=True)
class Conventions:
    start: Tokens = ()
    stops: tuple[Tokens, ...] = ()
    suppressed: tuple[int, ...] = ()
    """Tokens that are never chosen."""
    max_tokens: int = 0
    template: str = ""
    affixes: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For bundles without a template: what goes before and after a message, by its role."""


def read_conventions(data: bytes) -> Conventions:
    try:
        metadata = _metadata_class().FromString(data)
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"the model's llm_metadata is damaged: {error}") from error
    roles = {role: getattr(metadata.prompt_templates, role) for role in _MESSAGES["PromptTemplates"]}
    return Conventions(
        start=_tokens(metadata.start_token),
        stops=tuple(filter(None, map(_tokens, metadata.stop_tokens))),
        suppressed=tuple(metadata.suppress_tokens.ids),
        max_tokens=max(metadata.max_num_tokens, 0),
        template=metadata.jinja_prompt_template,
        affixes={role: (each.prefix, each.suffix) for role, each in roles.items()},
    )


def _tokens(union: Any) -> Tokens:
    return union.token_str or tuple(union.token_ids.ids)


@cache
def _metadata_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="llm_metadata.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label, kind = "LABEL_REPEATED" if "*" in kind else "LABEL_OPTIONAL", kind.lstrip("*")
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            described.field.add(name=field_name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["LlmMetadata"]
