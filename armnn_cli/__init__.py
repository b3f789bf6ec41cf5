"""Run and profile TFLite models."""

from armnn_cli.errors import ArmnnError, DeviceError, InputError, ModelError, UnsupportedError

__version__ = "0.1.0"
__all__ = ["ArmnnError", "DeviceError", "InputError", "ModelError", "UnsupportedError"]
