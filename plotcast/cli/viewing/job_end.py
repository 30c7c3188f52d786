"""What the viewer of `plotcast run` does once the job has ended."""

import time

import msgspec

from plotcast import notices
from plotcast.cli.tether import Tether
from plotcast.recordings.recovery import amend_recording, recover_journals
from plotcast.store.attributes import Attribute, Ending
from plotcast.store.findings.finder import catalog_findings
from plotcast.store.liveness import Presence
from plotcast.viewer.subscriber import FrontSubscriber

_MOST_TOLD = 10
_LAST_REVISION = 2**40


def note_exit(subscriber: FrontSubscriber, tether: Tether) -> None:
    """Only its parent learns a process's exit status, or the signal that killed it."""
    if tether.job_exit is None:
        return
    pid, returncode = tether.job_exit
    for presence in list(subscriber.catalog.runs.presences.values()):
        is_job = presence.identity.pid == pid and presence.transport == "ipc"
        if is_job and (news := _news(presence, returncode)):
            attributes = {
                key: Attribute(_LAST_REVISION, msgspec.msgpack.encode(value))
                for key, value in news.items()
            }
            subscriber.describe(presence.identity.id, attributes)
            if presence.about.membership and presence.about.membership.recording:
                recover_journals()
                amend_recording(presence.about.membership.recording, presence.identity, attributes)
    subscriber.poll()


def tell_findings(subscriber: FrontSubscriber) -> None:
    findings = catalog_findings(subscriber.catalog)
    for finding in findings[:_MOST_TOLD]:
        notices.tell(finding.report)
    if more := len(findings[_MOST_TOLD:]):
        notices.tell(f"and {more:,} more findings; see `plotcast why`")


def _news(presence: Presence, returncode: int) -> dict[str, object]:
    ending = presence.about.ending
    if returncode < 0:
        return {} if ending else {"signal": -returncode}
    if ending and not (ending.at_exit and ending.outcome == "finished"):
        return {}
    return {"ending": Ending(outcome="failed", text=f"exit status {returncode}", time=time.time())}
