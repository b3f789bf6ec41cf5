"""The ways in: `load` to run a model, `describe` to see how it would run."""

from collections.abc import Sequence
from typing import Any, get_args

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import InputError
from armnn_cli.garbage import seldom_collected
from armnn_cli.network import Rounding
from armnn_cli.network.quantization.dynamic_range import DynamicRange
from armnn_cli.parsers.source import Source, open_file
from armnn_cli.runtime.entry import Entry, InputShapes, find_entry
from armnn_cli.runtime.feedback import Feedback, Pairs
from armnn_cli.runtime.inner_outputs import InnerOutputs
from armnn_cli.runtime.model import Model
from armnn_cli.runtime.plan import Assignment
from armnn_cli.runtime.selection import Compute
from armnn_cli.runtime.session import Session


def open_entry(
    model: Source,
    compute: Compute = None,
    *,
    member: str | None = None,
    signature: str | None = None,
    subgraph: int | None = None,
    input_shapes: InputShapes | None = None,
    feedback: Pairs | None = None,
    inner_outputs: Sequence[str] = (),
    **options: Any,
) -> tuple[Model, Entry]:
    """Parse a .tflite file, or the `member` of a bundle, given as a path or as bytes.

    `compute` lists backend ids, best first; `options` are the fields of `BackendOptions`.
    """
    fed = Feedback(feedback, signature, subgraph, input_shapes) if feedback else None
    inner = InnerOutputs(inner_outputs, signature, subgraph) if inner_outputs else None
    loaded = Model(open_file(model, member), compute, _checked(BackendOptions(**options)), fed, inner)
    return loaded, find_entry(loaded.network, signature, subgraph, input_shapes)


@seldom_collected()
def load(model: Source, compute: Compute = None, **settings: Any) -> Session:
    """Parse, optimize and compile a model. The settings are those of `open_entry`."""
    return Session(*open_entry(model, compute, **settings))


def describe(model: Source, compute: Compute = None, **settings: Any) -> Assignment:
    """As `load`, but it compiles nothing, and a layer that no backend takes is no error."""
    loaded, entry = open_entry(model, compute, **settings)
    return loaded.preview(entry)


def _checked(options: BackendOptions) -> BackendOptions:
    if options.rounding not in get_args(Rounding):
        raise InputError(f"rounding is {' or '.join(get_args(Rounding))}, not {options.rounding!r}")
    if options.dynamic_range not in (None, *get_args(DynamicRange)):
        raise InputError(f"dynamic_range is symmetric or asymmetric, not {options.dynamic_range!r}")
    if options.threads is not None and options.threads < 1:
        raise InputError(f"cannot run on {options.threads} threads")
    if options.save_cached_network and options.cached_network is None:
        raise InputError("saving a cached network needs its path")
    return options
