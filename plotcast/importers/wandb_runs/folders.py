"""Finds the files of a W&B run. Each resume has a folder of its own, beside the first."""

import glob
import os
import re

from plotcast.importers.logs import Log, existing

_FILE = re.compile(r"run-(?P<id>.+)\.wandb")
_FOLDER = re.compile(r"(?:offline-)?run-(?P<started>\d{8}_\d{6})-.+")


def run_id_of(path: str) -> str | None:
    """Returns the id in the name of a run's file, or None for any other file."""
    return name["id"] if (name := _FILE.fullmatch(os.path.basename(path))) else None


class RunFinder:
    """Gives each run once during one search, by whichever folder or link it is reached."""

    def __init__(self) -> None:
        self._listed: set[str] = set()
        self._files_of_run: dict[str, list[str]] = {}  # by the path of each of them
        self._given: set[str] = set()

    def log_of(self, path: str) -> Log | None:
        """Returns the whole run that a file is part of, unless that has been returned before."""
        folder, name = os.path.split(path)
        path = os.path.join(folder := os.path.realpath(folder), name)
        if path in self._given:
            return None
        parent, own = os.path.split(folder)
        if parent not in self._listed and _FOLDER.fullmatch(own):
            self._list(parent)
        paths = self._files_of_run.get(path, [path])
        self._given.update(paths)
        files = tuple(existing(paths))
        return Log("wandb", run_id_of(path) or name, paths[0], files) if files else None

    def _list(self, parent: str) -> None:
        self._listed.add(parent)
        found = []
        for path in glob.glob(os.path.join(glob.escape(parent), "*run-*", "run-*.wandb")):
            if folder := _FOLDER.fullmatch(os.path.basename(os.path.dirname(path))):
                # Folders of the same second end in `-1`, `-2` and so on.
                found.append((folder["started"], len(path), path))
        by_name: dict[str, list[str]] = {}
        for _, _, path in sorted(found):
            self._files_of_run[path] = by_name.setdefault(os.path.basename(path), [])
            self._files_of_run[path].append(path)
