"""Collects what a W&B process said about its run: the name, config, tags, command and exit."""

import shlex
from typing import Any

from plotcast.importers.wandb_runs.records import remove, seconds_of, update
from plotcast.inputs.secrets import masked_arguments, masked_text
from plotcast.store.activity import Raised
from plotcast.store.attributes import Ending
from plotcast.store.configs import Config

_CTRL_C = 255  # the exit code that wandb gives a KeyboardInterrupt
_LONGEST_FACT = 32_000


class RunFacts:
    def __init__(self) -> None:
        self.name = ""
        self.project: str | None = None
        self.started = 0.0
        self.tags: list[str] = []
        self.config: Config = {}
        """The settings as they were logged, with their secrets not yet masked."""
        self.provenance: dict[str, Any] = {}
        self.exit_code: int | None = None
        self.is_complete = False
        """Whether the file has its exit record, which may leave the outcome to another process."""

    def take(self, kind: str, part: Any) -> None:
        """Takes the content of a record of any kind. Raises ValueError and RecursionError."""
        if kind == "run":
            self._take_run(part)
        elif kind == "config":
            self._take_config(part)
        elif kind == "environment" and part.program:
            words = masked_arguments([part.program, *part.args])
            self._note(command=shlex.join(words), directory=part.root)
        elif kind == "exit":
            self.is_complete = True
            self.exit_code = None if getattr(part, "not_complete", False) else part.exit_code

    def ending(self, time: float, raised: Raised | None) -> Ending | None:
        """`raised` is the exception that the process printed last, if it did so at its end."""
        if self.exit_code is None:
            return None
        if self.exit_code == 0:
            return Ending(outcome="finished", time=time)
        if raised:
            outcome = "interrupted" if raised.text.startswith("KeyboardInterrupt") else "failed"
            return Ending(outcome=outcome, text=raised.text, place=raised.place, time=time)
        if self.exit_code == _CTRL_C:
            return Ending(outcome="interrupted", time=time)
        by_status = Ending(outcome="unknown", by_status=("finished", "failed"), time=time)
        return by_status.with_status(self.exit_code)

    def _take_run(self, run: Any) -> None:
        self.name, self.project = masked_text(run.display_name) or self.name, run.project
        self.started, self.tags = self.started or seconds_of(run.start_time), list(run.tags)
        self._note(project=run.project, entity=run.entity, wandb_id=run.run_id)
        if run.git.commit:
            self.provenance["git"] = {"commit": run.git.commit[:64], "branch": None, "dirty": None}
        grouping = {"group": run.run_group, "job_type": run.job_type}
        if given := {key: text for key, text in grouping.items() if text}:
            self.config["wandb_run"] = given
        self._take_config(run.config)

    def _take_config(self, changes: Any) -> None:
        for item in changes.update:
            update(self.config, item)
        for item in changes.remove:
            remove(self.config, item)
        self.config.pop("_wandb", None)

    def _note(self, **facts: str) -> None:
        self.provenance |= {key: text[:_LONGEST_FACT] for key, text in facts.items() if text}
