"""The formats that `relabel` reads."""

from hpe_datasets.aflw2000 import Aflw2000
from hpe_datasets.biwi import Biwi
from hpe_datasets.errors import InputError
from hpe_datasets.files import FileTree
from hpe_datasets.records import Reader, ReadOptions
from hpe_datasets.w300lp import W300Lp

READERS: dict[str, type[Reader]] = {reader.name: reader for reader in (Aflw2000, W300Lp, Biwi)}


def open_reader(tree: FileTree, format: str | None, options: ReadOptions) -> Reader:
    """The reader called `format`, or else the only one that recognises the source."""
    if format is not None:
        name = format.lower().replace("_", "-")
        if name not in READERS:
            raise InputError(f"unknown format {format!r}. Choose from: {', '.join(READERS)}")
        return READERS[name](tree, options)
    found = [reader for reader in READERS.values() if reader.recognises(tree)]
    if len(found) == 1:
        return found[0](tree, options)
    if found:
        names = " and ".join(reader.name for reader in found)
        raise InputError(
            f"{tree.path} holds {names}. Give the folder of one dataset, or choose with --format."
        )
    expected = "".join(f"\n  {reader.name}: {reader.expects}" for reader in READERS.values())
    state = "is not a dataset that relabel recognises" if tree.files else "is empty"
    raise InputError(f"{tree.path} {state}. Expected one of:{expected}")
