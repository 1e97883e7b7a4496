"""The settings of the property tests."""

from hypothesis import settings


def examples(count):
    """Make a property test run this many examples, and the same ones every time.

    The count is for Hypothesis's default profile of 100 examples. Another profile scales it.
    """
    scaled = max(1, count * settings().max_examples // 100)
    return settings(max_examples=scaled, deadline=None, derandomize=True, database=None)
