"""Mark off a script's own output from whatever the login shell prints around it."""

import math
import secrets

# Every login shell, csh and fish included, reads this alike. The script follows on standard input.
BOOTSTRAP = 'IFS= read -r line && eval "$line"'
NOISE_BYTES = 4096


def new_marker() -> str:
    """Unguessable, so that no file's content can imitate it."""
    return secrets.token_hex(16)


def wrap(script: str, marker: str, seconds: float) -> bytes:
    """What to send to BOOTSTRAP. Anything sent afterwards is the script's standard input."""
    # The braces make a script that was cut short a syntax error, and never a shorter `rm -rf`.
    body = f'{{\ncd "$HOME" 2>/dev/null\n{script}\n}}'.encode()
    line = (
        f"printf {marker}; printf {marker} >&2; "
        # Closing a channel does not end its command, so the login node keeps the deadline too.
        f"""timeout -k 2 {math.ceil(seconds)} /bin/sh -c 'eval "$(head -c {len(body)})"'; """
        f"printf {marker}%03d $?; printf {marker}000 >&2\n"
    )
    return line.encode() + body


class Unwrapper:
    """Takes one stream of a wrapped script in pieces of any size, and gives back the part that the script wrote."""

    def __init__(self, marker: str) -> None:
        self.code: int | None = None  # the script's exit status, once it has ended
        self.noise = b""  # the end of what came before the script began
        self._marker = marker.encode()
        self._begun = False
        self._held = b""

    def feed(self, piece: bytes) -> bytes:
        data = self._held + piece
        if not self._begun:
            noise, marker, data = data.partition(self._marker)
            self.noise = noise[-NOISE_BYTES:]
            if not marker:
                self._held = self.noise
                return b""
            self._begun = True
        end = data.find(self._marker)
        if end < 0:
            end = max(0, len(data) - len(self._marker) + 1)  # the last bytes may be the beginning of a marker
        else:
            digits = data[end + len(self._marker) :][:3]
            if len(digits) == 3 and digits.isdigit():
                self.code = int(digits)
        self._held = data[end:][:NOISE_BYTES]
        return data[:end]
