"""From messages to the text that a model was trained to continue."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence

from armnn_cli.errors import InputError, ModelError
from armnn_cli.network import limits
from armnn_cli.tasks.language import render_template
from armnn_cli.tasks.language.conventions import Conventions

Messages = Sequence[Mapping[str, str]]
"""Each has a `role` (system, user or assistant) and its `content`."""


def chat_text(conventions: Conventions, messages: Messages, special_tokens: Mapping[str, str]) -> str:
    """It ends where the assistant's next message begins."""
    for message in messages:
        if message.get("role") not in conventions.affixes or not isinstance(message.get("content"), str):
            raise InputError("each message needs a role (system, user or assistant) and text as its content")
    if conventions.template:
        variables = {"messages": list(map(dict, messages)), "add_generation_prompt": True, **special_tokens}
        return _rendered(conventions.template, variables)
    turns = (message["content"].join(conventions.affixes[message["role"]]) for message in messages)
    return "".join(turns) + conventions.affixes["assistant"][0]


def _rendered(template: str, variables: Mapping[str, object]) -> str:
    """A template is a program from a downloaded file, so it runs in a process that can be limited."""
    request = {
        "template": template,
        "variables": variables,
        "memory": limits.MAX_TEMPLATE_BYTES,
        "path": sys.path,
    }
    try:
        child = subprocess.run(
            [sys.executable, "-I", "-S", render_template.__file__],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=limits.MAX_TEMPLATE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModelError(
            f"the model's chat template takes more than the limit of {limits.MAX_TEMPLATE_SECONDS} s"
        ) from None
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        reason = next((line[:200] for line in lines if not line.startswith(("Traceback", " "))), "no reason")
        raise ModelError(f"the model's chat template failed: {reason}")
    return child.stdout.decode()
