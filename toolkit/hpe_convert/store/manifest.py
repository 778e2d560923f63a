"""A store's manifest: the JSON object itself, with each entry of format 1 also as a checked, typed attribute."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

from hpe_convert.errors import DamagedStore
from hpe_convert.runtime.output_dir import kind_of
from hpe_convert.store.format import FORMAT_VERSION, KIND, MANIFEST, SKIPPED
from hpe_convert.store.migration import formats_from_text
from hpe_datasets.errors import InputError
from hpe_datasets.rotation_frames import RotationFrame


class Provenance(NamedTuple):
    """`name` is the source's own name and never a whole path, since stores get shared."""

    name: str
    format: str
    credit: str = ""
    terms: str = ""


class Count(NamedTuple):
    found: int
    written: int
    skipped: int


class ShardEntry(NamedTuple):
    """`checksum` is of the whole file, which ends with `seal`. Older stores have no seals."""

    file: str
    images: int
    heads: int
    checksum: str
    seal: str = ""


class Manifest(dict[str, Any]):
    """`manifest["source"]` is the JSON value, and `manifest.source` its typed form. Neither is to be changed."""

    format_version: int
    tool_version: str
    job: str
    options: dict[str, Any]
    protocol: str | None
    conventions: dict[str, Any]
    rotation_frame: RotationFrame
    source: Provenance
    source_formats: list[str]
    corrections: dict[str, Any] | None = None
    counts: dict[str, Count]
    skipped_by_reason: dict[str, int]
    columns: list[str]
    files: list[str]
    shards: list[ShardEntry]

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        super().__init__(entries or {})
        for key in filter(self.__contains__, _TYPES):
            try:
                setattr(self, key, _typed(_TYPES[key], self[key]))
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        if "source" in self and "source_formats" not in self:
            self.source_formats = formats_from_text(self.source.format)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises `DamagedStore` for a faulty manifest, and `InputError` where there is none or it is too new."""
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: {_why_no_manifest(folder)}")
        try:
            entries = _typed(dict, json.loads(path.read_bytes()))
            # The version comes first, as a newer format may differ in any of the others.
            if (version := _typed(int, entries["format_version"])) <= FORMAT_VERSION:
                return cls(entries)._checked()
        except (ValueError, KeyError, RecursionError) as error:
            fault = f"it has no entry {error}" if isinstance(error, KeyError) else error
            raise DamagedStore(f"{path}: not the manifest of a store ({fault})") from error
        raise InputError(f"{folder}: store format {version} needs a newer hpe-convert")

    def _checked(self) -> Self:
        missing = [key for key in _TYPES if not hasattr(self, key)]
        if missing := missing or [kind for kind in ("images", "heads") if kind not in self.counts]:
            raise KeyError(missing[0])
        if not self.shards or any(shard.images < 0 or shard.heads < 0 for shard in self.shards):
            raise ValueError("shards: expected one or more, with no negative count")
        if outside := [name for name in self.own_files if Path(name).name != name]:
            raise ValueError(f"files and shards lie in the store's folder, and {outside[0]!r} does not")
        return self

    def updated(self, **entries: Any) -> Self:
        """A copy with these entries, which may be given in their typed form."""
        if unknown := entries.keys() - _TYPES:
            raise TypeError(f"the manifest has no entry {min(unknown)!r}")
        return type(self)(self | _plain(entries))

    def with_job_entries(self, entries: Mapping[str, Any]) -> Self:
        """A copy with a job's own entries, such as `thermal`. They never stand in for the format's."""
        return type(self)(self | {key: value for key, value in entries.items() if key not in _TYPES})

    def to_bytes(self) -> bytes:
        return json.dumps(self, indent=1).encode() + b"\n"

    @property
    def job_entries(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key not in _TYPES}

    @property
    def own_files(self) -> list[str]:
        """The name of every file that the run wrote, but for its journal."""
        return [MANIFEST, SKIPPED, *self.files, *(shard.file for shard in self.shards)]

    @property
    def has_images(self) -> bool:
        return bool(self.options.get("images", True))

    @property
    def in_camera_frame(self) -> bool:
        """Whether the rotations are a perspective camera's own, which differ from what the picture shows."""
        return self.rotation_frame in ("camera", "depth_camera")


_TYPES = get_type_hints(Manifest)


def _typed(kind: Any, value: Any) -> Any:
    """A JSON value as the type that an annotation names. Raises `ValueError`, or `KeyError` for a missing field."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin is Any or (origin is Literal and value in arguments):
        return value
    if origin is Union:
        return None if value is None else _typed(arguments[0], value)
    if origin in (Provenance, Count, ShardEntry):
        fields = kind._field_defaults | _typed(dict, value)
        return kind(*(_typed(field, fields[name]) for name, field in kind.__annotations__.items()))
    if origin is Literal or not isinstance(value, origin):
        expected = " or ".join(arguments) if origin is Literal else origin.__name__
        raise ValueError(f"expected {expected}, not {value!r:.40}")
    if arguments and origin is dict:
        return {key: _typed(arguments[1], item) for key, item in value.items()}
    return [_typed(arguments[0], item) for item in value] if arguments else value


def _why_no_manifest(folder: Path) -> str:
    if any(folder.glob("shard-*.h5")) or kind_of(folder) == KIND:
        return "the store is unfinished. Run the command that wrote it again to resume."
    return f"not a store: it has no {MANIFEST}" if folder.exists() else "no such store"


def _plain(value: Any) -> Any:
    if isinstance(value, Provenance | Count | ShardEntry):
        return value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
