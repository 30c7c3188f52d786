"""A viewer's checks, from its start to its report."""

import contextlib
import os

from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.runs.selection import forget_older_gaps, matching
from plotcast.cli.check_report import report
from plotcast.cli.options.display import DEFAULT_OUT, Display
from plotcast.recordings.read.gaps import Gaps
from plotcast.sources.archive import Archive
from plotcast.viewer.fronts.live_checks import LiveChecks
from plotcast.viewer.subscriber import FrontSubscriber

_FLUSH_SECONDS = 60.0


class CheckRunner:
    """Watches the checks while a viewer runs, and judges and reports them when it ends.

    Under `plotcast run`, `alarm` is a file descriptor on which a byte has the job stopped.
    """

    def __init__(
        self,
        rules: Rules,
        subscriber: FrontSubscriber,
        display: Display,
        launch: str | None,
        alarm: int | None,
    ) -> None:
        self.has_passed = False
        self.live_checks = LiveChecks(rules, subscriber.catalog, self._give_up)
        self._rules, self._subscriber, self._launch, self._alarm = rules, subscriber, launch, alarm
        self._out = display.out or (DEFAULT_OUT if display.front == "headless" else None)
        # The job's own files come first, since they have even what it thinned before sending.
        disk = subscriber.disk
        self._places = [disk.job_recording, *disk.paths, disk.evidence]

    def conclude(self) -> None:
        self._subscriber.flush_recordings(_FLUSH_SECONDS)
        judgement = self.live_checks.conclude(self._archive())
        # Under `plotcast run`, the standard output is the job's.
        self.has_passed = report(
            judgement, self._rules, self._out, to_stderr=self._alarm is not None
        )

    def _archive(self) -> Archive:
        """Returns the recordings of all that the viewer has shown, with what it missed as gaps."""
        subscriber, gaps = self._subscriber, Gaps()
        gaps.paths |= subscriber.disk.gaps
        places = [place for place in self._places if place and os.path.exists(place)]
        archive = Archive(places, gaps=gaps, may_be_empty=True)
        if self._launch:  # The job's directory may also have earlier launches.
            launches = {self._launch, *subscriber.catalog.runs.launches}
            archive = archive.holding(
                [file for file in archive.overviews if file.identity.launch in launches]
            )
            forget_older_gaps(archive, min(archive.runs.started.values(), default=0.0))
        if subscriber.refused_plots and not subscriber.disk.job_recording:
            archive.gaps.add("the viewer had no room for some plots; raise Limits.plots", "")
        if subscriber.unreached_workers and not subscriber.disk.job_recording:
            archive.gaps.add("the viewer could not connect to some workers; raise `ulimit -n`", "")
        return matching(archive, subscriber.where) if subscriber.where else archive

    def _give_up(self) -> None:
        if self._alarm is None:
            self.live_checks.is_open = False
        else:
            with contextlib.suppress(OSError):
                os.write(self._alarm, b"!")
