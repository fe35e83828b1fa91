"""Have the login node fetch a git commit, and pack it in a job folder. User text enters only as quoted operands."""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpuportal.schedulers import git_failures, paths, places
from gpuportal.schedulers.base import batches, preamble, refusal
from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.exchange import Reply
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.framing import new_marker
from gpuportal.schedulers.git_failures import BROKE_OFF, LATE, NO_COMMIT, NO_GIT, NO_REPOSITORY, NO_SUBMODULE
from gpuportal.schedulers.repositories import Source, is_commit
from gpuportal.schedulers.transport import SECONDS, Transport

ARCHIVE = "repository.tar"
RECORD = "repository.commit"  # names the commit that the archive holds
SCRATCH = "checkout"
LISTING_BYTES = 12 << 20
_FILES_PER_CALL = 100
_POINTERS = (
    "find . -name .git -prune -o -type f -size 1 -exec grep -lZxF 'version https://git-lfs.github.com/spec/v1' {} +"
)

# A call that is silent for a minute is given up. Each slow step has what is left of one deadline.
_PATIENCE = """
(while sleep 10 >/dev/null; do echo; done) 2>/dev/null & beat=$!
trap 'kill $beat' EXIT
deadline=$(($(date +%s) + {seconds}))
timed() {{
    left=$((deadline - $(date +%s)))
    timeout -k 2 $((left > 0 ? left : 1)) "$@" </dev/null >&2
    status=$?
    [ $status != 124 ] && {{ [ $status != 137 ] || [ $(date +%s) -lt $deadline ]; }} || exit {late}
    return $status
}}
"""

_FETCH = """
command -v git >/dev/null || exit {no_git}
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE SSH_ASKPASS DISPLAY LANGUAGE
export GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS_REQUIRE=never GCM_INTERACTIVE=never GIT_LFS_SKIP_SMUDGE=1
export GIT_ALLOW_PROTOCOL={protocols}
git init -q --template= . >&2 && git config remote.origin.url {url} || exit 1
[ "$GIT_SSH$GIT_SSH_COMMAND$(git config core.sshCommand)" ] ||
    export GIT_SSH_COMMAND='ssh -o BatchMode=yes -o ConnectTimeout=30'
g() {{ timed git {options} "$@"; }}
ref={ref}

g ls-remote --exit-code origin "$ref"
case $?,{may_be_hash} in
    0,*) g fetch -q --depth 1 origin "$ref" || g fetch -q origin "$ref" || exit {broke_off}; ref=FETCH_HEAD ;;
    # Few servers give out a commit by the beginning of its hash, and some not even by all of it.
    2,True) g fetch -q --depth 1 origin "$ref" 2>/dev/null ||
        g fetch -q origin '+refs/heads/*:refs/remotes/origin/*' '+refs/tags/*:refs/tags/*' || exit {broke_off} ;;
    2,*) exit {no_commit} ;;
    *) exit {no_repository} ;;
esac
commit=$(git rev-parse -q --verify "$ref^{{commit}}") || exit {no_commit}
g checkout -q --detach "$commit" || exit {broke_off}
if [ -e .gitmodules ]; then
    g submodule -q update --init --recursive --depth 1 2>/dev/null ||
        {{ g submodule -q deinit --all -f; rm -rf .git/modules; g submodule -q update --init --recursive; }} ||
        exit {no_submodule}
fi
if [ "$({pointers} | head -c 1)" ] && git lfs version >/dev/null 2>&1; then
    unset GIT_LFS_SKIP_SMUDGE
    pull='git lfs install --local --skip-repo && git lfs pull'
    g -c "alias.large=!$pull" large && g submodule -q foreach --recursive "$pull" || exit {no_large_files}
fi

find . -name .git -prune -exec rm -rf {{}} + &&
    timed tar --hard-dereference -cf "$PWD.tar" . &&
    rm -f ../../{record} && mv -fT "$PWD.tar" ../../{archive} && echo "$commit" > ../../{record} || exit 1
echo "commit $commit"
"""

# The shell's own printf, so that the token is in no command line.
_HELPER = '!f() { [ "$1" != get ] || printf "username=%s\\npassword=%s\\n" "$GPUPORTAL_USER" "$GPUPORTAL_TOKEN"; }; f'


@dataclass(frozen=True)
class Listing:
    """`pointers` name the files that stand for content in Git LFS. `size` is the archive's."""

    sizes: dict[str, int]
    pointers: list[str]
    size: int


