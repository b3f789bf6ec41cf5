"""What a bundle holds, for `--info`."""

from typing import Any

from armnn_cli.network.model_file import ModelFile
from armnn_cli.reports.layout import note_section
from armnn_cli.reports.units import size


def member_documents(file: ModelFile) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "bytes": each.size, "is_model": each.is_model, "chosen": each.name == file.member}
        for each in file.members
    ]


def member_section(file: ModelFile, width: int) -> list[str]:
    notes = []
    for each in file.members:
        role = ", this model" if each.name == file.member else ", a model" if each.is_model else ""
        notes.append(f"{each.name}: {size(each.size)}{role}")
    return note_section("Members", notes, width)
