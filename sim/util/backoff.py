"""The delay before a retry, which doubles with each failure."""

_MOST_DOUBLINGS = 62  # Any limit that fits in 64 bits is reached by then.


def backoff(first: int, earlier_failures: int, longest: int) -> int:
    """Double `first` once for each earlier failure, up to `longest`."""
    return min(first << min(earlier_failures, _MOST_DOUBLINGS), longest)
