"""The record that an export leaves. Other tools' formats have no place for a store's credit and rotation frame."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from hpe_convert import __version__
from hpe_convert.store.manifest import Provenance
from hpe_datasets.io.text import parse_json
from hpe_datasets.records import RotationFrame

EXPORT_RECORD = "export.json"
_FORMAT_VERSION = 1


class ExportRecord(NamedTuple):
    """`heads` counts by part and `skipped` by reason. `files` are the export's files and folders at its top level."""

    format: str
    source: Provenance
    protocol: str | None
    rotation_frame: RotationFrame
    split: str | None
    heads: dict[str, int]
    skipped: dict[str, int]
    files: list[str]
    convention: str | None = None  # Of a table.

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """The record of the export whose folder, or one of whose label files, this is. None if there is none."""
        folder = path if path.is_dir() else path.parent
        if not (folder / EXPORT_RECORD).is_file():
            return None
        try:
            entries = parse_json((folder / EXPORT_RECORD).read_bytes())
            record = cls(*(entries[name] for name in cls._fields[:-1]))._replace(
                convention=str(entries.get("convention") or "") or None,
                source=Provenance(*(str(entries["source"][name]) for name in Provenance._fields)),
                files=[str(name) for name in entries["files"]],
            )
        except ValueError, KeyError, TypeError:  # Another program's file of that name.
            return None
        is_known = record.rotation_frame in get_args(RotationFrame)
        return record if is_known and (path == folder or path.name in record.files) else None

    def to_bytes(self, details: Mapping[str, Any]) -> bytes:
        """`details` are what else a reader of this format needs to know."""
        start = {"format_version": _FORMAT_VERSION, "tool_version": __version__, "format": self.format}
        own = {name: value for name, value in self._asdict().items() if value or name != "convention"}
        entries = start | {**details, **own, "source": self.source._asdict()}
        return json.dumps(entries, indent=1).encode() + b"\n"
