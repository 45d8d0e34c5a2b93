"""The error that reaches the user as one line, without a traceback."""


class UserError(Exception):
    """Bad input or a bad environment. The message names the cause and, if known, the fix."""


class ArgumentError(UserError):
    """The fault is in what was asked. The message names the flag."""
