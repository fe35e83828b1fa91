"""The script that reads what is new in many job folders at once, and the reader of its output."""

import re
from collections.abc import Mapping

from gpuportal.schedulers.values import Growth

Offsets = Mapping[str, Mapping[str, int]]

FILES_PER_KIND = 2000  # in one job folder, so that no job can make the answer too long for the others
RESULT_BYTES = 64 << 10
# Of one journal at a time: enough for whole lines, and little enough to leave room for logs and be stored quickly.
JOURNAL_BYTES = 256 << 10

_PATH = r"starts/[0-9]{1,9}/(?:journal-[0-9]{1,9}\.jsonl|log-[0-9]{1,9}\.txt|result\.json)"
_HEADER = re.compile(rf"(\d{{1,18}}) (\S+)/({_PATH})\n".encode())
_HEADER_BYTES = 640

# A process is started for each file that has grown, and none for a file or a folder that has not.
_FUNCTIONS = """
export LC_ALL=C

is_number() { case $1 in "" | *[!0-9]* | ??????????*) return 1; esac; }

# names GLOB PREFIX SUFFIX: plain files that are reached through no link.
names() {
    for folder in $folders; do
        [ -h "$folder/starts" ] && continue
        count=0
        for file in "$folder"/starts/*/$1; do
            [ -f "$file" ] && [ ! -h "$file" ] && [ ! -h "${file%/*}" ] || continue
            start=${file%/*} rank=${file##*/$2}
            is_number "${start##*/}" && { [ -z "$3" ] || is_number "${rank%$3}"; } || continue
            [ $((count += 1)) -le $most ] || break
            echo "$file"
        done
    done
}

# Unlike stat, wc opens each file, which makes NFS ask for its present size.
sizes() {
    set --
    while read -r file; do
        set -- "$@" "$file"
        if [ $# = 200 ]; then wc -c "$@"; set --; fi
    done
    [ $# = 0 ] || wc -c "$@"
}

# Lines of "BYTES-NEW OFFSET FILE", smallest first. The sort puts each file's known offset just before its size.
grown() {
    { printf '%s\\n' "$known"; names "$@" | sizes; } | sort -s -b -k 2,2 | while read -r number file is_known; do
        if [ "$is_known" ]; then last=$file last_offset=$number; continue; fi
        [ "$file" = "$last" ] && offset=$last_offset || offset=0
        [ "$file" != total ] && [ "$number" -gt $offset ] && echo $((number - offset)) $offset "$file"
    done | sort -n
}

# send LEAST MOST LINES: what a file leaves of its equal share of the budget goes to the larger ones after it.
send() {
    least=$1 each=$2 left=0
    for word in $3; do left=$((left + 1)); done
    left=$((left / 3))
    [ $left = 0 ] && return
    while read -r new offset file; do
        take=$(((budget + left - 1) / left))
        take=$((take > least ? take : least))
        for bound in $new $each $budget; do take=$((take < bound ? take : bound)); done
        budget=$((budget - take)) left=$((left - 1))
        echo "$marker$((offset + new)) $file"
        [ $take = 0 ] || dd if="$file" bs=64K skip=$offset count=$take status=none \\
            iflag=skip_bytes,count_bytes,nofollow,nonblock
    done <<END
$3
END
}
"""


def script(offsets: Offsets, budget: int, marker: str) -> str:
    """The folders must have passed `check_folder`."""
    known = "\n".join(
        f"{offset:d} {folder}/{path} known"
        for folder, files in offsets.items()
        for path, offset in files.items()
        if re.fullmatch(_PATH, path)
    )
    # Results are listed first. The runner writes one last, so the sizes that are taken afterwards are final.
    return f"""{_FUNCTIONS}
        folders='{" ".join(offsets)}' known='{known}' last=
        budget={budget:d} marker={marker} most={FILES_PER_KIND}
        send {RESULT_BYTES} {RESULT_BYTES} "$(grown result.json)"
        send {JOURNAL_BYTES} {JOURNAL_BYTES} "$(grown 'journal-*.jsonl' journal- .jsonl)"
        send 0 $budget "$(grown 'log-*.txt' log- .txt)"
        exit 0
    """


def limit(offsets: Offsets, budget: int) -> int:
    """Room for the data and the headers, with a hundred folders' worth of them at the very most."""
    return budget + min(len(offsets), 100) * 3 * FILES_PER_KIND * _HEADER_BYTES


def parse(output: bytes, offsets: Offsets, marker: str) -> dict[str, list[Growth]]:
    found: dict[str, list[Growth]] = {folder: [] for folder in offsets}
    for part in output.split(marker.encode())[1:]:
        header = _HEADER.match(part)
        if header is None or (folder := header[2].decode(errors="replace")) not in found:
            continue
        size, path = int(header[1]), header[3].decode()
        offset = offsets[folder].get(path, 0)
        if size > offset:
            found[folder].append(Growth(path, offset, size, part[header.end() :][: size - offset]))
    for growths in found.values():
        # By start, and within one the journals, then the logs, then the result.
        growths.sort(key=lambda growth: (int(growth.path.split("/")[1]), growth.path))
    return found
