"""Sizes past which a call is refused before it can exhaust memory."""

from .errors import OverLimit

LENGTH = 65_536  # numbers in a series
BASIS = 2**27  # numbers in a basis, k × d
SAMPLE = 2**29  # numbers that a fit holds at once, rows × d
NEIGHBOURS = 1_000_000  # k in a search
PAIRS = 100_000_000  # neighbours that one search holds, queries × k


def require(what: str, size: int, limit: int, remedy: str) -> None:
    """Raise `OverLimit` if `size` is over `limit`. The message names `what` and the `remedy`."""
    if size > limit:
        raise OverLimit(f"{what} is {size:,}, over the limit of {limit:,}; {remedy}")


def require_sample(numbers: int) -> None:
    """Raise `OverLimit` if a fit would hold this many numbers at once."""
    remedy = "fit shorter series, or fewer rows if the method is not 'drop'"
    require("the sample, rows × d,", numbers, SAMPLE, remedy)
