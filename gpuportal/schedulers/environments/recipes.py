"""Read an environment.yml or a requirements.txt, as made on any computer, into what a Linux node can install."""

import re
from dataclasses import dataclass

import yaml

PYTHON = "3.11"
# Of a YAML file with its aliases written out: its characters, and _ENTRY_WEIGHT more for each entry.
_HEAVIEST, _ENTRY_WEIGHT = 2 << 20, 100
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
# An export lists its own system's packages and builds. These exist on macOS or Windows alone.
_FOREIGN = re.compile(
    r"vc|vc14_runtime|vcomp14|vs20\d\d_runtime|ucrt|pywin32(-ctypes)?|pypiwin32|pywinpty|winpty|wincertstore|icc_rt"
    r"|win[-_]inet[-_]pton|m2w64-.*|msys2-.*|libwinpthread|(console|powershell)_shortcut|windows-curses|tensorflow-intel"
    r"|appnope|pyobjc.*|python\.app|libcxx(-devel)?|cctools|ld64|.*_(osx|win)-(arm)?64|tensorflow-(metal|deps)"
)
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_REQUIREMENT = re.compile(rf"{_NAME}\s*+(\[[^\]]*\])?\s*+(\(?\s*(===?|[<>]=?|[~!]=).*|@\s*[\w+]+://.*|;.*|--hash.*)?")
_EXPORTED = re.compile(rf"(?<![\w.-])({_NAME})==?([^=\s]+)=(\S+)")
_INDEX = r"(?:-[if]|--(?:index-url|extra-index-url|find-links))"
_OPTION = re.compile(
    rf"({_INDEX}|--(trusted-host|(no|only)-binary|use-feature))[\s=]*+\S+"
    r"|--(pre|prefer-binary|no-index|require-hashes)"
)


@dataclass(frozen=True)
class Recipe:
    """The texts of an environment.yml with no pip section and of a requirements.txt, and what was changed in them."""

    conda: str
    pip: str
    name: str = ""
    notes: tuple[str, ...] = ()


def read(text: str, python: str = "") -> Recipe:
    """`python` is the version for a file that names none. Raises ValueError, worded for the user."""
    text = re.sub(r"\r\n?", "\n", text.translate(_INVISIBLE)).rstrip("\x1a")
    text = re.sub(r"(?m)^```.*", "", text)  # as pasted from a README
    if not re.sub(r"#.*", "", text).strip():
        raise ValueError("Choose an environment.yml or a requirements.txt, or type the packages, one on each line.")
    if re.search(r"(?m)^[^\S\n]*@EXPLICIT", text):
        raise ValueError("This lists one system's files. Make the file with “conda env export --from-history”.")
    if re.search(r"(?m)^[^\S\n]*\[(project|build-system|tool\.|packages\])", text):
        raise ValueError("This is a TOML file. Give a requirements.txt, such as the output of “pip freeze”.")
    if re.search(r"""(?m)^[ \t{]*["']?(name|channels|dependencies)["']?\s*:""", text):
        document = _document(text)
    else:
        document = _list(text)
    return _recipe(document, python)


class _Loader(yaml.BaseLoader):
    """Makes only text, so python 3.10 does not become 3.1. With aliases, a small file can stand for gigabytes."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._weight = 0
        self._weights: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        before, node = self._weight, super().compose_node(parent, index)
        own = _ENTRY_WEIGHT + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        self._weight += self._weights.get(node, own)
        self._weights.setdefault(node, self._weight - before)
        if self._weight > _HEAVIEST:
            raise yaml.MarkedYAMLError(problem="it has too many entries. List only the packages that the job needs")
        return node


def _document(text: str) -> dict[str, object]:
    try:
        document = yaml.load(re.sub(r"(?m)^[ \t]+", lambda space: space[0].expandtabs(2), text), _Loader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:  # the last two for a bad \U escape
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be read")
        raise ValueError(f"{f'Line {mark.line + 1}' if mark else 'The file'} is not valid YAML: {problem}.") from None
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise ValueError("An environment.yml needs a list of packages under “dependencies:”.")
    return document


def _list(text: str) -> dict[str, object]:
    """pip's lines, or those of “conda list --export”, which people also save as requirements.txt."""
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.replace("\\\n", " ").split("\n")]
    lines = [line for line in lines if line]
    if not all(map(_EXPORTED.fullmatch, lines)):
        return {"dependencies": [{"pip": lines}]}
    from_pip = [line for line in lines if line.endswith("=pypi_0")]
    pip = [line.removesuffix("=pypi_0").replace("=", "==") for line in from_pip]
    return {"dependencies": [*(line for line in lines if not line.endswith("=pypi_0")), {"pip": pip}]}


