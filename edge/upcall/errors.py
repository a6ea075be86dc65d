"""The exception hierarchy. Each message is one line that names the cause and the remedy."""


class UpcallError(Exception):
    """The base class of errors that the user can correct."""


class AudioError(UpcallError):
    """Audio that cannot be read or analysed."""


class TableError(UpcallError):
    """A table whose file or cells cannot be parsed."""


class LabelError(UpcallError):
    """Labels that cannot be parsed or are insufficient."""


class ModelError(UpcallError):
    """A model that cannot be loaded, built or installed."""
