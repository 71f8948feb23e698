"""The errors a user sees. Each message says what happened and what to do."""


class NnbisectError(Exception):
    """Base of every error that is the user's to fix. The command prints it without a traceback."""

    exit_status = 2


class InputError(NnbisectError):
    """Bad usage, or a model, input or output folder that cannot be used."""


class ToolchainError(NnbisectError):
    """The toolchain or device is unusable, whatever the model."""

    exit_status = 3


class UnreadableModelError(ToolchainError):
    """The toolchain works, but rejects every model of this IR version and opset."""


class NoFailureError(NnbisectError):
    """The model does not fail, so there is nothing to reduce."""

    exit_status = 1
