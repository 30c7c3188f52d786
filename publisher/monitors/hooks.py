"""What `watch` and `watch_gc` return."""

from abc import ABC, abstractmethod
from typing import TypeVar

_Self = TypeVar("_Self", bound="Hook")


class Hook(ABC):
    """It stays in place until `remove()`, the end of its `with` block, or the Publisher's close."""

    @abstractmethod
    def remove(self) -> None:
        """Stop watching. Calling it again does nothing."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
