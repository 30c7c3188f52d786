"""What the job says about its run. The calls only take a copy; the sender thread publishes it."""

import json
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from plotcast.inputs.configs import to_config, within_limit
from plotcast.publisher.run.identity import NO_CONFIG, SECRETS_APART
from plotcast.store.activity import Alert
from plotcast.store.attributes import Attribute, Attributes
from plotcast.store.configs import Config, merged
from plotcast.support import notices
from plotcast.support.ids import digest

_MOST_DIGESTS = 16
_MOST_ALERTS = 32


class Description:
    """A run's config, summary, tags and alerts. A config that cannot be used raises ValueError."""

    def __init__(self, config: Any, tags: tuple[str, ...]) -> None:
        self.configs: tuple[str, ...] = ()
        """A digest of the config after each change, until the first value was logged.

        If values were masked, a digest of those follows, which must not leave this host.
        """
        self._masked: list[str] = []
        self._lock = threading.RLock()
        self._values: dict[str, Any] = {"config": {}, "summary": {}, "tags": tags}
        self._published: dict[str, Any] = {"config": {}, "summary": {}, "tags": (), "uncounted": 0}
        self._revision = 0
        self._once = notices.Once()
        self.add_config(config, is_at_start=True)

    def add_config(self, given: Any, *, is_at_start: bool) -> None:
        """`is_at_start` says that no value is logged yet, so the config still decides the run."""
        masked: list[str] = []
        config = to_config(given, masked)
        with self._lock:
            self._change("config", lambda known: merged(known, config))
            if is_at_start:
                whole = self._values["config"]
                mark = digest(json.dumps(whole, sort_keys=True)) if whole else NO_CONFIG
                self._masked += [digest(value) for value in masked]
                mark += SECRETS_APART + digest(self._masked) if self._masked else ""
                self.configs = (*self.configs[1 - _MOST_DIGESTS :], mark)

    def add_summary(self, summary: Config) -> None:
        with self._lock:
            self._change("summary", lambda known: known | summary)

    def set_total_steps(self, steps: int) -> None:
        self._values["total_steps"] = steps

    def has_alert(self, text: str) -> bool:
        return any(alert.text == text for alert in self._values.get("alerts", ()))

    def add_alert(self, alert: Alert) -> None:
        """Adds an alert. Once there are too many, the oldest and the newest are kept."""
        with self._lock:
            alerts = [*self._values.get("alerts", ()), alert]
            if len(alerts) > _MOST_ALERTS:
                del alerts[_MOST_ALERTS // 2]
                self._once.warn(
                    "alerts",
                    f"there are over {_MOST_ALERTS} alerts, so only the first and the newest are "
                    "kept; log what happens often with text()",
                )
            self._values["alerts"] = tuple(alerts)

    def take_news(self, **others: object) -> Attributes:
        """Returns the attributes that have changed, among its own and `others`.

        Values are compared by identity, so they must be replaced and never changed in place.
        """
        values = {**self._values, **others}
        news = {
            key: value
            for key, value in values.items()
            if value is not (known := self._published.get(key)) and (value or known)
        }
        self._published |= news
        self._revision += bool(news)
        return {k: Attribute(self._revision, msgspec.msgpack.encode(v)) for k, v in news.items()}

    def unpublished(self) -> Attributes:
        """Returns what `take_news` has yet to give. Any thread may call this."""
        return {
            key: Attribute(self._revision + 1, msgspec.msgpack.encode(value))
            for key, value in self._values.copy().items()
            if value and value is not self._published.get(key)
        }

    def _change(self, key: str, change: Callable[[Config], Config]) -> None:
        changed = within_limit(change(self._values[key]), key)
        # Compared as bytes, since NaN equals nothing and True equals 1.
        if msgspec.msgpack.encode(changed) != msgspec.msgpack.encode(self._values[key]):
            self._values[key] = changed
