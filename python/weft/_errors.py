# SPDX-License-Identifier: BSD-3-Clause
"""The package's exceptions. Each is also the built-in exception that a socket would raise."""

import errno


class Error(OSError):
    """A failure that Weft reports. `strerror` says why, and what to do."""

    status = ""
    """The status of weft.h, by name, such as "WEFT_E_REFUSED"."""

    def __str__(self) -> str:
        return str(self.strerror)


class RefusedError(Error, ConnectionRefusedError):
    """Nothing listens at the address, or the listener did not accept."""


class TimedOutError(Error, TimeoutError):
    """The time ran out."""


class ClosedError(Error, ConnectionError, EOFError):
    """This side or the peer has closed the connection."""


class BrokenError(Error, ConnectionResetError):
    """The peer died, fell silent, or gave up with work undone."""


class DeniedError(Error, PermissionError):
    """The peer has another key, or none."""


class AccessError(Error):
    """An access to remote memory was refused. The connection goes on."""


class InvalidError(Error, ValueError):
    """An argument or a setting is wrong, or the object is closed."""


# The exception, the errno value, and the statuses that give them.
_KINDS: list[tuple[type[Error], int, str]] = [
    (RefusedError, errno.ECONNREFUSED, "REFUSED REJECTED"),
    (TimedOutError, errno.ETIMEDOUT, "TIMEOUT BUSY"),
    (ClosedError, errno.EPIPE, "CLOSED CANCELLED"),
    (BrokenError, errno.ECONNRESET, "ABORTED PEER_DIED PEER_SILENT PROTOCOL"),
    (DeniedError, errno.EACCES, "DENIED"),
    (AccessError, errno.EFAULT, "NO_REGION RANGE RIGHTS DOMAIN ALIGNMENT NOT_DURABLE"),
    (InvalidError, errno.EINVAL, "INVALID ADDRESS SETTING KEY_FILE STATE"),
    (InvalidError, errno.EBADF, "STALE NULL"),
    (InvalidError, errno.EMSGSIZE, "TOO_LONG"),
    (Error, errno.EADDRINUSE, "IN_USE"),
    (Error, errno.EHOSTUNREACH, "UNREACHABLE RESOLVE"),
    (Error, errno.EMFILE, "NO_FILES"),
    (Error, errno.ENOMEM, "NO_MEMORY"),
]
_BY_STATUS = {
    f"WEFT_E_{name}": (kind, code) for kind, code, names in _KINDS for name in names.split()
}


def from_status(status: str, reason: str) -> Error:
    kind, code = _BY_STATUS.get(status, (Error, errno.EIO))
    error = kind(code, reason)
    error.status = status
    return error
