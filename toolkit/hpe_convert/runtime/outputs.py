"""Single files that a command writes: never over another unasked, and never half written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpe_convert.errors import InputError
from hpe_convert.runtime.stage import write_whole as write_whole


def free_path(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """A file's path that may be written, with its folder made. Call it before the work, to fail early."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it, or use another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A hidden file to write, with the same extension, that replaces `path` in one step if all goes well."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        # A full disk names no file, and the draft's name means nothing to the user.
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
