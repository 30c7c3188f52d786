"""Scrolling and searching the output of many workers."""

import heapq
from typing import NamedTuple

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from plotcast.analysis.output import OutputLine, Passage, _Stretch
from plotcast.analysis.transcript import START, Transcript
from plotcast.store.output import Line, Printed

READ = []


class Piece(NamedTuple):
    own: tuple[OutputLine, ...]

    def lines(self):
        READ.append(self)
        return list(self.own)


class Log(NamedTuple):
    pieces: list[Piece]

    def revision(self):
        return list(self.pieces)

    def logs(self, earlier):
        return [self.pieces]


def log_of(worker, printed, size):
    lines = [OutputLine((worker, n), time, worker, text) for n, (time, text) in enumerate(printed)]
    return Log([Piece(tuple(lines[n : n + size])) for n in range(0, len(lines), size)])


def surveyed(transcript, logs):
    for _ in transcript.survey(dict(enumerate(logs))):
        pass
    return transcript


PRINTED = st.lists(
    st.tuples(st.integers(0, 9), st.sampled_from(["a.b", "A.B", "axb"])), max_size=20
)


@given(
    st.lists(PRINTED, max_size=4),
    st.integers(1, 9),
    st.sampled_from(["", "a.B"]),
    st.tuples(st.integers(0, 80), st.integers(0, 6), st.integers(0, 6)),
)
def test_an_excerpt_is_a_slice_of_all_matching_lines_even_if_clocks_jump(
    workers, size, search, window
):
    logs = [log_of(str(rank), printed, size) for rank, printed in enumerate(workers)]
    own = ([line for piece in log.pieces for line in piece.own] for log in logs)
    merged = list(heapq.merge(*own, key=lambda line: line.time))
    wanted = [line for line in merged if not search or line.text != "axb"]
    transcript = surveyed(Transcript(search), logs)
    whole = transcript.excerpt(START, 0, 100).lines
    assert [line for _, line in whole] == wanted
    assert (transcript.total, transcript.matches) == (len(merged), len(wanted))
    place, before, after = min(window[0], len(whole)), *window[1:]
    first, end = max(0, place - before), min(len(whole), place + after)
    at = whole[place].mark if place < len(whole) else None
    assert transcript.excerpt(at, before, after) == (whole[first:end], first, len(whole) - end)


def test_only_new_passages_and_those_in_sight_are_unpacked():
    printed = [(n, f"line {n}") for n in range(1010)]
    transcript = surveyed(Transcript(), [log_of(name, printed[:1000], 10) for name in "ab"])
    READ.clear()
    surveyed(transcript, [log_of("a", printed, 10), log_of("b", printed[:1000], 10)])
    assert len(READ) == 1
    excerpt = transcript.excerpt(None, 12, 0)
    assert [line.key for _, line in excerpt.lines[:3]] == [("a", 999), ("b", 999), ("a", 1000)]
    assert (excerpt.earlier, len(READ)) == (1998, 4)


def test_a_mark_can_be_sent_as_json_whatever_the_times():
    log = log_of("0", [(-1e308, "a"), (float("inf"), "b"), (5, "c")], 2)
    transcript = surveyed(Transcript(), [log])
    lines = transcript.excerpt(None, 9, 0).lines
    assert [line.text for _, line in lines] == ["a", "b", "c"]
    for marked in lines:
        at = tuple(msgspec.json.decode(msgspec.json.encode(marked.mark)))
        assert transcript.excerpt(at, 0, 1).lines == [marked]


def test_of_two_reports_of_a_line_the_whole_one_counts():
    def stretch(text):
        packed = Printed("log", 0, 0, 50, [Line(50, 1.0, text)]).packed()
        return _Stretch(packed, "log", 0, 0, 50, "0", 0.0, 2.0, is_live=False)

    for texts in ((" 7", "line 7"), ("line 7", " 7")):
        assert [line.text for line in Passage(tuple(map(stretch, texts))).lines()] == ["line 7"]
