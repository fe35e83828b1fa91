"""Scripts that bring the outbox of a job without chirp into its job folder.

HTCondor keeps the outbox in its spool while the job is in the queue, and returns it to submits/TOKEN/ when the job
exits. Either copy may be older than the job folder, and several of these scripts may run at once. So nothing is ever
shortened, bytes are written at their own offsets, and all but logs and journals appear by a rename.
"""

from collections.abc import Sequence

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.htcondor.submit_file import EVENT_LOG
from gpuportal.schedulers.values import Handle

UNREADABLE = 94  # HTCondor has saved the outbox where this account cannot read it
UNFINISHED = 95  # the next call goes on from where this one stopped
SECONDS = 25  # for all the scripts of one round trip
EXECUTING = "gpuportal: executing without chirp"

# Run once, before any number of the scripts below.
FUNCTIONS = rf"""
export LC_ALL=C
deadline=$(($(date +%s) + {SECONDS}))

# A full disk is a failure. A source that HTCondor has just replaced is not.
stop() {{ [ "$source" -ef . ] || exit {UNFINISHED}; exit 1; }}
still_there() {{ [ "$source" -ef . ] || exit {UNFINISHED}; }}
is_plain() {{ [ -f "$1" ] && [ ! -h "$1" ]; }}
is_folder() {{ [ -d "$1" ] && [ ! -h "$1" ]; }}
size() {{ if [ -f "$1" ]; then wc -c < "$1"; else echo 0; fi; }}

in_time() {{
    left=$((deadline - $(date +%s)))
    [ $left -gt 0 ] || exit {UNFINISHED}
    timeout $left "$@"
    case $? in 0) ;; 124) exit {UNFINISHED} ;; *) stop ;; esac
}}

# grow FROM TO: add what TO lacks.
grow() {{
    is_plain "$1" && [ ! -h "$2" ] || return 0
    have=$(size "$2")
    [ -e "$2" ] && [ "$(size "$1")" -le "$have" ] && return 0
    if [ "$moving" ]; then mv -fT "$1" "$2" || stop; return; fi
    in_time dd if="$1" of="$2" bs=1M skip="$have" seek="$have" conv=notrunc,fsync status=none \
        iflag=skip_bytes,nofollow oflag=seek_bytes,nofollow
}}

grow_tree() (
    mkdir -p "$2" || stop
    for child in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if is_folder "$child"; then grow_tree "$child" "$2/${{child##*/}}" || exit
        else grow "$child" "$2/${{child##*/}}"; fi
    done
)

# publish PATH: a file or a tree that never changes.
publish() {{
    [ -e "$job/$1" ] || [ -h "$job/$1" ] || [ -h "$1" ] || [ ! -e "$1" ] && return 0
    draft=$1
    if [ ! "$moving" ]; then
        draft=$job/incoming/spool-$(echo "$1" | tr / -)
        (if [ -d "$1" ]; then grow_tree "$1" "$draft"; else grow "$1" "$draft"; fi)
        status=$?
        [ $status = 0 ] || [ -e "$job/$1" ] || exit $status  # another merge may have finished the draft
        still_there
    fi
    mv -T "$draft" "$job/$1" 2>/dev/null || {{ [ -e "$job/$1" ] && rm -rf "$draft"; }} || stop
}}

# The list of the script's files is as new as the journal beside it.
replace_listing() {{
    is_plain $1/files.json && [ "$(size $1/journal-0.jsonl)" -ge "$(size "$job/$1/journal-0.jsonl")" ] || return 0
    [ "$(cksum < $1/files.json)" = "$(cksum < "$job/$1/files.json")" ] && return 0
    cp $1/files.json "$job/incoming/spool-$$" && mv -fT "$job/incoming/spool-$$" "$job/$1/files.json"
}} 2>/dev/null

checkpoints() {{ ls "$1" 2>/dev/null | grep -xE '[0-9]+(-[0-9]+){{1,3}}'; }}

# HTCondor returns an outbox on top of the last, so this may be left over from a transfer that broke off.
is_whole() {{ [ ! "$moving" ] || grep -qxF "$1" {launcher.CONTENTS} 2>/dev/null; }}

# merge OUTBOX: checkpoints before the journals that announce them, and a result last of all.
merge() {{
    source=$1
    cd "$source" || exit {UNFINISHED}
    for name in starts checkpoints incoming work; do
        [ ! -h "$job/$name" ] && mkdir -p "$job/$name" || stop
    done
    own=$(checkpoints checkpoints)
    for name in $own; do
        [ -e "$record/brought/$name" ] && continue  # and perhaps pruned since
        is_whole checkpoints/$name || continue
        publish checkpoints/$name
        mkdir -p "$record/brought/$name"
    done
    for number in $(ls starts 2>/dev/null | grep -xE '[0-9]{{1,9}}'); do
        start=starts/$number
        [ -h "$job/$start" ] || [ -e "$job/$start/result.json" ] && continue
        still_there
        [ -d "$job/$start" ] || mkdir -p "$job/$start" || stop
        replace_listing $start
        for file in $start/log-*.txt $start/journal-*.jsonl; do grow "$file" "$job/$file"; done
        is_plain $start/result.json && is_whole $start/result.json || continue
        for path in work/$number $start/model.tar.gz $start/outputs.tar.gz; do publish $path; done
        still_there
        publish $start/result.json
    done
    still_there
}}

# As the runner would, if it could reach the job folder. Every start is sent a copy of what stays.
prune() {{
    cd "$job" || return
    most=$(grep -oE '"keep_checkpoints": *[0-9]+' spec.json | tr -dc 0-9)
    # The newest may be damaged, so nothing goes until the outbox has a checkpoint to go on from.
    [ "${{most:-0}}" -gt 0 ] && [ "$own" ] && is_folder checkpoints || return 0
    names=$(checkpoints checkpoints | sort -t - -k 3,3nr -k 1,1nr -k 4,4nr -k 2,2nr)
    kept=$(echo "$names" | head -n "$most"; checkpoints keep; echo "$own")
    kept=$(for name in $kept; do
        echo $name
        head -c 1M checkpoints/$name/manifest.json | tr -d ' \n' | grep -oE '"needs":[^]]*' | grep -oE '[0-9-]+'
    done 2>/dev/null)
    for name in $(echo "$names" | grep -vxF -e "$kept"); do
        mv -T checkpoints/$name incoming/pruned-$name && rm -rf incoming/pruned-$name
    done 2>/dev/null
    return 0
}}
"""


