"""What a label file says of its own rotations, as every export does."""

from collections.abc import Mapping

from hpe_datasets.conventions import STANDARD, get_convention
from hpe_datasets.errors import InputError
from hpe_datasets.readers.label_file import LoadedReader
from hpe_datasets.rotation_frames import parse_frame

FRAME_KEY, CONVENTION_KEY = STATED_KEYS = "rotation_frame", "convention"


def honour(reader: LoadedReader, entries: Mapping[str, object]) -> None:
    """Take in the frame and convention among a file's own entries. A contradiction raises `InputError`."""
    path = reader.label_path
    stated = {
        key: value.decode(errors="replace") if isinstance(value := entries[key], bytes) else str(value)
        for key in STATED_KEYS
        if entries.get(key) is not None
    }
    reader.state_frame(parse_frame(stated.get(FRAME_KEY, ""), path), f"the file's {FRAME_KEY}")
    if not (name := stated.get(CONVENTION_KEY)):
        return
    try:
        fits = get_convention(name) == reader.convention
    except InputError:
        fits = False
    if not fits:
        raise InputError(f"{path}: its convention is {name!r}, which is not that of {reader.name} files")
    given = reader.options.convention
    if given and str(get_convention(given)) not in (str(reader.convention), str(STANDARD)):
        raise InputError(
            f"{path}: the file says that its convention is {name}, but --convention says {given}"
        )
