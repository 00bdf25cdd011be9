"""Errors whose text is meant for a user: one line that names the thing and the cause."""


class LungNoduleError(Exception):
    """Base of every error meant for a user."""


class ReadError(LungNoduleError):
    """A file is missing, broken, or not what it was opened as."""


class WriteError(LungNoduleError):
    """An output could not be written. Nothing was left half written."""


class ModelError(LungNoduleError):
    """A model or device cannot be found, loaded or run."""


class Cancelled(LungNoduleError):
    """Raised by a progress callback to stop the job that called it."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
