"""What a page may ask of the table of runs. A message's `do` is its class's tag."""

from typing import Annotated

import msgspec

from plotcast.limits import MAX_NAME_LENGTH
from plotcast.viewer.state.view import Brush, Workspace

_Text = Annotated[str, msgspec.Meta(max_length=2000)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
_Columns = Annotated[list[_Text], msgspec.Meta(max_length=100)]


class _Request(msgspec.Struct, frozen=True, tag=str.lower, tag_field="do"):
    pass


class FilterRuns(_Request, frozen=True, tag="where"):
    text: _Text


class Sort(_Request, frozen=True):
    column: _Text
    descends: bool


class SetColumns(_Request, frozen=True, tag="columns"):
    columns: _Columns | None


class GroupBy(_Request, frozen=True, tag="group"):
    columns: _Columns


class ColourBy(_Request, frozen=True, tag="colour"):
    column: _Text


class Narrow(_Request, frozen=True):
    """Sets or removes the brush of a column. With no column, it removes all brushes."""

    column: _Text | None = None
    brush: Brush | None = None


class Show(_Request, frozen=True):
    """Draws only some runs, or the top few. With neither, it draws all."""

    only: list[_Text] | None = None
    top: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Tick(_Request, frozen=True):
    """Shows or hides some runs, and leaves the others as they are."""

    runs: list[_Text]
    is_shown: bool


class Visit(_Request, frozen=True):
    """Opens a run's page, or closes it for None."""

    run: _Text | None


class Arrange(_Request, frozen=True):
    workspace: Workspace


class EditRun(_Request, frozen=True, tag="edit"):
    run: _Text
    name: _Name | None = None
    tags: dict[_Name, bool] = {}
    note: str | None = None


Request = (
    FilterRuns
    | Sort
    | SetColumns
    | GroupBy
    | ColourBy
    | Narrow
    | Show
    | Tick
    | Visit
    | Arrange
    | EditRun
)
