"""Take package installs out of shell code, since they would change the user's environment on the cluster."""

import re

# Shell code up to the next separator that is not quoted.
_COMMAND = re.compile(
    r"""(?: (?<!\S)\#[^\n]* | '[^']*' | "(?:\\.|[^"\\])*+" | \\. | \$\([^()]*\) | \{[^\s{}][^{}\n]*\}
          | [<>]& | &> | [^;&|()\n] )++""",
    re.VERBOSE | re.DOTALL,
)
_LEAD = re.compile(r"\s*(?:(?:if|then|elif|else|do|while|until|time|!|\{)\s+)*+")
_INSTALL = re.compile(
    r"""(?:(?:sudo|env|-\S+|\w+=\S*)\s+)*+
        (?: (?:\S+\s+(?:-\w\s+)*?-m\s*|uv\s+|\S*/)?
            (?:pip[\d.]*|pipx|uv|poetry|mim|conda|mamba|micromamba|apt|apt-get|yum|dnf)\s+(?:-\S+\s+)*+(?:env\s+)?
            (?:install|uninstall|update|upgrade|remove|autoremove|purge|create|add|sync)
          | \S+\s+setup\.py\s+(?:install|develop)
          | add-apt-repository | dpkg\s+-i
        )(?!\S)""",
    re.VERBOSE,
)


def without_installs(code: str) -> tuple[str, list[str]]:
    """The code with `true` for each install, or "" if it had nothing else, and the installs."""
    installs = []

    def replace(found: re.Match[str]) -> str:
        command = _LEAD.sub("", found[0], count=1)
        if not _INSTALL.match(command.replace("\\\n", " ")):
            return found[0]
        installs.append(command.strip())
        return found[0].removesuffix(command) + "true "

    rest = _COMMAND.sub(replace, code)
    return "" if installs and re.fullmatch(r"(?:true|#.*|[\s;&|])*+", rest) else rest, installs
