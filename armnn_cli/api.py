"""What `import armnn_cli` offers. It joins the runtime with profiles and reports, which build on it.

Those are imported where they are used, since most programs only run a model.
"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from armnn_cli import runtime
from armnn_cli.garbage import seldom_collected
from armnn_cli.parsers.source import Source
from armnn_cli.runtime.loading import open_entry
from armnn_cli.runtime.selection import Compute

if TYPE_CHECKING:
    from armnn_cli.reports.results import ComparisonReport, ProfileReport


class ProfilingSession(runtime.Session):
    """One entry point of a model, made by `load`. Several threads may use it at once."""

    def profile(self, *arrays: Any, runs: int | None = None) -> "ProfileReport":
        """Latency and the time of each layer, over `runs` runs or about a second."""
        from armnn_cli.profiling import profile_session
        from armnn_cli.reports.results import ProfileReport

        return ProfileReport(**vars(profile_session(self, arrays, runs)))


Session = ProfilingSession


@seldom_collected()
def load(model: Source, compute: Compute = None, **settings: Any) -> Session:
    """Parse, optimize and compile a model, given as a path or as bytes.

    `compute` lists backend ids, best first. docs/python.md lists the settings.
    """
    return Session(*open_entry(model, compute, **settings))


def compare_models(
    model: Source, original: Source, samples: Iterable[Any], *, reset_state: bool = False, **settings: Any
) -> "ComparisonReport":
    """The error of `model` against another form of the same network, in its outputs and layer by layer.

    A sample is an array, or a tuple in the order of `model`'s inputs, with either one's types.
    `settings` are those of `load`.
    """
    from armnn_cli.profiling.model_comparison.comparer import BACKEND, ModelComparer
    from armnn_cli.reports.results import ComparisonReport

    comparer = ModelComparer(
        *(partial(runtime.load, each, BACKEND, **settings) for each in (model, original))
    )
    for sample in samples:
        if reset_state:
            comparer.reset()
        comparer.add_either(sample if isinstance(sample, tuple | list) else (sample,))
    return ComparisonReport(**vars(comparer.result()))
