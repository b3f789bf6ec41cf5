"""A script that renders one chat template: a JSON request on standard input, the text on standard output.

MiniJinja, which LiteRT-LM uses too, gives a template nothing but the plain data that it is handed.
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

_MOST_STEPS = 10_000_000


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
    return environment.render_str(request["template"], **request["variables"])


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(_render(json.load(sys.stdin.buffer)).encode())
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
