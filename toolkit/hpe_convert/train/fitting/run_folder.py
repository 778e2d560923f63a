"""A training run's folder: its settings, its log and its checkpoints, which are published after each epoch."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hpe_convert.runtime.journal import Journal
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import Kind, OutputDir, fingerprint
from hpe_convert.store import is_store
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_datasets.errors import InputError

SETTINGS_FILE = "run.json"
RESUME_FILE = "resume.safetensors"
BEST_FILE = "best.safetensors"
LOG_FILE = "metrics.csv"
PREVIEWS = "previews"
_FILES = (SETTINGS_FILE, MODEL_FILE, BEST_FILE, RESUME_FILE, LOG_FILE)


def read_settings(folder: Path) -> dict[str, Any] | None:
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
        return None
    return settings if isinstance(settings, dict) and {"recipe", "stores"} <= settings.keys() else None


def _key(settings: dict[str, Any]) -> str:
    """The same whether a setting was given as 0 or as 0.0."""
    return fingerprint([json.loads(json.dumps(settings, sort_keys=True), parse_int=float)])


def _unjournalled(folder: Path) -> Journal | None:
    previews = (f"{PREVIEWS}/{path.name}" for path in (folder / PREVIEWS).glob("epoch-[0-9]*[0-9].jpg"))
    settings = read_settings(folder)
    return Journal("run", _key(settings), {*_FILES, *previews}) if settings else None


# The settings come last, so a folder that has them holds no file of the run that this one replaced.
RUN = Kind("run", "a training run", last=SETTINGS_FILE, repeatable=True, released=_unjournalled)


def run_output(out: Path, settings: dict[str, Any], inputs: Iterable[AnyPath], overwrite: bool) -> OutputDir:
    previews = (f"{PREVIEWS}/epoch-{epoch + 1:04d}.jpg" for epoch in range(settings["recipe"]["epochs"]))
    return OutputDir(out, RUN, _key(settings), names=[*_FILES, *previews], inputs=inputs, overwrite=overwrite)


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in new for line in _differences(old.get(key), new[key], key)]
    return [] if old == new else [f"{name} was {old}, now {new}"]


def state_to_resume(out: Path, settings: dict[str, Any], overwrite: bool) -> Path | None:
    """The state of this run in `out`, if there is one. It only reads, so that every rank can decide alike."""
    if is_store(out):
        raise InputError(f"{out} is a store. The last argument is the folder to write the run in.")
    if overwrite:
        return None
    earlier, advice = read_settings(out), "Pass --overwrite to replace it, or use another folder."
    if earlier and (changes := _differences(earlier, json.loads(json.dumps(settings)))):
        change = min(changes, key=lambda line: " was None," in line)  # An older run lacks the newer settings.
        raise InputError(f"{out} holds a run with other settings ({change}). {advice}")
    if earlier and (out / RESUME_FILE).exists():
        return out / RESUME_FILE
    if (out / MODEL_FILE).exists():
        raise InputError(f"{out} holds a model but no {RESUME_FILE if earlier else SETTINGS_FILE}. {advice}")
    return None
