"""Turn a prepared environment into a request's setup lines, its transfers and its container."""

import dataclasses
import shlex
from collections.abc import Sequence

from gpuportal.schedulers import launcher, places
from gpuportal.schedulers.environments.description import Description, Found, Kind
from gpuportal.schedulers.values import Request

# The preparation uses these too, so it tests what a job will do. A node needs no conda for them.
FIND_MODULES = """\
# "module" is a function, which only a login shell defines.
for gpuportal_file in /etc/profile ~/.bash_profile ~/.profile ~/.bashrc; do
    type module &> /dev/null && break
    gpuportal_path=$PATH
    [ ! -r "$gpuportal_file" ] || . "$gpuportal_file" < /dev/null &> /dev/null || true
    PATH=$PATH:$gpuportal_path
done
"""
ACTIVATE = """\
gpuportal_activate() {
    if [ ! -x "$1/bin/python" ]; then
        echo "gpuportal: $HOSTNAME has no $1/bin/python. It was removed, or this machine does not see that folder."
        return 1
    fi
    unset PYTHONHOME
    if [ -e "$1/pyvenv.cfg" ]; then
        [ ! -r "$1/bin/activate" ] || . "$1/bin/activate"
        export VIRTUAL_ENV=$1 PATH=$1/bin:$PATH
        return
    fi
    export CONDA_PREFIX=$1 CONDA_DEFAULT_ENV=${1##*/} PATH=$1/bin:$PATH
    [ ! -s "$1/conda-meta/state" ] || eval "$("$1/bin/python" -c 'import json, shlex, sys
for pair in json.load(open(sys.argv[1])).get("env_vars", {}).items():
    print("export", shlex.quote("%s=%s" % pair))' "$1/conda-meta/state")"
    local script
    for script in "$1"/etc/conda/activate.d/*.sh; do [ ! -r "$script" ] || . "$script"; done
    return 0
}
"""
UNPACK = """\
# Sets gpuportal_prefix. The archive may have a top folder.
gpuportal_unpack() {
    [ -e "$2.whole" ] || { rm -rf "$2" && mkdir "$2" && tar -xof "$1" -C "$2"; } || return
    for gpuportal_prefix in "$2" "$2"/*; do [ -e "$gpuportal_prefix/bin/python" ] && break; done
    if [ ! -e "$gpuportal_prefix/bin/python" ]; then
        echo "gpuportal: the archive holds no bin/python, so it is not a packed environment."
        return 1
    fi
    [ -e "$2.whole" ] || [ ! -e "$gpuportal_prefix/bin/conda-unpack" ] ||
        "$gpuportal_prefix/bin/python" "$gpuportal_prefix/bin/conda-unpack" || return
    : > "$2.whole"
}
"""
_ISOLATE = "export PYTHONNOUSERSITE=1  # or packages in ~/.local would win\n"


def apply(request: Request, description: Description, found: Found) -> Request:
    setup = module_lines(description.modules)
    if description.kind in (Kind.BUILD, Kind.PACKED, Kind.CONTAINER):
        setup += _ISOLATE
    if found.archive:
        name = shlex.quote(f"./{places.name_of(found.archive)}")
        setup += f'{UNPACK}{ACTIVATE}gpuportal_unpack {name} "$PWD/.gpuportal-environment" || exit {launcher.BROKEN}\n'
        setup += f'rm -f {name}\ngpuportal_activate "$gpuportal_prefix" || exit {launcher.BROKEN}\n'
    elif found.prefix:
        setup += f"{ACTIVATE}gpuportal_activate {shlex.quote(found.prefix)} || exit {launcher.BROKEN}\n"
    return dataclasses.replace(
        request,
        setup=setup,
        python="python" if found.archive or found.prefix else found.command,
        container=found.image,
        transfers=(*request.transfers, found.archive) if found.archive else request.transfers,
        disk_mb=request.disk_mb + found.disk_mb,
    )


def module_lines(modules: Sequence[str]) -> str:
    return FIND_MODULES + "".join(f"module load {shlex.quote(name)}\n" for name in modules) if modules else ""
