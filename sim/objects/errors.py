"""The two errors that users meet, and the kinds of warning."""


class InputError(ValueError):
    """The input is wrong. The message is one line that names the file, the object and the field."""


class PluginError(RuntimeError):
    """A plugin raised an exception, which is the `__cause__`, or returned an invalid answer."""


class Stuck(str):
    """The text of a warning about work that is lost or never runs. These come before all others."""


class Bias(str):
    """The text of a warning about a set-up that tilts a comparison with runs that lack it."""


class Assumption(str):
    """The text of a warning about what is assumed or not modelled, though the input is sound."""


class Remark(str):
    """The text of a warning that only tells what was done. These come after all other warnings."""


class RunOnlyWarning(str):
    """The text of a warning about how much work there is, or how long it lasts.

    `fit` leaves these out, since it brings its own pods and lets nothing finish.
    """