def event_log(handle: Handle) -> str:
    return f"{handle.folder}/{receipts.folder(handle)}/{EVENT_LOG}"


def unstarted(handles: Sequence[Handle]) -> str:
    """A script that prints the paths of those event logs that tell of no start."""
    paths = "".join(f"{event_log(handle)}\n" for handle in handles)
    return f"xargs grep -sL -D skip -- '^001 ' <<'END'\n{paths}END"


def saved(handle: Handle) -> str:
    """A script that merges the spool's outbox. It prints EXECUTING if a start without chirp seems to be under way."""
    number = int(handle.id)
    return f"""{_enter(handle)}
        events=$record/{EVENT_LOG} direct=0
        grep -q checkpoint_exit_code job.sub 2>/dev/null || exit 0
        # A start with chirp takes over what earlier ones left in the outbox, and writes down how many there have been.
        [ -f "$record/direct" ] && direct=$(head -c 20 "$record/direct" | tr -dc 0-9)
        [ -f "$events" ] && [ "$(grep -c '^001 ' "$events")" -le "${{direct:-0}}" ] && exit 0

        last=$(grep -E '^0(04|05|07|09|12|24) |^040 .* (Started|Finished) transferring input' "$events" | tail -n 1)
        case $last in *Finished*) executing=1; echo '{EXECUTING}' ;; *) executing= ;; esac

        spool=$(condor_config_val SPOOL)/{number % 10000}/0/cluster{number}.proc0.subproc0
        if [ ! -f "$spool/{launcher.OUTBOX}/{handle.token}" ]; then
            [ -f "$events" ] && ! grep -q 'Finished transferring output' "$events" && exit 0
            # HTCondor replaces the outbox by two renames.
            [ -r "$spool" ] && [ -d "$spool.swap" ] && exit {UNFINISHED}
            exit {UNREADABLE}
        fi
        merge "$spool/{launcher.OUTBOX}"
        # What came back with an earlier exit would pile up, and the spool has all of it.
        for name in $(checkpoints "$record/{launcher.OUTBOX}/checkpoints"); do
            [ -e checkpoints/$name ] || [ ! "$executing" ] || rm -rf "$record/{launcher.OUTBOX}/checkpoints/$name"
        done
        # Removing a checkpoint while it is being sent to a node would hold the job.
        [ ! "$executing" ] || prune
    """


def returned(handle: Handle) -> str:
    """A script that merges the outbox of a job that has exited. After any other end, that copy may be partial."""
    return f"""{_enter(handle)}
        is_folder "$record/{launcher.OUTBOX}" || exit 0
        moving=1
        if [ -d "$record/{launcher.OUTBOX}/starts" ]; then
            merge "$record/{launcher.OUTBOX}"
            prune
        fi
        cd "$job" && rm -rf "$record/{launcher.OUTBOX}" "$record/{launcher.FEED}" incoming/spool-*
        exit 0
    """


def _enter(handle: Handle) -> str:
    return f"""
        cd -P -- {handle.folder} 2>/dev/null || exit 0
        job=$PWD record=$PWD/{receipts.folder(handle)} moving=
    """
