"""A script that renders one chat template: a JSON request on standard input, the text on standard output.

MiniJinja, which LiteRT-LM uses too, gives a template nothing but the plain data that it is handed.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

_MOST_STEPS = 10_000_000
_TRAINING_TAGS = re.compile(r"\{%(-?)\s*(?:end)?generation\s*(-?)%\}")
"""With these, `transformers` marks the assistant's part. They write nothing."""
_PROBE = "a probe"
_PARTS = re.compile(r"""\.text\b|\[["']text["']\]""")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _render(request: dict[str, Any]) -> str:
    sys.path[:] = request["path"]
    import minijinja

    with suppress(ImportError, ValueError):  # Windows and macOS have no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (request["memory"], request["memory"]))
    environment = minijinja.Environment(
        globals={"raise_exception": _refuse, "strftime_now": lambda form: time.strftime(form)},
        fuel=_MOST_STEPS,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template, variables = _TRAINING_TAGS.sub(r"{#\1\2#}", request["template"]), request["variables"]

    def rendered(content: Callable[[str], object]) -> str:
        messages = [each | {"content": content(each["content"])} for each in variables["messages"]]
        return environment.render_str(template, **variables | {"messages": messages})

    # A template for several media may take content only as a list of parts, and leave plain text out.
    takes_text = not _PARTS.search(template) or _PROBE in rendered(lambda _: _PROBE)
    return rendered(str if takes_text else lambda text: [{"type": "text", "text": text}])


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(_render(json.load(sys.stdin.buffer)).encode())
    except BaseException as error:  # MiniJinja panics when it runs out of memory, which is no `Exception`.
        sys.exit(str(error) or type(error).__name__)
