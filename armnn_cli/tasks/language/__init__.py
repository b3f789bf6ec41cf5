"""Generating text from a LiteRT-LM bundle. It needs the `text` extra."""

from armnn_cli.errors import ArmnnError

try:
    from armnn_cli.tasks.language.model import Answer, LanguageModel
except ModuleNotFoundError as error:
    raise ArmnnError(f"generating text needs {error.name}: pip install 'armnn-cli[text]'") from error

__all__ = ["Answer", "LanguageModel"]
