"""Every expected failure. A message is one line that names the cause."""


class ArmnnError(Exception):
    """The base of every expected failure."""

    def within(self, place: str) -> "ArmnnError":
        """The same failure, with the place where it happened put first."""
        return type(self)(f"{place}: {self}")


class ModelError(ArmnnError):
    """The file is not a valid model, or is past a stated limit."""


class UnsupportedError(ArmnnError):
    """A valid layer that a backend, or every listed backend, cannot run."""


class InputError(ArmnnError):
    """Data or a setting does not fit the model."""


class DeviceError(ArmnnError):
    """A device or its driver is missing or has failed."""


class NoDeviceError(DeviceError):
    """The machine has no device of the kind that a backend needs."""
