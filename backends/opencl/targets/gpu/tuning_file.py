"""The file in which `--tuning-path` keeps the results of tuning."""

import json
from pathlib import Path

from armnn_cli.backends.opencl.driver import cache
from armnn_cli.errors import InputError

FORMAT, VERSION = "armnn-run tuning", 1
Setting = dict[str, int]


class TuningFile:
    """JSON: for each device's name, a setting for each problem. Entries that are not asked for are kept."""

    def __init__(self, path: Path | None, device: str, may_be_new: bool) -> None:
        self._path, self._device = path, device
        self.settings = self._read(may_be_new).get(device, {}) if path else {}

    def update(self, settings: dict[str, Setting]) -> None:
        self.settings |= settings
        if self._path is None:
            return
        devices = self._read(may_be_new=True)  # Again, since another process may have added to it.
        devices[self._device] = devices.get(self._device, {}) | settings
        text = json.dumps({"format": FORMAT, "version": VERSION, "devices": devices}, indent=1)
        try:
            cache.write_atomically(self._path, text.encode())
        except OSError as error:
            raise InputError(f"cannot write the tuning file {self._path}: {error.strerror}") from error

    def _read(self, may_be_new: bool) -> dict[str, dict[str, Setting]]:
        assert self._path is not None
        try:
            content = self._path.read_bytes()
            document = (
                json.loads(content)
                if content.strip()
                else {"format": FORMAT, "version": VERSION, "devices": {}}
            )
        except OSError as error:
            if may_be_new and isinstance(error, FileNotFoundError):
                return {}
            raise InputError(f"cannot read the tuning file {self._path}: {error.strerror}") from error
        except (ValueError, RecursionError):
            document = None
        match document:
            case {"format": str(format), "version": int(version), "devices": dict(devices)} if (
                format == FORMAT
            ):
                if version > VERSION:
                    raise InputError(
                        f"{self._path} is a tuning file of version {version}, from a later release"
                    )
                if all(isinstance(settings, dict) for settings in devices.values()):
                    return devices
        raise InputError(f"{self._path} is not a tuning file of armnn-run")
