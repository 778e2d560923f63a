"""One review: a store, its corrections file, and the work that goes on behind the page."""

import os
import threading
from itertools import count
from pathlib import Path
from typing import Any

from hpe_convert.errors import DamagedStore, InputError
from hpe_convert.review import evidence
from hpe_convert.review.background import Background
from hpe_convert.review.catalogue import Catalogue
from hpe_convert.review.details import Details
from hpe_convert.review.file import CorrectionsFile
from hpe_convert.review.options import ReviewOptions
from hpe_convert.review.pictures import Pictures
from hpe_convert.review.ranking import Ranking, pictures_to_see, rank
from hpe_convert.review.session import Session
from hpe_convert.runtime.options import AnyPath
from hpe_convert.store import Store, open_store

RANKED_AT_ONCE = 2_000  # A larger store is shown first, and ranked meanwhile.


class Editor:
    """Hold `lock` to use the session, the catalogue or the details."""

    def __init__(self, store: AnyPath | Store, corrections: AnyPath | None, options: ReviewOptions) -> None:
        self.store, self.lock, self._options = open_store(store), threading.Lock(), options
        self.session = Session(self.store, CorrectionsFile(_writable(self.store, corrections), self.store))
        self.catalogue, self.pictures = Catalogue(self.session), Pictures(self.store)
        self.details = Details(self.session, self.catalogue, self.pictures)
        self.checking = Background(self._check)
        self._applying: Background[Store] | None = None
        is_quick = len(self.store) <= RANKED_AT_ONCE and not pictures_to_see(self.store, options)
        if is_quick and (damage := self.checking.run_here().damage):
            raise DamagedStore(
                f"{self.store.path} is damaged: {damage[0]}. Write it again before reviewing it."
            )

    @property
    def ranking(self) -> Ranking:
        return self.checking.result or Ranking()

    def state(self) -> dict[str, Any]:
        """What the page asks for every second or so."""
        file, ranking, applying = self.session.file, self.ranking, self._applying
        warnings = [
            *(
                f"The store is damaged: {text}. Write it again before reviewing it."
                for text in ranking.damage[:1]
            ),
            *(
                f"Repair the whole dataset first, as hpe-convert validate advises: {text}."
                for text in ranking.faults
            ),
        ]
        if self.checking.problem:
            warnings.append(f"The heads could not be ranked: {self.checking.problem}")
        if file.is_open_elsewhere:
            warnings.append(
                f"{file.path.name} is open in LibreOffice. Saving it there undoes what you decide here."
            )
        return {
            "version": file.version,
            "counts": self.catalogue.counts(),
            "drawn": sum(one.kind == "add" and bool(one.ignore) for one in self.session.decisions.values()),
            "checking": self.checking.running,
            "warnings": warnings,
            "next_store": self._next_store(),
            "applied": applying
            and {
                "running": applying.running,
                "problem": applying.problem,
                "path": applying.result.path if applying.result is not None else "",
            },
        }

    def apply(self) -> None:
        """Begin to write a corrected store beside this one."""
        from hpe_convert.jobs.relabel.job import relabel

        if self._applying and self._applying.running:
            raise InputError("A corrected store is being written already.")
        if not self.session.decisions:
            raise InputError("There is no decision to apply yet.")
        out, options = self._next_store(), self._options
        self._applying = Background(
            lambda: relabel(
                self.store.path,
                out,
                corrections=self.session.file.path,
                workers=options.workers,
                scheduler=options.scheduler,
                progress=options.progress,
            )
        )
        self._applying.start()

    def _next_store(self) -> Path:
        """Nothing is ever replaced."""
        folder = self.store.path.resolve()
        paths = (Path(f"{folder}-reviewed{f'-{number}' if number > 1 else ''}") for number in count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def _check(self) -> Ranking:
        evidence.warm()
        self.catalogue.warm()
        return rank(self.store, self._options)


def _writable(store: Store, corrections: AnyPath | None) -> Path:
    folder = store.path.resolve()
    path = Path(f"{folder}.corrections.csv" if corrections is None else corrections).resolve()
    if path.is_relative_to(folder):
        raise InputError(f"{path} is inside the store, which the editor never changes. Use another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path} cannot be written. Name another file with --corrections.")
    return path
