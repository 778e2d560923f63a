"""The formats that `relabel` reads: ours, and those that other packages add through an entry point."""

from collections.abc import Iterator

from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.aflw2000 import Aflw2000
from hpe_datasets.readers.biwi import Biwi
from hpe_datasets.readers.w300lp import W300Lp
from hpe_datasets.records import Reader, ReadOptions

ENTRY_POINT_GROUP = "hpe_convert.readers"
_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
_ADVICE = {
    _ARCHIVES: "Unpack it first: only zip archives are read as they are.",
    (".xlsx", ".xls", ".ods", ".numbers"): "Save the sheet as CSV first.",
}


def _added_readers(failures: list[str]) -> list[type[Reader]]:
    from importlib.metadata import entry_points

    readers = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            reader = entry.load()
            if not (issubclass(reader, Reader) and reader.name and reader.expects):
                raise TypeError("it is not a hpe_datasets.records.Reader")
            readers.append(reader)
        except Exception as error:  # Another package's fault must not stop the other formats.
            failures.append(f"\nThe added reader {entry.name} ({entry.value}) cannot be loaded: {error!r}")
    return readers


def _tiers(failures: list[str]) -> Iterator[list[type[Reader]]]:
    """The table of readers, from the most particular to the most general: a dataset may come with other labels too.

    A tier is imported only when those before it have not recognised the source.
    """
    yield [Aflw2000, W300Lp, Biwi]
    yield _added_readers(failures)

    from hpe_datasets.readers.directmhp import DirectMhp
    from hpe_datasets.readers.fsanet import FsaNet
    from hpe_datasets.readers.opentrack import Opentrack
    from hpe_datasets.readers.table.reader import PoseTable

    yield [PoseTable, DirectMhp, Opentrack, FsaNet]

    from hpe_datasets.readers.landmarks.reader import LandmarkImages

    yield [LandmarkImages]


def open_reader(tree: FileTree, format: str | None, options: ReadOptions) -> Reader:
    """The reader called `format`, or else the only one that recognises the source."""
    name = format and format.lower().replace("_", "-")
    known: list[type[Reader]] = []
    failures: list[str] = []
    for tier in _tiers(failures):
        known += tier
        found = [
            r for r in tier if (r.name.lower().replace("_", "-") == name if name else r.recognises(tree))
        ]
        if not name:
            found = [reader for reader in found if not reader.passes_on(tree, options)]
        if len(found) == 1:
            return found[0](tree, options)
        if found:
            names = " and ".join(reader.name for reader in found)
            raise InputError(
                f"{tree.path} holds {names}. Give the folder of one dataset, or choose with --format."
            )
    if name:
        choices = ", ".join(reader.name for reader in known)
        raise InputError(f"unknown format {format!r}. Choose from: {choices}, store{''.join(failures)}")
    for suffixes, advice in _ADVICE.items():
        if not tree.is_folder and tree.path.suffix.lower() in suffixes:
            raise InputError(f"{tree.path} cannot be read. {advice}")
    expected = "".join(f"\n  {reader.name}: {reader.expects}" for reader in known)
    state = "is not a dataset that relabel recognises" if tree.files else "is empty"
    raise InputError(f"{tree.path} {state}. Expected a store or one of:{expected}{''.join(failures)}")