@dataclass(frozen=True)
class Checkout:
    """A commit's files on the login node, for as long as the portal looks at them. `setup` is the cluster's."""

    transport: Transport
    folder: str
    setup: str
    seconds: float
    # A call that was given up for lost may still be at work in its own.
    _tree: str = field(default_factory=lambda: f"{SCRATCH}/{new_marker()[:8]}")

    def __post_init__(self) -> None:
        check_folder(self.folder)

    @contextlib.contextmanager
    def removed_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            with contextlib.suppress(ClusterError):
                self.transport.run(f"cd -P -- {self.folder} && rm -rf {self._tree} {self._tree}.tar; rmdir {SCRATCH}")

    def reuse(self, commit: str) -> bool:
        """Whether the job folder still had this commit, which the repository may have lost since."""
        if not is_commit(commit):
            return False
        script = f'[ "$(cat ../../{RECORD})" = {commit} ] && timed tar -xmof ../../{ARCHIVE}'
        return self._afresh(script).code == 0

    def fetch(self, source: Source, token: str = "") -> str:
        """Returns the commit. `token` may be `USER:TOKEN`, and goes only to the source's own server."""
        options = ["core.hooksPath=/dev/null", "core.autocrlf=false", "core.symlinks=true", "gc.auto=0"]
        script = ""
        if token and source.server:
            user, _, password = token.partition(":") if ":" in token else ("x-access-token", "", token)
            script = f"export GPUPORTAL_USER={shlex.quote(user)} GPUPORTAL_TOKEN={shlex.quote(password)}\n"
            host = source.server.removeprefix("https://")
            # The empty helper puts aside the account's own, which would store the token.
            options += [f"credential.{source.server}.helper=", f"credential.{source.server}.helper={_HELPER}"]
            options += [f"url.{source.server}/.insteadOf={ssh}" for ssh in (f"git@{host}:", f"ssh://git@{host}/")]
        script += _FETCH.format(
            # Otherwise a stranger's submodule could name any repository that the account can read.
            protocols="https:http:ssh:git" + (":file" if source.is_path else ""),
            url=places.for_shell(source.url),
            ref=shlex.quote(source.ref or "HEAD"),
            may_be_hash=re.fullmatch("[0-9a-fA-F]{4,40}", source.ref) is not None,
            options=shlex.join(word for option in options for word in ("-c", option)),
            pointers=_POINTERS,
            record=RECORD,
            archive=ARCHIVE,
            no_git=NO_GIT,
            no_repository=NO_REPOSITORY,
            no_commit=NO_COMMIT,
            no_submodule=NO_SUBMODULE,
            no_large_files=git_failures.NO_LARGE_FILES,
            broke_off=BROKE_OFF,
        )
        reply = self._afresh(script)
        if reply.code == 0 and (found := re.search(r"^commit ([0-9a-f]{40})$", reply.text, re.MULTILINE)):
            return found[1]
        raise git_failures.explain(reply, source, token, self.seconds)

    def listing(self) -> Listing:
        """Its files, and its links to files."""
        script = f"""
            {self._enter}
            printf '%s\\0' $(wc -c < ../../{ARCHIVE})
            find . -xtype f -printf '%s %P\\0' | head -c {LISTING_BYTES}
            printf '\\0\\0'
            {_POINTERS} | head -c 100000
        """
        reply = self.transport.run(script)
        files, _, pointers = reply.text.rpartition("\0\0")
        size, *rows = files.split("\0")
        if reply.code != 0 or not size.isdecimal():
            raise refusal("Could not list the commit's files", reply)
        found = filter(None, (re.fullmatch(r"(\d{1,18}) (.+)", row) for row in rows))
        sizes = {row[2]: int(row[1]) for row in found if row[2].isprintable() and "\ufffd" not in row[2]}
        return Listing(sizes, sorted(name[2:] for name in pointers.split("\0") if name[2:] in sizes), int(size))

    def read(self, names: Sequence[str], limit: int) -> dict[str, bytes]:
        """The first `limit` bytes of each. A link that leads out of the commit is left out."""
        found: dict[str, bytes] = {}
        for batch in batches(names, _FILES_PER_CALL):
            scripts = [
                f'case $(realpath {path}) in "$PWD"/*) head -c {limit:d} {path} ;; *) exit 1 ;; esac'
                for path in map(paths.quoted, batch)
            ]
            replies = self.transport.run_each(scripts, before=self._enter, limit=limit + (16 << 20))
            found |= {name: reply.stdout for name, reply in zip(batch, replies, strict=True) if reply.code == 0}
        return found

    @property
    def _enter(self) -> str:
        return f"export LC_ALL=C; cd -P -- {self.folder}/{self._tree} || exit"

    def _afresh(self, script: str) -> Reply:
        return self.transport.run(
            f"""{preamble(self.setup)}
            export LC_ALL=C
            {_PATIENCE.format(seconds=round(self.seconds), late=LATE)}
            mkdir -p -m 700 {self.folder} && cd -P -- {self.folder} || exit 1
            rm -rf {SCRATCH} 2>/dev/null
            mkdir -p {self._tree} && cd {self._tree} || exit 1
            {script}""",
            seconds=self.seconds + SECONDS,
        )
