"""What Ultralytics writes about a YOLO model, in the zip that it appends to the file."""

import ast
import json
from dataclasses import dataclass
from typing import Any

from armnn_cli.errors import ModelError

FILE_NAMES = ("metadata.json", "TFLITE_ULTRALYTICS_METADATA.json", "temp_meta.txt")
_FIELDS = ("author", "description", "version", "license", "task", "head", "names", "end2end", "args")
_MOST_PYTHON_BYTES = 1 << 20


@dataclass(frozen=True)
class UltralyticsExport:
    task: str
    """Such as `detect`, `classify`, `segment` or `pose`."""
    names: tuple[str, ...]
    end_to_end: bool | None
    """The output holds finished boxes. Exports before 2026 do not say."""
    about: dict[str, Any]
    """The author, description, version and license."""


def read_export(name: str, content: bytes) -> UltralyticsExport | None:
    """None if the file is another tool's."""
    if b"ltralytics" not in content and not (b"task" in content and b"names" in content):
        return None
    try:
        fields = json.loads(content) if name.endswith(".json") else _python_fields(content)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise ModelError(f"{name!r} is damaged") from error
    if not isinstance(fields, dict) or not isinstance(fields.get("task"), str) or "names" not in fields:
        return None
    about = {key: str(fields.get(key, "")) for key in ("author", "description", "version", "license")}
    is_transformer = fields.get("head") == "RTDETRDecoder" or "rtdetr" in about[
        "description"
    ].lower().replace("-", "")
    has_suppression = isinstance(fields.get("args"), dict) and fields["args"].get("nms") is True
    end_to_end = has_suppression or fields.get("end2end")
    return UltralyticsExport(
        "RT-DETR" if is_transformer else fields["task"],
        _names(fields["names"], name),
        end_to_end if isinstance(end_to_end, bool) else None,
        about,
    )


def _python_fields(content: bytes) -> dict[str, Any]:
    """Older exports hold a printed dict. It is only parsed, and whatever is not a literal is left out."""
    if len(content) > _MOST_PYTHON_BYTES:
        raise ModelError(f"its Ultralytics metadata is past the limit of {_MOST_PYTHON_BYTES >> 20} MiB")
    tree = ast.parse(content.decode().strip(), mode="eval").body
    if not isinstance(tree, ast.Dict):
        raise ValueError("not a dict")
    return {key: value for key, value in _literal(tree).items() if key in _FIELDS}


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.List():
            return list(map(_literal, node.elts))
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {key.value: _literal(value) for key, value in pairs if isinstance(key, ast.Constant)}
    return None


def _names(names: Any, file: str) -> tuple[str, ...]:
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise ModelError(f"the names in {file!r} are not a name for each class from 0")
    return tuple(map(str, names))
