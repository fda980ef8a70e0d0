"""Just enough of DynamoDB to keep items, and to count units as AWS bills them."""

import base64
from collections import Counter
from math import ceil
from typing import Any

Item = dict[str, dict[str, str]]
Json = dict[str, Any]

INDEXES = ("open", "log")
# What DynamoDB stores beside each item and each index entry.
OVERHEAD_BYTES = 100


class ConditionFailedError(Exception):
    def __init__(self, found: Item | None) -> None:
        self.found = found


class Table:
    """One caller at a time changes any one item, so a transaction needs no rollback."""

    def __init__(self, usage: Counter[str]) -> None:
        self.items: dict[str, Item] = {}
        self._usage = usage

    def call(self, operation: str, request: Json) -> Json:
        match operation:
            case "GetItem":
                item = self.items.get(_key(request["Key"]))
                self._usage["read half-units"] += 2 * _units(size(item or {}), 4096)
                return {"Item": item} if item else {}
            case "Query":
                self._usage["read half-units"] += 1
                return {"Items": []}
            case "PutItem" | "DeleteItem":
                self._write(request, weight=1)
            case "TransactWriteItems":
                for action in request["TransactItems"]:
                    [(kind, write)] = action.items()
                    self._write(write, weight=2, check_only=kind == "ConditionCheck")
            case _:
                assert operation == "UpdateItem", operation
                item = _updated(self.items.get(_key(request["Key"])) or request["Key"], request)
                self._write(request | {"Item": item}, weight=1, is_update=True)
                return {"Attributes": item} if request.get("ReturnValues") == "ALL_NEW" else {}
        return {}

    def stored_bytes(self) -> tuple[int, int]:
        """The items' bytes, and their index entries'."""
        items = list(self.items.values())
        entries = [entry for item in items for name in INDEXES if (entry := _entry(item, name))]
        return _stored(items), _stored(entries)

    def _write(
        self, request: Json, weight: int, check_only: bool = False, is_update: bool = False
    ) -> None:
        """Judges two conditions: a revision, or else that only an update may find an item."""
        key = _key(request.get("Item") or request["Key"])
        old, new = self.items.get(key, {}), request.get("Item", {})
        self._usage["write units"] += weight * _units(max(size(old), size(new)), 1024)
        revision = request.get("ExpressionAttributeValues", {}).get(":r")
        if old.get("r") != revision if revision else bool(old) != is_update:
            raise ConditionFailedError(old or None)
        if check_only:
            return
        self._usage["write units"] += sum(_index_writes(old, new, name) for name in INDEXES)
        if new:
            self.items[key] = new
        else:
            del self.items[key]


def size(item: Item) -> int:
    total = 0
    for name, typed in item.items():
        [(kind, value)] = typed.items()
        match kind:
            case "B":
                total += len(name) + len(base64.b64decode(value))
            case "N":
                total += len(name) + ceil(len(value.strip("0")) / 2) + 1
            case _:
                total += len(name) + len(value.encode())
    return total


def _updated(item: Item, request: Json) -> Item:
    """Applies an expression of the form `SET a = :a, #b = :b REMOVE #c`."""
    names = request.get("ExpressionAttributeNames", {})
    assignments, _, removals = (
        request["UpdateExpression"].removeprefix("SET ").partition(" REMOVE ")
    )
    item = dict(item)
    for assignment in assignments.split(","):
        name, value = map(str.strip, assignment.split("="))
        item[names.get(name, name)] = request["ExpressionAttributeValues"][value]
    for name in removals.replace(",", " ").split():
        item.pop(names.get(name, name), None)
    return item


def _key(item: Item) -> str:
    return f"{item['pk']} {item.get('sk')}"


def _units(size: int, unit: int) -> int:
    return max(1, ceil(size / unit))


def _stored(items: list[Item]) -> int:
    return sum(size(item) + OVERHEAD_BYTES for item in items)


def _entry(item: Item, index: str) -> Item:
    names = ("pk", "sk", f"{index}_pk", f"{index}_sk", "tag") if f"{index}_pk" in item else ()
    return {name: item[name] for name in names if name in item}


def _index_writes(old: Item, new: Item, index: str) -> int:
    """An entry is under a kilobyte. Moving one is a removal and an addition."""
    before, after = _entry(old, index), _entry(new, index)
    if before == after:
        return 0
    moved = any(before.get(key) != after.get(key) for key in (f"{index}_pk", f"{index}_sk"))
    return 2 if before and after and moved else 1
