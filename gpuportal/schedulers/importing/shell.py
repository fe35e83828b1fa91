"""Split a shell script into commands and words. A word is known only if the script's own text settles it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_MOST_EXPANDED = 100_000  # characters, in the whole script
_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|`[^`]*+`|\$\{(?:[^{}]|\{[^{}]*+\})*+\}"
_DOUBLE = rf'"(?:\\.|{_SUBSTITUTION}|[^"\\])*+"'
_TOKEN = re.compile(
    rf"""(?P<skip>[ \t\f\v]++|\\\n|\#[^\n]*+)
    |(?P<redirect>[0-9]?(?:<<<|<<-?|[<>]&|&>>?|>>|>\||[<>]))
    |(?P<end>&&|\|\||[\n;&|()])
    |(?P<word>(?:'[^']*+'|{_DOUBLE}|\\.|{_SUBSTITUTION}|[^\s'"\\;&|()<>])++)
    |(?P<broken>.)""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(rf"'[^']*+'|{_DOUBLE}|\\.|{_SUBSTITUTION}|\$\w+|.", re.DOTALL)
_QUOTED_PIECE = re.compile(rf"\\.|{_SUBSTITUTION}|\$\w+|.", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_OPENERS, _CLOSERS = ("if", "for", "while", "until", "case", "select", "{"), ("fi", "done", "esac", "}")


@dataclass(frozen=True)
class Word:
    text: str  # with what is not known left as it was written
    is_known: bool = True
    sources: frozenset[range] = frozenset()  # the lines of the assignments that it draws on


@dataclass
class Command:
    lines: range
    words: list[Word] = field(default_factory=list)
    is_redirected: bool = False
    is_conditional: bool = False


class _Variables(dict[str, Word]):
    room = _MOST_EXPANDED

    def expanded(self, reference: str) -> Word | None:
        value = self.get(reference.strip("${}"))
        self.room -= len(value.text) + len(value.sources) if value else 0
        return value if self.room > 0 else None


def split(lines: list[str]) -> list[Command]:
    """A command that only assigns has no words."""
    commands, variables, depth = [], _Variables(), 0
    for command, texts, after in _commands("\n".join(lines) + "\n"):
        while texts and texts[0] in (*_OPENERS, *_CLOSERS, "then", "else", "elif", "do", "!", "function"):
            keyword = texts.pop(0)
            depth = max(0, depth + (keyword in _OPENERS) - (keyword in _CLOSERS))
            if keyword in ("for", "select", "function") and texts:
                variables.pop(texts[0], None)
                texts = texts[1:] if keyword == "function" else []
        command.is_conditional = depth > 0 or after == "||"
        declares = bool(texts) and texts[0] in ("export", "declare", "readonly", "local")
        if declares or all(map(_ASSIGNMENT.fullmatch, texts)):
            for text in texts:
                _assign(text, variables, command, is_certain=not command.is_conditional and after != "&&")
        else:
            command.words = [word for text in texts for word in _expand(text, variables)]
            for text in texts if texts[0] in ("read", "unset") else ():
                variables.pop(text, None)
        commands.append(command)
    return commands


def _commands(script: str) -> Iterator[tuple[Command, list[str], str]]:
    """Each with its words as written, and the operator before it."""
    texts, documents = list[str](), list[str]()
    position = number = 0
    command, redirect, after = None, "", ""
    while token := _TOKEN.match(script, position):
        position, first, number = token.end(), number, number + token[0].count("\n")
        if token.lastgroup == "end":
            if command:
                command.is_redirected |= token[0] == "|"
                yield command, texts, after
            after = token[0] if command or token[0] != "\n" else after
            command, texts, redirect = None, [], ""
            while token[0] == "\n" and documents:
                mark = re.compile(rf"^\t*{re.escape(documents.pop(0))}$", re.MULTILINE).search(script, position)
                end = mark.end() + 1 if mark else len(script)
                first, number, position = number, number + script.count("\n", position, end), end
                yield Command(range(first, number)), [], ""
        elif token.lastgroup == "broken" and not token[0].isspace():
            # From a quotation mark that is never closed, the rest is one unfinished command.
            yield Command(range(command.lines.start if command else first, script.count("\n"))), [], ""
            return
        elif token.lastgroup in ("word", "redirect"):
            command = command or Command(range(first, first))
            command.lines = range(command.lines.start, number + 1)
            if token.lastgroup == "redirect":
                command.is_redirected, redirect = True, token[0]
            elif redirect:
                documents += [re.sub(r"""['"\\]""", "", token[0])] if redirect in ("<<", "<<-") else []
                redirect = ""
            else:
                texts.append(token[0])
    if command:
        yield command, texts, after


def _assign(text: str, variables: _Variables, command: Command, is_certain: bool) -> None:
    if not (assignment := _ASSIGNMENT.fullmatch(text)):
        return
    name, appends, value = assignment.groups()
    words = _expand(f"${{{name}}}{value}" if appends else value, variables, splits=False)
    # "NAME=" may go on with an array's bracket.
    if is_certain and words:
        variables[name] = Word(words[0].text, words[0].is_known, words[0].sources | {command.lines})
    else:
        variables.pop(name, None)


def _expand(text: str, variables: _Variables, splits: bool = True) -> list[Word]:
    texts: list[str | None] = [None]
    is_known, sources = True, set[range]()

    def add(piece: str) -> None:
        texts[-1] = (texts[-1] or "") + piece

    for position, outer in enumerate(_PIECE.findall(text)):
        is_quoted = outer.startswith('"')
        if is_quoted or outer.startswith("'"):
            add("" if is_quoted else outer[1:-1])
            pieces = _QUOTED_PIECE.findall(outer[1:-1]) if is_quoted else []
        else:
            pieces = [outer]
            is_known &= not (splits and outer in ("*", "?", "[", "{")) and not (outer == "~" and position == 0)
        for piece in pieces:
            if piece.startswith("\\") and len(piece) == 2:
                if piece[1] != "\n":
                    add(piece if is_quoted and piece[1] not in '$`"\\' else piece[1])
            elif not piece.startswith(("$", "`")):
                add(piece)
            elif value := variables.expanded(piece):
                is_known &= value.is_known
                sources |= value.sources
                first, *rest = [value.text] if is_quoted or not splits else re.split(r"\s+", value.text)
                is_known &= is_quoted or not splits or not re.search(r"[*?[]", value.text)
                if first:
                    add(first)
                texts += [word or None for word in rest]
            else:
                is_known = False
                add(piece)
    return [Word(text, is_known, frozenset(sources)) for text in texts if text is not None]
