"""`plotcast edit`."""

import click
import msgspec

from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.runs import find_run, in_option, open_table
from plotcast.inputs.values import label_text, to_name
from plotcast.recordings.edits import change_edit
from plotcast.sources.overviews import directories_of
from plotcast.store.attributes import Edit
from plotcast.support import notices


@click.command()
@click.argument("run")
@in_option
@click.option("--name", help="A new name.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Add a tag.")
@click.option("--untag", "untags", multiple=True, metavar="TAG", help="Remove a tag.")
@click.option("--note", metavar="TEXT", help="Replace its note.")
def edit(
    run: str,
    sources: tuple[str, ...],
    name: str | None,
    tags: tuple[str, ...],
    untags: tuple[str, ...],
    note: str | None,
) -> None:
    """Rename, tag or annotate a run. RUN is its name, its id or the start of that.

    The change is kept in a small file beside the recording, which itself stays as it is.
    """
    if name is None and note is None and not (tags or untags):
        raise click.UsageError("there is nothing to change; add --name, --tag, --untag or --note")
    if both := set(tags) & set(untags):
        raise click.UsageError(f"choose one of --tag and --untag for {min(both)!r}")
    archive = open_table(sources)
    with as_usage_errors():
        name = None if name is None else to_name(name, "--name")
        marks = {to_name(tag, "a tag"): tag in tags for tag in (*tags, *untags)}
    found = find_run(run, archive)
    if not (files := [file for file in archive.files[found] if file.is_recorded]):
        raise click.ClickException(f"run {found} is not recorded, so there is no place for an edit")

    def change(known: Edit) -> Edit:
        text = known.note if note is None else label_text(note)
        return msgspec.structs.replace(
            known, name=name or known.name, tags=known.tags | marks, note=text
        )

    try:
        with as_usage_errors():
            change_edit(directories_of(files), found, change)
    except OSError as error:
        raise click.ClickException(
            f"cannot save the edit beside the run's files: {error.strerror}; make their "
            "directory writable"
        ) from None
    notices.tell(notices.printable(f"changed run {found} ({name or archive.runs.label(found)})"))
