"""Errors that a user can cure. The commands print them as one line."""


class InputError(ValueError):
    """Bad input. The message names the file or setting, the cause and the cure."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which the commands treat as they do Ctrl-C."""


class UnusableUtteranceError(InputError):
    """A fault of one utterance. Training leaves it out and lists the message as the reason."""
