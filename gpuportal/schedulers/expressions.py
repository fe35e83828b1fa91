"""Check a user's ClassAd expression, so that it stays one expression on one line of a submit file."""

import re

LONGEST = 1000
DEEPEST = 30

# No backslash, and a dollar only where a pattern ends: condor_submit would act on either before any ClassAd is read.
_TOKEN = re.compile(
    r"""\s*(?P<token>
        "[ !#%-\[\]-~]*\$?"
        | (?:\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|0|[1-9]\d{0,17})(?![\w.])
        | [A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*
        | =\?= | =!= | [=!<>]= | && | \|\| | \?: | [-+*/%<>!?:,(){}]
    )""",
    re.VERBOSE | re.ASCII,
)
_BINARY = {"=?=", "=!=", "==", "!=", "<=", ">=", "<", ">", "&&", "||", "?:", "+", "-", "*", "/", "%", "is", "isnt"}
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_HINTS = {
    "=": "Write == to compare.",
    "&": "Write && for “and”.",
    "|": "Write || for “or”.",
    '"': "Close the text, and keep \\ and $ out of it.",
    "$": "Macros are not expanded: write the value.",
    **dict.fromkeys("0123456789", "Write a number as in 8 or 8.0, with no unit, no 0 in front and at most 18 digits."),
    **dict.fromkeys("'“”", 'Put text between straight double quotes (").'),
}


def check(text: str) -> None:
    """Raises ValueError, worded for the user."""
    if len(text) > LONGEST or not text.isprintable():
        raise ValueError(f"Write the expression on one line, in at most {LONGEST:,} characters.")
    _Parser(_tokens(text)).whole()


def attributes(text: str) -> set[str]:
    """The names that a checked expression mentions, in lower case and without TARGET or MY."""
    return {token.lower().rpartition(".")[2] for token in _tokens(text) if token[0].isalpha() or token[0] == "_"}


def _tokens(text: str) -> list[str]:
    tokens, position = [], 0
    while rest := text[position:].strip():
        if not (match := _TOKEN.match(text, position)):
            raise ValueError(f"The expression cannot be read from “{rest[:30]}”. {_HINTS.get(rest[0], '')}".strip())
        tokens.append(match["token"])
        position = match.end()
    return tokens


class _Parser:
    """Only tells whether the tokens make an expression, so precedence does not matter."""

    def __init__(self, tokens: list[str]) -> None:
        self._left = tokens[::-1]

    def whole(self) -> None:
        self._expression(0)
        if self._left:
            raise self._unexpected("an operator such as &&")

    def _expression(self, depth: int) -> None:
        if depth > DEEPEST:
            raise ValueError("The expression is nested too deeply.")
        self._operand(depth)
        while self._take(*_BINARY):
            self._operand(depth)
        if self._take("?"):
            self._expression(depth + 1)
            self._expect(":")
            self._expression(depth + 1)

    def _operand(self, depth: int) -> None:
        while self._take("!", "-", "+"):
            pass
        if self._take("("):
            self._expression(depth + 1)
            self._expect(")")
        elif self._take("{"):
            self._items("}", depth)
        elif self._left and re.match(r'[\w".]', self._left[-1]) and self._left[-1].lower() not in _BINARY:
            name = self._left[-1].lower()
            if name[0] != '"' and "." in name and _KEYWORDS & {*name.split(".")}:
                raise self._unexpected("a name that HTCondor does not reserve")
            if self._left.pop().isidentifier() and name not in _KEYWORDS and self._take("("):
                self._items(")", depth)
        else:
            raise self._unexpected("a name or a value")

    def _items(self, end: str, depth: int) -> None:
        if not self._take(end):
            self._expression(depth + 1)
            while self._take(","):
                self._expression(depth + 1)
            self._expect(end)

    def _take(self, *tokens: str) -> bool:
        if found := bool(self._left) and self._left[-1].lower() in tokens:
            self._left.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected(f"“{token}”")

    def _unexpected(self, wanted: str) -> ValueError:
        found = f"has “{self._left[-1][:30]}”" if self._left else "ends"
        return ValueError(f"The expression {found} where it needs {wanted}.")
