"""Rows that wait for a device survive an interruption, and an empty one is no fault."""

from unittest import mock

import pytest

import plotcast
from plotcast.publisher.transfers import Coming, Transfer


class Pending(Transfer):
    """Has no values until it is given some."""

    values = None

    def _read(self):
        return self.values

    def _release(self):
        pass


def test_ctrl_c_while_a_row_is_taken_in_loses_none_of_it():
    transfer = Pending()

    with plotcast.Publisher(record="r") as pub:
        pub.scalars({f"n{at}": Coming(transfer, at) for at in range(100)}, 0)
        with pub._core.outbox.lock:  # The sender must not take the row first.
            transfer.values = list(range(100))
            interrupts = mock.patch.object(Coming, "number", side_effect=KeyboardInterrupt)
            with interrupts, pytest.raises(KeyboardInterrupt):
                pub.scalar("n0", 7, 1)
    board = plotcast.load("r")
    assert [board.series(f"n{at}").values[0] for at in range(100)] == list(range(100))


def test_an_empty_row_at_a_step_that_is_still_computed_is_not_rejected():
    transfer = Pending()
    with plotcast.Publisher(strict=True) as pub:
        pub.scalars({}, Coming(transfer, 0))
        assert not any(kind.rejected for kind in pub.stats().values())
