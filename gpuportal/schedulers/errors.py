"""How a call to a cluster can fail."""


class ClusterError(Exception):
    """The message names the cause in words that a user can act on."""


class Unreachable(ClusterError):
    """No trustworthy answer came. Whatever was asked may or may not have happened."""


class NotReached(Unreachable):
    """The network led to no SSH server, so no credential was sent."""


class LoginRefused(Unreachable):
    """The host refused the credentials, or is not the host whose key is pinned."""


class SignInNeeded(LoginRefused):
    """The login takes a person's answers, and nobody is there to give them."""


class UntrustedHost(LoginRefused):
    """The host showed `key`, which is not the pinned one. Nothing was sent to it."""

    def __init__(self, message: str, key: str = "", is_jump: bool = False) -> None:
        super().__init__(message)
        self.key = key
        self.is_jump = is_jump


class Refused(ClusterError):
    """A definite no. Asking again in the same way will not help."""


class NoRoom(ClusterError):
    """The cluster's disk or quota is full. Nothing was submitted, and the call can be repeated at once."""