def _recipe(document: dict[str, object], python: str) -> Recipe:
    conda: list[str] = []
    pip: list[str] = []
    notes: list[str] = []
    for item in _items(document["dependencies"]):
        if isinstance(item, dict) and [*item] == ["pip"]:
            pip += _texts(item["pip"], "pip")
        else:
            conda += _texts([item], "dependencies")
    conda, pip = _for_linux(conda, _installable(pip, notes), notes)
    if asked := next((line for line in pip if _name(line) == "python"), None):
        pip.remove(asked)
        conda.append(asked.replace("==", "="))
    if "python" not in map(_name, conda):
        conda.append(f"python={python or PYTHON}")
        notes += [] if python else [f"The file names no Python, so it gets {PYTHON}."]
    elif python:
        notes.append(f"The file names its own Python, so {python} was not used.")
    if pip and "pip" not in map(_name, conda):
        conda.append("pip")
    channels = _texts(document.get("channels"), "channels")
    kept: dict[str, object] = {"channels": channels or ["conda-forge"], "dependencies": conda}
    if isinstance(variables := document.get("variables"), dict):
        kept["variables"] = dict(zip(variables, _texts([*variables.values()], "variables"), strict=True))
    name = document.get("name")
    name = name if isinstance(name, str) and name.isprintable() else ""
    text = yaml.safe_dump(kept, sort_keys=False)
    return Recipe(text, "".join(f"{line}\n" for line in pip), name, tuple(notes))


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _texts(value: object, section: str) -> list[str]:
    if not all(isinstance(item, str) and item.isprintable() for item in _items(value)):
        raise ValueError(f"Each entry under “{section}:” must be one line of text. Check the indentation.")
    return [str(item).strip() for item in _items(value)]


def _name(requirement: str) -> str:
    found = re.match(_NAME, requirement.rpartition("::")[2])
    return found[0].lower() if found else ""


def _installable(lines: list[str], notes: list[str]) -> list[str]:
    kept, unpinned = [], []
    for line in lines:
        if local := re.fullmatch(rf"({_NAME})\s*@\s*file://.*", line):  # as pip freezes a package of conda's
            unpinned.append(local[1])
            kept.append(local[1])
        elif re.fullmatch(r"(-e\s*|--editable[\s=]+)?\./?(\[.*\])?", line):
            notes.append(f"“{line}” was left out. Your project's own code comes with each job.")
        elif remote := re.fullmatch(r"(?:-e\s*|--editable[\s=]+)?((?:git\+\w+|https?)://\S+)", line):
            kept.append(remote[1])
        elif index := re.fullmatch(rf"(\w\S*)\s+({_INDEX}[\s=]++\S+)", line):  # pip would pass over it there
            raise ValueError(f"Put “{index[2][:100]}” on a line of its own. It then holds for all packages.")
        elif _REQUIREMENT.fullmatch(line) or _OPTION.fullmatch(line):
            kept.append(line)
        elif re.match(r"-[rce]|--(requirement|constraint|editable)|[.~/]|file:|[A-Z]:\\", line):
            raise ValueError(f"“{line[:100]}” names a file that the cluster does not have. List its packages here.")
        else:
            raise ValueError(f"“{line[:100]}” is not a requirement. Write lines such as “numpy” or “torch==2.4.1”.")
    if unpinned:
        notes.append(f"These named files on your computer, and get their newest versions: {_listed(unpinned)}.")
    return kept


def _for_linux(conda: list[str], pip: list[str], notes: list[str]) -> tuple[list[str], list[str]]:
    # A line with a marker says for itself where it applies.
    foreign = [line for line in (*conda, *pip) if _FOREIGN.fullmatch(_name(line)) and ";" not in line]
    is_linux = any(re.match(r"ld_impl_linux|_libgcc_mutex", line) for line in conda)
    is_export = len(conda) > 5 and all(map(_EXPORTED.fullmatch, conda))
    if is_linux or not (foreign or is_export):
        return conda, pip
    foreign += [line for line in conda if _name(line).startswith("libgfortran")]  # macOS numbers it apart
    left_out = f", so these were left out: {_listed([*map(_name, foreign)])}" if foreign else ""
    notes.append(f"The file comes from macOS or Windows{left_out}.")
    if any(map(_EXPORTED.fullmatch, conda)):
        notes.append("Its build strings were dropped. If it fails, use “conda env export --from-history”.")
    dropped = set(foreign)
    conda = [_EXPORTED.sub(r"\1=\2", line) for line in conda if line not in dropped]
    return conda, [re.sub(r"^tensorflow-macos", "tensorflow", line) for line in pip if line not in dropped]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
