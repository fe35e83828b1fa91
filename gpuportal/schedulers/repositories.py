"""A git repository and a commit, as a user names them. Each check raises ValueError, worded for the user."""

import re
from dataclasses import dataclass

LONGEST = 900
_HOST = r"(?:[A-Za-z0-9_][\w.-]*|\[[0-9A-Fa-f:]+\])"
_USER = r"(?:\w[\w.+-]*@)"
_WEB = re.compile(rf"(https?://{_HOST}(?::\d+)?)/[^\s?#]+", re.ASCII)
_SSH = re.compile(rf"ssh://{_USER}?{_HOST}(?::\d+)?/[^\s-]\S*|{_USER}?{_HOST}:(?!//)[^\s:@-][^\s@]*", re.ASCII)
_PAGE = re.compile(r"(https://github\.com/[^/]+/[^/]+|https://.+?(?=/-/))(?:/-)?/(?:tree|blob|commit)/.+")
# Up to the last @, since people paste passwords that have a / or an @ in them.
_CREDENTIALS = re.compile(
    r"(?i)(https?://)(?![\w-]+\.[\w.-]+/).*@|(://[^/:@]*):(?!\d+/).*(?=@)|^([^/:@]*):(?!//).*(?=@)", re.DOTALL
)
_KINDS = "https://host/lab/study.git, git@host:lab/study.git, or a path on the cluster that begins with / or ~/"


@dataclass(frozen=True)
class Source:
    """`ref` is a commit, a tag or a branch, or empty for the default branch."""

    url: str
    ref: str = ""

    def __post_init__(self) -> None:
        if (tidy_url(self.url), tidy_ref(self.ref)) != (self.url, self.ref):
            raise ValueError("The repository or its commit is not spelled as git takes it.")

    @property
    def is_path(self) -> bool:
        return self.url.startswith(("/", "~/"))

    @property
    def server(self) -> str:
        """Such as `https://host:8443`. Empty unless it is reached over HTTPS, the only way that a token is sent."""
        found = _WEB.fullmatch(self.url)
        return found[1] if found and self.url.startswith("https:") else ""

    @property
    def name(self) -> str:
        return re.split("[/:]", self.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1] or "repository"


def tidy_url(text: str) -> str:
    url = _unwrapped(text)
    if url != without_credentials(text):
        raise ValueError(
            "The repository's address must hold no user name, password or token, since it shows on the job's page. "
            "Set the token under Secrets, and choose it as the repository's token."
        )
    if len(url) > LONGEST or not url.isprintable():
        raise ValueError(f"The repository's address must be one line of at most {LONGEST} characters.")
    if page := _PAGE.fullmatch(url):
        raise ValueError(f"That is the address of a page. Give {page[1]}, and name the branch or commit apart.")
    if re.search(r"\.git@[^@]*$", url):  # as pip writes it
        raise ValueError("End the address at .git, and name the branch or commit apart.")
    if not (url.startswith(("/", "~/")) or _WEB.fullmatch(url) or _SSH.fullmatch(url)):
        raise ValueError(f"Name the repository as {_KINDS}.")
    return url


def without_credentials(text: str) -> str:
    """What may be shown of an address, however faulty it is."""
    url = _unwrapped(text)
    if url.startswith(("/", "~/")):
        return url
    end = url.rfind("@") + 1  # beyond it, each try of the pattern would scan the rest in vain
    shown = _CREDENTIALS.sub(lambda found: found[1] or found[2] or found[3] or "", url[:end]) + url[end:]
    return shown.partition("?")[0]


def tidy_ref(text: str) -> str:
    ref = text.strip()
    # What git-check-ref-format forbids, and the signs that make an option or a refspec.
    if len(ref) > 200 or not ref.isprintable() or re.search(r"^[-+/.]|[ ~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$|^@$", ref):
        raise ValueError("Give a commit's hash, or the name of one tag or branch, such as 1a2b3c4, v1.0 or main.")
    return ref.lower() if is_commit(ref.lower()) else ref


def is_commit(ref: str) -> bool:
    """Whether it is a whole hash."""
    return re.fullmatch("[0-9a-f]{40}", ref) is not None


def _unwrapped(text: str) -> str:
    url = re.sub(r"^(git clone\s+|git\+(?=\w+://))", "", text.strip())
    if len(url) > 1 and url[0] == url[-1] and url[0] in "\"'":
        url = url[1:-1].strip()
    url = re.sub(r"^[A-Za-z]+(?=://)", lambda scheme: scheme[0].lower(), url)
    return re.sub(r"^(\$HOME|\$\{HOME\})(?=/)", "~", re.sub("^file://(?=/)", "", url))
