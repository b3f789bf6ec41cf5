"""Gathering things that belong together."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items under each key, all in the order of their first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def connected_groups(keys: Mapping[Key, Iterable[Hashable]]) -> list[list[Key]]:
    """Items that share a key, directly or through other items, in the order of their first appearance."""
    parents = {item: item for item in keys}

    def root(item: Key) -> Key:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    first_holders: dict[Hashable, Key] = {}
    for item, held in keys.items():
        for key in held:
            parents[root(item)] = root(first_holders.setdefault(key, item))
    return list(grouped(keys, root).values())
