"""The recorders that these tests start must hear the signals that the tests send them."""

import signal

import pytest


@pytest.fixture(scope="package", autouse=True)
def signals_are_heard():
    """A child inherits an ignored signal, as under `nohup`, but not a handler that does nothing."""
    numbers = (signal.SIGHUP, signal.SIGINT)
    ignored = [number for number in numbers if signal.getsignal(number) is signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
