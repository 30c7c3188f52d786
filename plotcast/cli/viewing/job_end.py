"""What the viewer of `plotcast run` does once the job has ended."""

import time

import msgspec

from plotcast.analysis.diagnosis.finder import catalog_findings, catalog_warnings
from plotcast.cli.tether import Tether
from plotcast.recordings.recovery import amend_recording, recover_journals
from plotcast.store.attributes import Attribute, Ending
from plotcast.store.liveness import Presence
from plotcast.support import notices
from plotcast.viewer.subscriber import FrontSubscriber

_MOST_TOLD = 10
_LAST_REVISION = 2**40  # It is above any revision that the worker itself can have sent.


def note_exit(subscriber: FrontSubscriber, tether: Tether) -> None:
    """Adds what only `plotcast run` knows: a SIGTERM for the job, and how its process ended."""
    for presence in list(subscriber.catalog.runs.presences.values()):
        if presence.is_local and (news := _exit_attributes(presence, tether)):
            attributes = {
                key: Attribute(_LAST_REVISION, msgspec.msgpack.encode(value))
                for key, value in news.items()
            }
            subscriber.describe(presence.identity.id, attributes)
            if presence.about.membership.recording:
                recover_journals()
                amend_recording(presence.about.membership.recording, presence.identity, attributes)
    subscriber.poll()


def tell_findings(subscriber: FrontSubscriber) -> None:
    findings = [*catalog_findings(subscriber.catalog), *catalog_warnings(subscriber.catalog)]
    for finding in findings[:_MOST_TOLD]:
        notices.tell(finding.report)
    if more := len(findings[_MOST_TOLD:]):
        notices.tell(f"and {more:,} more; see `plotcast why`")


def _exit_attributes(presence: Presence, tether: Tether) -> dict[str, object]:
    """Returns the attributes that the worker could not report about its own end."""
    ending = presence.about.ending
    pid, returncode = tether.job_exit or (None, 0)
    if (
        presence.identity.pid == pid
        and returncode < 0
        and (not ending or ending.outcome == "killed")
    ):
        return {} if presence.about.signal else {"signal": -returncode}
    is_untold = presence.identity.stands_in and presence.outcome in ("unknown", "killed")
    if presence.identity.pid == pid and is_untold and returncode >= 0:
        by_status = Ending(outcome="unknown", time=time.time(), by_status=("finished", "failed"))
        return {"ending": by_status.with_status(returncode)}
    if presence.identity.pid == pid and returncode > 0 and (not ending or ending.by_status):
        return {} if presence.about.exit_status else {"exit_status": returncode}
    # A job that closes in its handler for our SIGTERM believes that it has finished.
    was_open = presence.last_heard >= tether.stopped_at
    if was_open and presence.outcome == "finished":
        return {"ending": Ending(outcome="interrupted", text="SIGTERM", time=time.time())}
    return {}
