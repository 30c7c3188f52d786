"""A journal whose removal was cut off."""

import os

from plotcast.journal.directory import NAMES, RECOVERED, Journal
from plotcast.recordings.recovery import recover_journals
from plotcast.support.paths import shm_directory


def test_the_rest_of_a_half_removed_journal_goes_at_once_and_a_new_one_stays():
    half_removed, new = (Journal(shm_directory(), digit * 16) for digit in "12")
    for journal in (half_removed, new):
        os.mkdir(journal.directory)
        journal.mark(NAMES)
    half_removed.mark(RECOVERED)
    recover_journals()
    assert os.listdir(shm_directory()) == [os.path.basename(new.directory)]
    new.remove()
