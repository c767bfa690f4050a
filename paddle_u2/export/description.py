"""export.json: what an engine must know of an export before it runs it. Free of Paddle."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from paddle_u2.config.options import build
from paddle_u2.config.schema import FORMAT_VERSION
from paddle_u2.engines.protocol import NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.files import read_text, write_text
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.models.sources import EXPORT_FILE


@dataclass(frozen=True)
class Description:
    format: Literal["onnx", "paddle"]
    precision: str
    spec: NetworkSpec

    def write(self, folder: Path) -> None:
        fields = asdict(self)
        fields = {"format_version": FORMAT_VERSION, **fields, "checksum": _checksum(fields)}
        write_text(folder / EXPORT_FILE, json.dumps(fields, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Description":
        path = folder / EXPORT_FILE
        text = read_text(path)
        try:
            fields = json.loads(text)
            if (version := fields.pop("format_version")) == FORMAT_VERSION:
                if fields.pop("checksum", None) not in (None, _checksum(fields)):
                    raise ValueError("a value has changed")
                spec = fields["spec"]
                spec["front_end"] = build(FilterProperties, spec["front_end"], "front_end")
                return build(cls, fields | {"spec": build(NetworkSpec, spec, "spec")}, "export")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(f"{path} is damaged ({error}); export the model again") from None
        raise UserError(f"{path} has format version {version!r}; upgrade paddle_u2 to read it")


def check_calibration(precision: str | None, calibration: object) -> None:
    if calibration is not None and precision != "int8":
        raise UserError("--calibration is for --precision int8")


def _checksum(fields: dict[str, Any]) -> int:
    """A wrong size or rate would give wrong words, or a crash deep inside the runtime."""
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
