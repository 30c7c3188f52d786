"""The caps that bound memory."""

import msgspec

from plotcast.support import environment

KIB = 1024
MIB = 1024 * KIB
MAX_NAME_LENGTH = 512


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """Caps for one Publisher, or for one Subscriber over all of its workers."""

    history_bytes: int = 512 * MIB
    """The most memory for all series together. A scalar takes 24 bytes."""
    frame_bytes: int = 256 * MIB
    """The largest size of one image, matrix, confusion matrix or custom plot."""
    frame_cache_bytes: int = 1024 * MIB
    """The most memory for all frames together."""
    queue_bytes: int = 128 * MIB
    """The most memory for scalars that wait for the sender thread. Histograms get as much again."""
    plots: int = 500_000
    """The most plot names, counted once for each worker process that uses them."""
    recorded_frame_bytes: int = 1024 * MIB
    """The most disk space for the frames of a recording that was made by default."""

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            value = getattr(self, field)
            if type(value) is not int or value < 1:
                raise ValueError(f"Limits.{field} must be a positive int, not {value!r}")

    @property
    def largest_frame(self) -> int:
        return min(self.frame_bytes, self.frame_cache_bytes)

    @property
    def recording_queue(self) -> int:
        """The most memory for frames that wait to be recorded."""
        return self.frame_cache_bytes // 2


def resolve_limits(argument: Limits | None) -> Limits:
    """Returns the argument if there is one, else the limits in PLOTCAST_LIMITS or the defaults."""
    if argument is not None:
        if not isinstance(argument, Limits):
            raise TypeError(f"limits must be a plotcast.Limits, not {type(argument).__name__}")
        return argument
    setting = environment.text("limits")
    if setting is None:
        return Limits()
    try:
        pairs = [pair.split("=") for pair in setting.split(",")]
        return Limits(**{field.strip(): int(float(value)) for field, value in pairs})
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"PLOTCAST_LIMITS={setting!r} is not valid ({error}); write it like "
            f"'history_bytes=2e9,plots=500', with any of {', '.join(Limits.__struct_fields__)}"
        ) from None
