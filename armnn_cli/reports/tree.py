"""Layers added up by module, with repeated blocks folded into one."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.modules import ModulePath
from armnn_cli.reports.layout import INDENT

MODULE_LEGEND = "A name with * adds up a series of like modules. --group-by none lists every layer."
MIN_REPEATS = 3
"""`fc1` and `fc2` are two different layers, but `dense_1` to `dense_3` are likely to be a series."""
MIN_OPENED_SHARE = 0.01
_NUMBER = re.compile(r"((?<=block)\d+[a-z](?![a-z])|\d+(?![dD](?![a-z])))")
"""What counts the members of a series: the 7 of `layers.7`, the 2a of `block2a`, not the 2 of `conv2d`."""


class ModuleItem(Protocol):
    """A row of any report."""

    @property
    def module(self) -> ModulePath: ...

    @property
    def family(self) -> str: ...

    @property
    def short_name(self) -> str: ...

    @property
    def title(self) -> str: ...


Item = TypeVar("Item", bound=ModuleItem)


@dataclass(frozen=True, eq=False)
class Node(Generic[Item]):
    """A module, a series of like ones, or a module's own rows of one family."""

    name: str
    items: Sequence[Item]
    """All that lie in it, at any depth."""
    repeats: int = 1
    children: "Sequence[Node[Item]]" = ()

    @property
    def title(self) -> str:
        return f"{self.name} x{self.repeats:,}" if self.repeats > 1 else self.name


Weight = Callable[[Sequence[Item]], float]


def folded_names(names: Sequence[str]) -> dict[str, str]:
    """For each name, that of its series (`layers.*` for `layers.7`), or itself if too few are like it."""
    folded: dict[str, str] = {}
    for pattern, members in grouped(dict.fromkeys(names), lambda name: _NUMBER.sub("*", name)).items():
        is_list = pattern == "*" or pattern.endswith(".*")
        if len(members) >= (2 if is_list else MIN_REPEATS):
            pieces = zip(*map(_NUMBER.split, members), strict=False)
            folded |= dict.fromkeys(members, "".join(row[0] if len(set(row)) == 1 else "*" for row in pieces))
        else:
            folded |= {name: name for name in members}
    return folded


def module_tree(items: Sequence[Item], depth: int = 0, folds: bool = True) -> list[Node[Item]]:
    """The modules at one depth, in the order of their first rows. With `folds`, a series is one node."""
    names = [item.module[depth] for item in items if len(item.module) > depth]
    folded = folded_names(names) if folds else {name: name for name in names}

    def branch(item: Item) -> tuple[bool, str]:
        is_inside = len(item.module) > depth
        return is_inside, folded[item.module[depth]] if is_inside else item.family

    return [
        _module(name, members, depth, folds) if is_inside else Node(name, members)
        for (is_inside, name), members in grouped(items, branch).items()
    ]


def _module(name: str, items: list[Item], depth: int, folds: bool) -> Node[Item]:
    is_series = any(item.module[depth] != name for item in items)
    repeats = len({item.module[: depth + 1] for item in items}) if is_series else 1
    children = module_tree(items, depth + 1, folds)
    if len(children) > 1:
        return Node(name, items, repeats, children)
    if len(items[0].module) == depth + 1:
        return Node(name, items, repeats)
    (only,) = children
    return replace(only, name=f"{name}.{only.name}", repeats=max(repeats, only.repeats))


def outline(
    nodes: Sequence[Node[Item]], lines: int, weight: Weight[Item], order: Weight[Item] | None = None
) -> list[tuple[str, Sequence[Item]]]:
    """Indented titles with their rows. The heaviest modules are opened for as long as `lines` has room."""
    top = _at_most(nodes, lines, weight)
    least = MIN_OPENED_SHARE * sum(weight(node.items) for node in top)
    room = lines - len(top)
    opened: dict[Node[Item], Sequence[Node[Item]]] = {}
    waiting: list[tuple[float, int, Node[Item]]] = []
    newest = top
    while True:
        for node in newest:
            if node.children and weight(node.items) >= least:
                heapq.heappush(waiting, (-weight(node.items), id(node), node))
        if not waiting or room < 2:
            break
        node = heapq.heappop(waiting)[-1]
        newest = opened[node] = _at_most(node.children, room, weight)
        room -= len(newest)

    def walk(level: Sequence[Node[Item]], indent: str) -> Iterator[tuple[str, Sequence[Item]]]:
        for node in sorted(level, key=lambda node: order(node.items)) if order else level:
            yield indent + node.title, node.items
            yield from walk(opened.get(node, ()), indent + INDENT)

    return list(walk(top, ""))


def _at_most(nodes: Sequence[Node[Item]], count: int, weight: Weight[Item]) -> Sequence[Node[Item]]:
    """The heaviest, and one that adds up the rest."""
    if len(nodes) <= count:
        return nodes
    kept = set(heapq.nlargest(count - 1, nodes, key=lambda node: weight(node.items)))
    rest = [item for node in nodes if node not in kept for item in node.items]
    return [*(node for node in nodes if node in kept), Node(f"({len(nodes) - len(kept):,} others)", rest)]
