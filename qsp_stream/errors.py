"""Errors whose message is written for the user. The command prints them without a traceback."""


class QspError(Exception):
    """The root of all of them."""


class SettingsError(QspError, ValueError):
    """A setting is invalid, or does not fit the events."""


class InputError(QspError, ValueError):
    """The input as a whole cannot be used. One bad record is a reject instead."""


class StateError(QspError):
    """Stored state is corrupt, too new, or does not fit the settings."""


class RegistryUnavailable(QspError):
    """The registry gave no answer. Nothing is wrong with the records, so try them again."""
