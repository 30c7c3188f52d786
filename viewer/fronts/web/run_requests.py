"""What a page may ask about runs."""

from typing import Annotated

import msgspec

from plotcast.limits import MAX_NAME_LENGTH
from plotcast.viewer.state.view import Brush, Workspace

_Text = Annotated[str, msgspec.Meta(max_length=2000)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
_Columns = Annotated[list[_Text], msgspec.Meta(max_length=100)]


class _Request(msgspec.Struct, frozen=True, tag=str.lower, tag_field="do"):
    pass


class Where(_Request, frozen=True):
    text: _Text


class Sort(_Request, frozen=True):
    column: _Text


class Columns(_Request, frozen=True):
    columns: _Columns | None


class Group(_Request, frozen=True):
    columns: _Columns


class Colour(_Request, frozen=True):
    column: _Text


class Narrow(_Request, frozen=True):
    """With no column, all brushes go."""

    column: _Text | None = None
    brush: Brush | None = None


class Show(_Request, frozen=True):
    """With neither, all runs."""

    only: list[_Text] | None = None
    top: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Tick(_Request, frozen=True):
    runs: list[_Text]
    is_shown: bool


class Visit(_Request, frozen=True):
    run: _Text | None


class Arrange(_Request, frozen=True):
    workspace: Workspace


class Edit(_Request, frozen=True):
    run: _Text
    name: _Name | None = None
    tags: dict[_Name, bool] = {}
    note: str | None = None


Request = Where | Sort | Columns | Group | Colour | Narrow | Show | Tick | Visit | Arrange | Edit
