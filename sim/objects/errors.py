"""The two errors that users meet."""


class InputError(ValueError):
    """The input is wrong. The message is one line that names the file, the object and the field."""


class PluginError(RuntimeError):
    """A plugin raised an exception, which is the `__cause__`, or returned an invalid answer."""
