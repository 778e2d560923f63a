"""A store's manifest: the JSON object itself, with each entry of format 1 also as a checked, typed attribute."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, cast, overload

from hpe_convert.errors import DamagedStore
from hpe_convert.runtime.output_dir import kind_of
from hpe_convert.store.format import FORMAT_VERSION, KIND, MANIFEST, SKIPPED
from hpe_convert.store.migration import formats_from_text
from hpe_datasets.errors import InputError
from hpe_datasets.records import RotationFrame

_ROTATION_FRAMES: tuple[RotationFrame, ...] = ("viewing_ray", "camera", "depth_camera")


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


def _of[T](kind: type[T]) -> Callable[[Any], T]:
    def checked(value: Any) -> T:
        if not isinstance(value, kind):
            raise TypeError(f"expected {kind.__name__}, not {value!r:.40}")
        return value

    return checked


_text, _integer = _of(str), _of(int)
_object: Callable[[Any], dict[str, Any]] = _of(dict)
_array: Callable[[Any], list[Any]] = _of(list)


def _or_none[T](read: Callable[[Any], T]) -> Callable[[Any], T | None]:
    return lambda value: None if value is None else read(value)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in _array(value)]


def _file_name(value: Any) -> str:
    if Path(name := _text(value)).name != name:
        raise ValueError(f"{name!r} is not a file in the store's folder")
    return name


def _rotation_frame(value: Any) -> RotationFrame:
    if value not in _ROTATION_FRAMES:
        raise ValueError(f"unknown frame {value!r}")
    return cast(RotationFrame, value)


def _source(value: Any) -> Provenance:
    return Provenance(*(_text(value[key]) for key in Provenance._fields))


def _counts(value: Any) -> dict[str, Count]:
    return {
        kind: Count(*(_integer(value[kind][key]) for key in Count._fields)) for kind in ("images", "heads")
    }


def _shards(value: Any) -> list[ShardEntry]:
    shards = [
        ShardEntry(
            _file_name(one["file"]),
            _integer(one["images"]),
            _integer(one["heads"]),
            _text(one["checksum"]),
            _text(one.get("seal", "")),
        )
        for one in _array(value)
    ]
    if not shards or any(shard.images < 0 or shard.heads < 0 for shard in shards):
        raise ValueError("expected one or more shards, with no negative count")
    return shards


class _Entry[T]:
    """A key of the manifest. `absent` gives its value in a store that may lack it."""

    def __init__(self, read: Callable[[Any], T], absent: Callable[[Manifest], T] | None = None) -> None:
        self._read, self._absent = read, absent

    def __set_name__(self, owner: type[Manifest], key: str) -> None:
        self._key = key
        owner.KEYS.append(key)

    @overload
    def __get__(self, manifest: None, owner: type) -> Self: ...
    @overload
    def __get__(self, manifest: Manifest, owner: type) -> T: ...
    def __get__(self, manifest: Manifest | None, owner: type) -> Self | T:
        if manifest is None:
            return self
        if self._absent and self._key not in manifest:
            return self._absent(manifest)
        value = vars(manifest)[self._key] = self._read(manifest[self._key])
        return value


class Manifest(dict[str, Any]):
    """`manifest["source"]` is the JSON value, and `manifest.source` its typed form. Neither is to be changed."""

    KEYS: ClassVar[list[str]] = []

    format_version = _Entry(_integer)
    tool_version = _Entry(_text)
    job = _Entry(_text)
    options = _Entry(_object)
    protocol = _Entry(_or_none(_text))
    conventions = _Entry(_object)
    rotation_frame = _Entry(_rotation_frame)
    source = _Entry(_source)
    source_formats = _Entry(_texts, lambda manifest: formats_from_text(manifest.source.format))
    corrections = _Entry(_or_none(_object), lambda _: None)
    counts = _Entry(_counts)
    skipped_by_reason = _Entry(_object)
    columns = _Entry(_texts)
    files = _Entry(lambda value: [_file_name(name) for name in _array(value)])
    shards = _Entry(_shards)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises `DamagedStore` for a faulty manifest, and `InputError` where there is none or it is too new."""
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: {_why_no_manifest(folder)}")
        try:
            manifest = cls(_object(json.loads(path.read_bytes())))
        except (ValueError, TypeError, RecursionError) as error:
            raise DamagedStore(f"{path}: not the manifest of a store ({error})") from error
        for key in cls.KEYS:  # The version comes first, as a newer format may lack any of the others.
            try:
                getattr(manifest, key)
            except (ValueError, TypeError, KeyError) as error:
                fault = f"it has no entry {error}" if isinstance(error, KeyError) else f"{key}: {error}"
                raise DamagedStore(f"{path}: not the manifest of a store ({fault})") from error
            if manifest.format_version > FORMAT_VERSION:
                raise InputError(
                    f"{folder}: store format {manifest.format_version} needs a newer hpe-convert"
                )
        return manifest

    def updated(self, **entries: Any) -> Self:
        """A copy with these entries, which may be given in their typed form."""
        if unknown := entries.keys() - self.KEYS:
            raise TypeError(f"the manifest has no entry {min(unknown)!r}")
        return type(self)(self | _plain(entries))

    def with_job_entries(self, entries: Mapping[str, Any]) -> Self:
        """A copy with a job's own entries, such as `thermal`. They never stand in for the format's."""
        return type(self)(self | Manifest(entries).job_entries)

    def to_bytes(self) -> bytes:
        return json.dumps(self, indent=1).encode() + b"\n"

    @property
    def job_entries(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key not in self.KEYS}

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
        return self.rotation_frame != "viewing_ray"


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
