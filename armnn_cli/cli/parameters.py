"""The kinds of value that options take."""

import math
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

BACKENDS = ("GpuAcc", "CpuAcc", "CpuRef")
FILE = click.Path(path_type=Path, readable=False)


class CommaList(click.ParamType):
    """`a,b`. Use it with `repeatable`, so that the option may also be given several times."""

    name = "list"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[str]:
        items = [item.strip() for item in value.split(",") if item.strip()]
        if not items:
            self.fail("the list is empty", param, ctx)
        return items


class FileList(CommaList):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return [CompletionItem(incomplete, type="file")]


class BackendList(CommaList):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        chosen, comma, start = incomplete.rpartition(",")
        return [CompletionItem(chosen + comma + name) for name in BACKENDS if name.startswith(start)]


def repeatable(kind: CommaList, metavar: str) -> dict[str, Any]:
    """The keywords of an option whose lists are joined into one tuple."""

    def join(ctx: click.Context, param: click.Parameter, lists: list[list[str]]) -> tuple[str, ...]:
        return tuple(item for items in lists for item in items)

    return {"type": kind, "metavar": metavar, "multiple": True, "callback": join}


class Shapes(click.ParamType):
    name = "shapes"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, tuple):
            return value
        shapes = [shape.strip("[]() ").split(",") for shape in value.split(":")]
        if not all(size.strip().isdecimal() and int(size) > 0 for shape in shapes for size in shape):
            self.fail(f"'{value}' is not a list of shapes such as 1,8,8,3:1,4", param, ctx)
        return tuple(tuple(map(int, shape)) for shape in shapes)


class FeedbackPairs(click.ParamType):
    name = "pairs"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "auto":
            return value
        pairs = [[name.strip() for name in item.split("=")] for item in value.split(",")]
        if not all(len(pair) == 2 and all(pair) for pair in pairs):
            self.fail(f"'{value}' is not auto, or a list of pairs such as state_out=state_in", param, ctx)
        if len(dict(pairs)) < len(pairs):
            self.fail("an output is named twice", param, ctx)
        return dict(pairs)


class MeanAndDeviation(click.ParamType):
    name = "mean,std"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        form = f"'{value}' is not MEAN,STD, such as 127.5,127.5 or 124/116/104,58/57/57"
        try:
            mean, deviation = (tuple(map(float, part.split("/"))) for part in value.split(","))
        except ValueError:
            self.fail(form, param, ctx)
        if not {len(mean), len(deviation)} <= {1, 3} or not all(map(math.isfinite, mean + deviation)):
            self.fail(form, param, ctx)
        if 0 in deviation:
            self.fail("STD cannot be 0", param, ctx)
        return mean, deviation
