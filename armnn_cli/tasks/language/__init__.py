"""Generating text from a LiteRT-LM bundle. It needs the `text` extra, but timing `decoder` does not."""

from typing import TYPE_CHECKING, Any

from armnn_cli.errors import ArmnnError

if TYPE_CHECKING:
    from armnn_cli.tasks.language.model import Answer, LanguageModel

__all__ = ["Answer", "LanguageModel"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    try:
        import armnn_cli.tasks.language.model as model
    except ModuleNotFoundError as error:
        raise ArmnnError(f"generating text needs {error.name}: pip install 'armnn-cli[text]'") from error
    return getattr(model, name)
