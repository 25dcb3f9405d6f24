"""The errors that callers can catch."""


class MatcherError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(MatcherError, ValueError):
    """An argument or a data file cannot be used as it is."""


class ConflictError(InputError):
    """A change would undo someone's work, and was not forced."""


class StaleError(ConflictError):
    """A reply has changed since the caller read it."""


class ModelError(MatcherError):
    """A model folder or a checkpoint is missing, damaged or too new."""


class DeviceError(MatcherError):
    """The device that was asked for cannot run the model."""


class PoolError(MatcherError):
    """A reply pool is missing, damaged, unreachable or not indexed for the model."""


class OverloadedError(MatcherError):
    """The queue is full. Try again shortly."""
