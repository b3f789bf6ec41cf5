"""The types that make sense for each operator. Which of those a backend can run is for it to say.

A form has a letter for each input, then `>`, then one for each output:

    *  anything            v  a number or bool    n  a real number    b  bool
    i  an integer          f  a float             c  a complex number

A capital stands for the same type wherever it is: T for anything, V for a number or bool, N for a number.
A letter followed by `+` stands for one or more operands. How many inputs an operator takes is stated with
its shape rule; the forms of operators that have no such rule state it themselves.
"""

from collections.abc import Sequence

import numpy as np

from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import misfit
from armnn_cli.network.shapes import check_operand_count, has_rule
from armnn_cli.network.tensor import ABSENT, Tensor

_OPERATORS_BY_FORM = {
    "N>N": """
        ABS AVERAGE_POOL_2D AveragePool3D CEIL COS ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH L2_NORMALIZATION
        L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX LOGISTIC MAX_POOL_2D MaxPool3D NEG
        RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH
    """,
    "N+>N": "ADD ADD_N ATAN2 DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW RANGE SQUARED_DIFFERENCE SUB",
    "NN>*": "MUL",
    "Ni+>N": """
        CUMSUM MEAN REDUCE_PROD RESIZE_BILINEAR SEGMENT_SUM SUM
        UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM
    """,
    "n+>n": """
        BATCH_MATMUL CONV_2D CONV_3D Convolution2DTransposeBias DEPTHWISE_CONV_2D PRELU SOFTMAX
    """,
    "n+>n+": """
        BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN FULLY_CONNECTED LSTM RNN
        SVDF TFLite_Detection_PostProcess UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN
    """,
    "in+>n": "CONV_3D_TRANSPOSE EMBEDDING_LOOKUP TRANSPOSE_CONV",
    "n>f": "DEQUANTIZE",
    "f+>f": "AudioSpectrogram Landmarks2TransformMatrix Resampler TransformLandmarks TransformTensorBilinear",
    "f>f": "aeq.hadamard_rotation",
    "f>fn": "MaxPoolingWithArgmax2D",
    "fn>f": "MaxUnpooling2D",
    "fi>f": "Mfcc",
    "fi>i": "MULTINOMIAL",
    "i>f": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "TT>T": "STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW",
    "n>i": "BUCKETIZE QUANTIZE",
    "c>f": "COMPLEX_ABS IMAG REAL",
    "fi>c": "RFFT2D",
    "ii>i": "BITWISE_XOR BROADCAST_ARGS RIGHT_SHIFT",
    "TT>b": "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
    "b+>b": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR",
    "bi>b": "REDUCE_ALL REDUCE_ANY",
    "bTT>T": "SELECT SELECT_V2",
    "T+>T": """
        CONCATENATION DENSIFY DEPTH_TO_SPACE MATRIX_DIAG MATRIX_SET_DIAG PACK SPACE_TO_DEPTH SQUEEZE
        ZEROS_LIKE
    """,
    "Ti+>T": """
        BATCH_TO_SPACE_ND BROADCAST_TO EXPAND_DIMS GATHER GATHER_ND MIRROR_PAD REDUCE_MAX REDUCE_MIN RESHAPE
        RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SLICE SPACE_TO_BATCH_ND STRIDED_SLICE TILE
        STABLEHLO_GATHER TRANSPOSE
    """,
    "TiT>T": "DILATE PAD PADV2 STABLEHLO_SCATTER",
    "TTi>T": "DYNAMIC_UPDATE_SLICE",
    "iT>T": "FILL",
    "iVi>V": "SCATTER_ND",
    "iiTT>T": "ONE_HOT SPARSE_TO_DENSE",
    "iT>T+": "SPLIT",
    "Tii>T+": "SPLIT_V UNPACK",
    "Ni>Ni": "TOPK_V2 UNIQUE",
    "Ti>i": "ARG_MAX ARG_MIN RANK SHAPE WHERE",
    "v>v": "BITCAST CAST",
    "iiT>Ti": "HASHTABLE_LOOKUP",
    "ffiff>ii": "NON_MAX_SUPPRESSION_V4",
    "ffifff>ifi": "NON_MAX_SUPPRESSION_V5",
    ">": "CALL_ONCE",
    ">i": "HASHTABLE VAR_HANDLE",
    "i*>": "ASSIGN_VARIABLE",
    "i>*": "READ_VARIABLE",
    "i**>": "HASHTABLE_IMPORT",
    "i*T>T": "HASHTABLE_FIND",
    "i>i": "HASHTABLE_SIZE",
}
FORMS = {op: form for form, ops in _OPERATORS_BY_FORM.items() for op in ops.split()}

