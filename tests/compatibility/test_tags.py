"""The words and marks of the wire and files, as the docs give them. No rename may change one."""

import typing

import msgspec

from plotcast.journal import directory, records
from plotcast.plots import KINDS
from plotcast.protocol import messages
from plotcast.recordings import chunks, contents
from plotcast.store import activity, attributes, identity, liveness
from plotcast.transport.local import discovery, shared_memory
from plotcast.viewer.state.view import View


def shape_of(struct):
    config = struct.__struct_config__
    lead = f"{config.tag_field}={config.tag}: " if config.tag else ""
    fields = " ".join(field.encode_name for field in msgspec.structs.fields(struct))
    return f"[{fields}]" if config.array_like else lead + fields


SHAPES = {
    messages.Hello: "type=hello: publishers",
    messages.Resume: "type=resume: epoch have shared_memory runs bundles",
    messages.Update: "type=update: epoch sequence reports wants_ack",
    messages.Ack: "type=ack: epoch sequence",
    messages.Report: "publisher identity state items age total attributes bundle",
    messages.Stretches: "size rows numbers starts counts implicit names",
    messages.Item: "[tally content]",
    messages.Tally: "[name kind logged dropped implicit]",
    messages.Stretch: "type=stretch: start end rows",
    messages.Piece: "type=piece: index step time size offset length description slot follows",
    shared_memory.Slot: "number generation",
    identity.Identity: "id run worker launch host pid started resume parent rendezvous process",
    identity.Selection: "runs addresses launch remote_only",
    discovery.PublisherEntry: "identity addresses shared_memory invented_launch",
    discovery.ViewerEntry: "id selection companion gathers_at",
    attributes.Attribute: "[revision value]",
    attributes.Membership: "run_id worker continues began purge_step cuts recording follows "
    "number configs",
    attributes.Ending: "outcome text place time is_over by_status status awaits_status",
    activity.Place: "function file line call stack",
    activity.Activity: "place waits still is_busy longest_pause hang_after ranks before",
    activity.Shares: "samples waiting working places",
    activity.Profile: "whole recent",
    activity.Alert: "text time place step",
    activity.Memory: "share events kills",
    activity.Outlived: "publisher time signal",
    activity.Death: "noticed is_whole is_out_of_memory",
    activity.Silence: "since seconds is_stopped step",
    attributes.Edit: "name tags note",
    attributes.About: "membership config summary tags provenance ending uncounted",
    chunks.Data: "type=data: parts",
    chunks.Bundled: "type=bundle: names stretches low high count",
    chunks.Part: "[tally content low high]",
    chunks.OffsetTable: "type=table: level plots loose",
    chunks.Listing: "[kind pointers]",
    chunks.Pointer: "[offset low high count]",
    chunks.Status: "type=status: time state identity writer tallies tables closed attributes "
    "described edition sealed contents lacks_end journal",
    chunks.Exit: "type=exit: time state",
    chunks.Later: "type optional",
    directory.Head: "identity recording runtime",
    directory.Stored: "name size directory_inode",
    records.Checkpoint: "segment offset counters",
    records.PlotCounter: "[name kind number logged dropped implicit next_step]",
    chunks.Packed: "[size data]",
    contents._Fields: "plots summaries chunks whole nonfinite",
    # Bookmarks of the page hold these.
    View: "filter hidden_runs hidden_workers style styles steps combine enlarged paused theme",
}


def test_tags_and_keys():
    """A map may gain keys anywhere, and an array only at its end."""
    for struct, released in SHAPES.items():
        words, today = (shape.rstrip("]").split() for shape in (released, shape_of(struct)))
        if released.startswith("["):
            assert today[: len(words)] == words
        else:
            assert set(words) <= set(today), struct


def test_kinds_and_states():
    released = "scalar histogram histograms image matrix confusion curve scatter bars table"
    assert {*released.split(), "tensors", "text", "figure", "plot", "style"} <= set(KINDS)
    assert typing.get_args(liveness.State) == ("live", "silent", "finished", "dead")


def test_ids_are_derived_alike_by_every_release_and_python():
    assert identity.derived_id("slurm-7.0", "mnist", 0) == "fde3ea809c43"


def test_the_marks_of_files():
    assert (chunks.SUFFIX, chunks.SIGNATURE) == (".plotcast", b"\x89plotcast\r\n")
    assert chunks.MARK == b"\x89PCk"
    assert (discovery.PublisherEntry.suffix, discovery.ViewerEntry.suffix) == (
        ".publisher",
        ".viewer",
    )
