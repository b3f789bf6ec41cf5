"""A comparison of two models as JSON. Keys may be added; any other change needs a new VERSION."""

from dataclasses import asdict

from armnn_cli import __version__
from armnn_cli.profiling.model_comparison.records import LayerError, ModelComparison
from armnn_cli.reports.saved import Document

FORMAT = "armnn-run comparison"
VERSION = 1


def comparison_document(comparison: ModelComparison) -> Document:
    return {
        "format": FORMAT,
        "version": VERSION,
        "producer": f"armnn-run {__version__}",
        "model": comparison.model,
        "original": comparison.original,
        "samples": comparison.samples,
        "outputs": list(map(asdict, comparison.outputs)),
        "suspects": [
            layer_error_document(layer) | {"explanation": layer.explanation} for layer in comparison.suspects
        ],
        "inputs": list(map(layer_error_document, comparison.inputs)),
        "layers": list(map(layer_error_document, comparison.layers)),
    }


def layer_error_document(layer: LayerError) -> Document:
    return {
        "name": layer.name,
        "module": ".".join(layer.module),
        "type": layer.main.type,
        "composite": layer.main.composite or None,
        "operators": list(layer.operators),
        "dtype": layer.dtype,
        "twin": layer.twin,
        "sqnr_db": layer.sqnr_db,
        "own_sqnr_db": layer.own_sqnr_db,
        "effect_db": layer.effect_db,
        "clipped": layer.clipped,
        "range_used": layer.range_used,
        "weights_sqnr_db": layer.weights_sqnr_db,
        "cause": layer.cause,
    }