_KINDS = {
    "V": ("iufcb", "a number or bool"),
    "v": ("iufcb", "a number or bool"),
    "N": ("iufc", "a number"),
    "n": ("iuf", "a real number"),
    "i": ("iu", "an integer"),
    "f": ("f", "a float"),
    "c": ("c", "complex"),
    "b": ("b", "bool"),
}
_CALLERS = ("IF", "STABLEHLO_COMPOSITE", "WHILE")


def is_known(op: str) -> bool:
    return op in FORMS or op in _CALLERS


def check_operands(layer: Layer) -> None:
    """Operators without a form pass: no backend of this package takes them."""
    if layer.op in _CALLERS:
        _check_call(layer)
    elif layer.op in FORMS:
        _check_form(layer, *FORMS[layer.op].split(">"))
        _check_narrow_results(layer)


def _check_form(layer: Layer, input_letters: str, output_letters: str) -> None:
    if has_rule(layer.op):
        check_operand_count(layer)
    else:
        _check_count(layer, "input", layer.inputs, input_letters)
        _check_given(layer)
    _check_count(layer, "output", layer.outputs, output_letters)
    firsts: dict[str, Tensor] = {}
    for tensors, letters in ((layer.inputs, input_letters), (layer.outputs, output_letters)):
        letters = letters.rstrip("+")
        for tensor, letter in zip(tensors, letters + letters[-1:] * len(tensors), strict=False):
            if tensor is ABSENT:
                continue
            if letter in _KINDS and _kind(tensor.dtype) not in _KINDS[letter][0]:
                raise misfit(layer, tensor, f"must be {_KINDS[letter][1]}")
            first = firsts.setdefault(letter, tensor)
            if letter.isupper() and tensor.dtype != first.dtype:
                raise misfit(layer, tensor, f"must be {first.dtype.name}, as {first.name!r} is")


def _check_count(layer: Layer, side: str, tensors: Sequence[Tensor], letters: str) -> None:
    least, open_ended = len(letters.rstrip("+")), letters.endswith("+")
    if len(tensors) < least or (len(tensors) > least and not open_ended):
        wanted = f"at least {least}" if open_ended else least
        raise ModelError(f"{layer.describe()}: has {len(tensors)} {side}s, but needs {wanted}")


def _check_given(layer: Layer) -> None:
    if ABSENT in layer.inputs:
        raise ModelError(f"{layer.describe()}: input {layer.inputs.index(ABSENT)} is missing")


def _check_call(layer: Layer) -> None:
    """The other operands' types are compared with the subgraphs' when those are expanded."""
    _check_given(layer)
    if layer.op == "IF" and not (layer.inputs and layer.inputs[0].dtype == np.bool_):
        raise ModelError(f"{layer.describe()}: its first input must be a bool condition")


def _check_narrow_results(layer: Layer) -> None:
    """Values of under 8 bits are held in bytes, so no kernel would clamp a result to their range."""
    for tensor in layer.outputs:
        if tensor.packed_bits and "T" not in FORMS[layer.op]:
            raise UnsupportedError(
                f"{layer.describe()}: results of {tensor.packed_bits} bits are not supported"
            )


def _kind(dtype: np.dtype) -> str:
    """NumPy gives the floats of `ml_dtypes` the kind of raw bytes."""
    return "f" if dtype.kind == "V" else dtype.kind
