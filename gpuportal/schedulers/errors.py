"""How a call to a cluster can fail."""


class ClusterError(Exception):
    """The message names the cause in words that a user can act on."""


class Unreachable(ClusterError):
    """No trustworthy answer came. Whatever was asked may or may not have happened."""


class LoginRefused(Unreachable):
    """The host refused the key, or is not the host whose key is pinned."""


class Refused(ClusterError):
    """A definite no. Asking again in the same way will not help."""


class NoRoom(ClusterError):
    """The cluster's disk or quota is full. Nothing was submitted, and the call can be repeated at once."""
