"""Prove who we are to one host, by whichever methods it asks for in turn. No method is tried twice."""

from collections.abc import Sequence

import paramiko

from gpuportal.schedulers.errors import LoginRefused, SignInNeeded
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.questions import Ask, Prompt, Question

KEY, INTERACTIVE, PASSWORD = "publickey", "keyboard-interactive", "password"
MOST_STEPS = 8
MOST_QUESTIONS = 30
MOST_PROMPTS = 10
MOST_LINES = 40


class Login:
    """Without `ask` nobody is there, and only the key is tried: any other method could ring a phone."""

    def __init__(
        self, session: paramiko.Transport, host: str, username: str, key: paramiko.PKey | None, ask: Ask | None
    ) -> None:
        self._session = session
        self._host = host
        self._username = username
        self._key = key
        self._ask = ask
        self._passed: list[str] = []
        self._failed: list[str] = []
        self._questions = 0
        self._answered = False
        self._notice = ""

    def run(self) -> bool:
        """Returns whether it took a person."""
        offered = self._offered() if self._ask else [KEY]
        for _ in range(MOST_STEPS):
            if self._session.is_authenticated():
                return any(method != KEY for method in self._passed)
            usable = [KEY] if self._key and KEY not in self._passed else []
            usable += [INTERACTIVE, PASSWORD]
            if not (method := next((name for name in usable if name in offered and name not in self._failed), "")):
                break
            offered = self._step(method, offered)
        raise LoginRefused(self._why_not(offered))

    def _offered(self) -> list[str]:
        try:
            return list(self._session.auth_none(self._username))
        except paramiko.BadAuthenticationType as error:
            return list(error.allowed_types)

    def _step(self, method: str, offered: list[str]) -> list[str]:
        """Returns the methods that can go on."""
        self._answered = False
        try:
            offered = self._attempt(method)
        except paramiko.AuthenticationException as error:
            if not self._session.is_active():  # paramiko reports a dropped connection in the same way
                if self._answered:
                    raise LoginRefused(
                        f"{self._host} closed the connection after your answer, which was wrong or came too late."
                    ) from None
                raise EOFError("the connection was lost") from error
            if self._answered:
                raise LoginRefused(self._wrong_answer()) from None
            self._failed.append(method)
            return list(error.allowed_types) if isinstance(error, paramiko.BadAuthenticationType) else offered
        self._passed.append(method)
        return offered

    def _attempt(self, method: str) -> list[str]:
        if method == KEY:
            assert self._key
            return self._session.auth_publickey(self._username, self._key)
        if not self._ask:
            raise SignInNeeded(f"{self._host} wants a password or a second factor from {self._username}.")
        if method == INTERACTIVE:
            return self._session.auth_interactive(self._username, self._relay)
        try:
            (password,) = self._relay("", "", [("Password:", False)])
            return self._session.auth_password(self._username, password, fallback=False)
        finally:
            if handler := self._session.auth_handler:
                handler.password = None  # paramiko would keep it for as long as the connection lasts

    def _relay(self, title: str, instructions: str, prompts: Sequence[tuple[str, bool]]) -> list[str]:
        assert self._ask
        self._questions += 1
        if self._questions > MOST_QUESTIONS or len(prompts) > MOST_PROMPTS:
            raise LoginRefused(f"{self._host} asks more questions than a login needs. Tell the site.")
        text = _shown(f"{title}\n{instructions}")
        if not prompts:
            if not text:
                return []
            self._notice = printable(text)
        elif KEY in self._failed and not self._answered:
            text = f"It refused the portal's key, and asks for this instead.\n{text}".strip()
        asked = tuple(Prompt(_shown(words), echo) for words, echo in prompts)
        answers = list(self._ask(Question(self._host, self._username, text, asked)))
        self._answered |= bool(prompts)
        return answers

    def _wrong_answer(self) -> str:
        wrong = "the second factor" if self._passed else "the user name, the password or a second factor"
        return f"{self._host} was reached, but refused the login of {self._username}: {wrong} was wrong.{self._said()}"

    def _why_not(self, offered: list[str]) -> str:
        who = f"for {self._username}"
        if self._passed:
            return f"{self._host} took the first factor {who}, but not the next ({_names(offered)}).{self._said()}"
        if self._key and KEY in self._failed:
            if self._key.public_blob:
                return f"{self._host} refused the certificate {who}. Check that the site issued it to that name."
            return f"{self._host} refused the key {who}. Add its public half to authorized_keys there."
        if self._failed:
            return f"{self._host} refused the login {who} without asking for anything.{self._said()}"
        if KEY in offered:
            return f"{self._host} takes no password {who}. Log in with a key or a certificate."
        return f"{self._host} offers no way to log in that the portal knows, only: {_names(offered)}."

    def _said(self) -> str:
        return f" It said: {self._notice}" if self._notice else ""


def _names(methods: list[str]) -> str:
    return printable(", ".join(methods))


def _shown(text: str) -> str:
    """A host's words, bounded and with no control characters, but in their lines."""
    return "\n".join(printable(line) for line in text.splitlines()[-MOST_LINES:]).strip()
