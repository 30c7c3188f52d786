"""A terminal that is lent to a viewer. cli/held_output.py is the lender's end."""

from typing import NamedTuple

TAKEN, RETURNED = b"t", b"r"


class Loan(NamedTuple):
    terminal: int
    receipts: int
    """The viewer writes TAKEN and RETURNED to this pipe."""
    output: str
    """The file that has what was printed meanwhile."""
