"""Why a fetch on the login node failed, in words that say what to do."""

import re

from gpuportal.schedulers.base import refusal
from gpuportal.schedulers.errors import ClusterError, NoRoom, Refused, Unreachable
from gpuportal.schedulers.exchange import Reply
from gpuportal.schedulers.repositories import Source

NO_GIT, NO_REPOSITORY, NO_COMMIT, NO_SUBMODULE, NO_LARGE_FILES, BROKE_OFF, LATE = range(81, 88)

_UPLOAD = "upload the project instead"
_ADVICE = {
    r"Host key verification failed": (
        "The cluster account does not know that host's key. Connect to the host once from the login node with ssh, "
        "or use an https address."
    ),
    r"Permission denied \(": "Give the host your cluster account's SSH key, or use an https address with a token.",
    r"could not read (Username|Password)": "Check the address. If the repository is private, choose a token for it.",
    r"Authentication failed|error: 40[13]": "Check that the token or credential is valid and may read this repository.",
    r"Could not resolve|Failed to connect|onnection (refused|timed out)|Network is unreachable": (
        f"Check the address. If the login node cannot reach that host, {_UPLOAD}."
    ),
    r"transport '\w+' not allowed": "Give the submodule an https or ssh address.",
    r"not found|does not (appear|exist)": "Check the address, and that the account or token may read it.",
}
_NOISE = re.compile(
    r"^(Please make sure you have|and the repository exists|Failed to clone .* Retry|hint:|[0-9a-f]{40}\t).*", re.M
)


def explain(reply: Reply, source: Source, token: str, seconds: float) -> ClusterError:
    said = _scrubbed(reply.stderr.decode(errors="replace"), token)
    reply = Reply(reply.code, b"", said.encode())
    if isinstance(full := refusal("Could not write the commit to the job folder", reply), NoRoom):
        return full
    if reply.was_killed:
        return Unreachable("The login node ended the fetch.")
    plain = {
        NO_GIT: f"The login node has no git. Ask the portal's staff to load it in the cluster's setup, or {_UPLOAD}.",
        NO_COMMIT: (
            f"The repository has no commit, tag or branch “{source.ref}”. Check its spelling, and that it is pushed."
            if source.ref
            else "The repository has no default branch. Name a branch, or push a commit."
        ),
        LATE: f"The fetch had not ended after {seconds:,.0f} s. Try again, or {_UPLOAD}.",
    }
    if reply.code in plain:
        return Refused(plain[reply.code])
    what = {
        NO_REPOSITORY: f"The login node could not open the repository {source.url}.",
        NO_SUBMODULE: "The login node could not fetch one of the commit's submodules.",
        NO_LARGE_FILES: "The login node could not fetch the commit's files from Git LFS.",
    }.get(reply.code, f"The login node could not fetch from {source.url}.")
    advice = next((f" {text}" for pattern, text in _ADVICE.items() if re.search(pattern, said)), "")
    return Refused(f"{what}{advice} It said: {reply.complaint}")


def _scrubbed(said: str, token: str) -> str:
    """The account's own git configuration may have put a password into an address."""
    if password := token.partition(":")[2] or token:
        said = said.replace(password, "[secret]")
    return "\n".join(dict.fromkeys(_NOISE.sub("", re.sub(r"(https?://)[^/\s]*@", r"\1", said)).splitlines()))
