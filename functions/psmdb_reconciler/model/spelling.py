"""The names that a person may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches

# Two swapped letters in a name of three score two thirds.
_ALIKE = 0.65
ONE_SLIP = 0.85
"""For names that share most of their letters by design, such as the keys of the users Secret."""
# The comparison is quadratic, and no name in Kubernetes is longer.
_LONGEST = 253


def nearest(word: str, names: Iterable[str], most: int = 1, likeness: float = _ALIKE) -> list[str]:
    """The likeliest first, whatever the letter case."""
    by_lower_case = {name.lower(): name for name in names}
    matches = get_close_matches(word[:_LONGEST].lower(), by_lower_case, n=most, cutoff=likeness)
    return [by_lower_case[match] for match in matches]


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """A clause for the end of an error, or "" where no name is near."""
    return "".join(f"; did you mean {name}?" for name in nearest(word, names))
