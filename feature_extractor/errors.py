"""The one exception that reaches users. It lives in the lowest layer so that every package can raise it."""


class InputError(Exception):
    """Something the user gave us cannot be used. The message is one line that names the cause."""
