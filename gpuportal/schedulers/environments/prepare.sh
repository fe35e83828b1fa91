#!/bin/bash
# Check, fetch or build one environment, in its own folder on the login node. preparation.py starts this and reads
# "facts", "problem" and "status". "settings.sh" holds the description, and the functions that a job activates it with.
here=$(pwd -P)
scratch=$here/scratch
. ./settings.sh

say() { printf '\n== %s\n' "$*"; }
fact() { printf '%s=%s\n' "$1" "$2" >> "$here/facts"; }
finish() {
    rm -rf "$scratch"
    [ "$1" = 0 ] || rm -rf "$here/env" "$here/env.whole" "$here/$archive_name" "$here/image.sif"
    echo "$1" > "$here/status.new" && mv "$here/status.new" "$here/status"
    exit "$1"
}
fail() { printf '%s\n' "$*" | tee "$here/problem"; finish 1; }

# Another login node may answer the next look, so the sign of life is a file and not a process id.
(
    while [ -d "$here" ] && ((SECONDS < most_seconds)); do
        kill -0 $$ || exit
        touch -c "$here/alive"
        sleep 2
    done
    echo "It was stopped after $((most_seconds / 3600)) hours." > "$here/problem"
    kill -s KILL 0
) &> /dev/null &

mkdir -p "$scratch/tmp"
export TMPDIR=$scratch/tmp

download() {
    say "Downloading $1"
    if command -v curl > /dev/null; then
        curl -gfsSL --retry 3 --connect-timeout 30 --speed-time 120 --speed-limit 1000 -o "$2" "$1"
    else
        wget -nv --tries=3 --timeout=120 -O "$2" "$1"
    fi
}

# The path on this machine for a place. An osdf:/// address names one, with or without its first part.
on_this_machine() {
    local path=${1#*://} candidate
    case $1 in
        file:///*) echo "$path" ;;
        osdf:///*) for candidate in "$path" "/${path#/*/}"; do [ -e "$candidate" ] && echo "$candidate" && break; done ;;
        *://*) ;;
        "~/"*) echo "$HOME/${1:2}" ;;
        *) echo "$1" ;;
    esac
}

# Sets "file" to the source's path here, downloading it to $1. Where the scheduler fetches it, it may stay out of reach.
obtain() {
    file=$(on_this_machine "$source")
    if [[ $source =~ ^https?:// ]]; then
        file=$1
        download "$source" "$file"
        case $?-$shares_files in
            0-*) ;;
            22-* | 8-* | *-true) fail "The login node could not download $source. Check the address." ;;
            *) file= ;;
        esac
    elif [ ! -r "$file" ]; then
        [[ $source == *://* && $shares_files = false ]] || fail "There is no $source on the cluster that you can read."
        file=
    fi
    [ "$file" ] || say "The login node cannot reach $source, so it is not checked. A trial run will test it."
    [ "$file" ]
}

# Its arguments are the command that starts a Python.
probe() {
    say "Starting its Python"
    "$@" - > "$scratch/probed" << 'END' || return
import sys
print("python=%d.%d.%d" % sys.version_info[:3])
if sys.version_info >= (3, 8):
    from importlib import metadata
    known = {(each.metadata["Name"] or "").lower().replace("_", "-"): each for each in metadata.distributions()}
    names = ("torch", "tensorflow", "tensorflow-cpu", "keras", "jax", "lightning", "transformers")
    print("frameworks=" + ", ".join("%s %s" % (name, known[name].version) for name in names if name in known))
END
    grep -aE '^(python|frameworks)=' "$scratch/probed" | tee -a "$here/facts"
    ! grep -qaE '^python=(2|3\.[0-6])\.' "$scratch/probed" || fail "Its Python is too old. Jobs need 3.7 or newer."
}

use_prefix() {
    (gpuportal_activate "$1" && probe "$1/bin/python") || {
        [ -e "$here/status" ] && exit 1
        fail "The Python in $1 does not start. If it needs modules, name them."
    }
}

conda_environments() {
    local base
    [ -r ~/.conda/environments.txt ] && cat ~/.conda/environments.txt
    for base in "${CONDA_EXE%/*/*}" "$(command -v conda | sed 's,/[^/]*/[^/]*$,,')" "$MAMBA_ROOT_PREFIX" \
        {~,~/software,~/opt,~/.local/share}/{{mini,ana}conda{3,},miniforge{3,},mambaforge,{micro,}mamba,conda} ~/.conda; do
        [ "$base" ] && printf '%s\n' "$base" "$base"/envs/*
    done
    conda env list 2> /dev/null | grep -o '/.*'
}

# Sets "prefix". An installation's own environment is the one with a condabin, and is called base.
find_conda() {
    local name names=()
    while read -r prefix; do
        [ -d "$prefix/conda-meta" ] || continue
        [ -d "$prefix/condabin" ] && [[ $prefix != */envs/* ]] && name=base || name=${prefix##*/}
        [ "$name" = "$source" ] && return
        [[ " ${names[*]} " == *" $name "* ]] || names+=("$name")
    done < <(conda_environments)
    ((${#names[@]})) || fail "This account has no conda environment. Have the portal build one, or give its folder."
    fail "No conda environment is named $source. Give its folder, or choose one of: ${names[*]}."
}

# Sets "maker" to a command that makes an environment from a file. All that it downloads goes with the scratch folder.
find_maker() {
    local machine checksum=
    machine=$(uname -m)
    export MAMBA_ROOT_PREFIX=$scratch/root CONDA_PKGS_DIRS=$scratch/root/pkgs XDG_CACHE_HOME=$scratch/cache
    case $machine in
        x86_64) machine=64 checksum=8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd ;;
        aarch64) checksum=e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f ;;
    esac
    # With a home of its own, it adds nothing to the user's list of environments.
    maker=(env HOME="$scratch" "$scratch/bin/micromamba" create --yes)
    [ -r ~/.condarc ] && maker+=(--rc-file ~/.condarc)
    [ -x "$scratch/bin/micromamba" ] && return
    if [ "$checksum" ] && download "$channel/linux-$machine/micromamba-2.9.0-0.tar.bz2" "$scratch/micromamba" &&
        echo "$checksum  $scratch/micromamba" | sha256sum --check --quiet; then
        tar -xjf "$scratch/micromamba" -C "$scratch" bin/micromamba ||
            python3 -m tarfile -e "$scratch/micromamba" "$scratch"
        "$scratch/bin/micromamba" --version > /dev/null && return
    fi
    for prefix in "$(command -v conda | sed 's,/[^/]*/[^/]*$,,')" $(conda_environments); do
        maker=(env CONDA_REGISTER_ENVS=false "$prefix/bin/conda" env create)
        [ "$prefix" ] && [ -x "$prefix/bin/conda" ] && return
    done
    fail "The login node could not download micromamba, and has no conda. See whether it can reach conda-forge."
}

build() {
    find_maker
    # A login node has no GPU, and the solver would take that for a wish for CPU builds.
    [ "$cuda" ] && export CONDA_OVERRIDE_CUDA=${CONDA_OVERRIDE_CUDA:-$cuda}
    say "Installing conda's packages"
    "${maker[@]}" --prefix "$here/env" --file environment.yml ||
        fail "Conda could not install the packages. The end of the log says why."
    if [ -s requirements.txt ]; then
        say "Installing pip's packages"
        # pip brings authorities of its own, which know nothing of a site's proxy.
        for bundle in "$SSL_CERT_FILE" /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/certs/ca-certificates.crt; do
            [ -r "$bundle" ] && export REQUESTS_CA_BUNDLE=${REQUESTS_CA_BUNDLE:-$bundle}
        done
        (gpuportal_activate "$here/env" && python -m pip install --no-cache-dir --progress-bar off -r requirements.txt) ||
            fail "pip could not install the packages. The end of the log says why."
    fi
    prefix=$here/env
}

# Its arguments after the prefix go to conda-pack.
pack() {
    local packed=$1 folder=$here
    shift
    if [ "$destination" ]; then
        folder=$(on_this_machine "$destination")
        [ -d "$folder" ] && [ -w "$folder" ] || fail "$destination is not a folder that you can write to."
    fi
    say "Installing conda-pack"
    find_maker
    printf 'channels: [conda-forge]\ndependencies: [python=3.11, conda-pack=0.9.2]\n' > "$scratch/packer.yml"
    "${maker[@]}" --quiet --prefix "$scratch/packer" --file "$scratch/packer.yml" || fail "conda-pack could not be installed."
    # From a package cache, conda-pack would take back the files that pip has replaced.
    rm -rf "$scratch/root/pkgs"
    say "Packing it"
    fact made "$folder/$archive_name"
    "$scratch/packer/bin/conda-pack" --quiet --compress-level 3 --n-threads 2 --force --prefix "$packed" \
        --output "$folder/$archive_name" "$@" 2> "$scratch/complaints" || {
        cat "$scratch/complaints"
        rm -f "$folder/$archive_name"
        fail "conda-pack could not pack it. The end of the log says why."
    }
    fact disk_kb $(($(du -sk --count-links --apparent-size "$packed" | cut -f1) + $(wc -c < "$folder/$archive_name") / 1024))
}

look_into_archive() {
    say "Reading the archive"
    tar -tvf "$file" > "$scratch/listing" || fail "$source is not a whole tar archive. The end of the log says why."
    grep -qE ' (\./)?([^/ ]+/)?bin/python( |$)' "$scratch/listing" ||
        fail "$source holds no bin/python, so it is not a packed environment. Make it with conda pack."
    fact python "$(grep -oE ' (\./)?([^/ ]+/)?bin/python3\.[0-9]+$' "$scratch/listing" | sed 's/.*python//; q')"
    fact disk_kb $(($(awk '{ kb += int($3 / 1024) + 4 } END { printf "%d", kb }' "$scratch/listing") + $(wc -c < "$file") / 1024))
}

container() {
    local engine python
    engine=$(command -v apptainer || command -v singularity)
    [ "$engine" ] || [ "$shares_files" = false ] ||
        fail "The login node has neither apptainer nor singularity. If a module provides one, name it."
    if [[ ! $source =~ ^(docker|oras):// ]]; then
        obtain "$here/image.sif" || return
    elif [ "$shares_files" = true ]; then
        say "Pulling $source"
        file=$here/image.sif
        APPTAINER_CACHEDIR=$scratch/cache SINGULARITY_CACHEDIR=$scratch/cache "$engine" pull "$file" "$source" ||
            fail "The image could not be pulled. The end of the log says why."
    else
        say "The node pulls $source, so it is not checked here. A trial run will test it."
        return
    fi
    if [ "$shares_files" = true ]; then fact image "$file"; elif [ -f "$file" ]; then fact disk_kb $(($(wc -c < "$file") / 1024)); fi
    for python in ${engine:+python3 python} ""; do
        [ "$python" ] && probe "$engine" exec "$file" $python && fact command $python && break
    done
    [ "$python" ] || [ "$shares_files" = false ] || fail "The image gave no Python. The end of the log says why."
    [ "$python" ] || say "The login node could not start the image. A trial run will test it."
    [ "$shares_files" = true ] || rm -f "$here/image.sif"
}

if ((${#modules[@]})); then
    say "Loading ${modules[*]}"
    find_modules
    cd "$here" && export TMPDIR=$scratch/tmp
    type module &> /dev/null || fail "This cluster has no module command."
    for name in "${modules[@]}"; do module load "$name" || fail "The module $name could not be loaded. See the log."; done
fi

case $kind in build | packed | container) export PYTHONNOUSERSITE=1 ;; esac
case $kind in
    modules)
        python=$(command -v python3 || command -v python) && probe "$python" || fail "These modules give no Python."
        fact command "${python##*/}"
        ;;
    conda | venv | build)
        if [ "$kind" = build ]; then build; elif [[ $source == */* ]]; then prefix=$(on_this_machine "$source"); else find_conda; fi
        [ -d "$prefix" ] || fail "There is no folder $source on the cluster."
        [ -e "$prefix/bin/python" ] || [ -h "$prefix/bin/python" ] || fail "$prefix has no bin/python."
        use_prefix "$prefix"
        if [ "$pack" = false ]; then
            fact prefix "$prefix"
        elif [ "$kind" = build ]; then
            pack "$prefix" --ignore-missing-files
            rm -rf "$here/env"
        else
            pack "$prefix"
        fi
        ;;
    packed)
        if ! obtain "$scratch/archive"; then :
        elif [ "$shares_files" = false ]; then look_into_archive
        else
            say "Unpacking it"
            gpuportal_unpack "$file" "$here/env" || fail "$source could not be unpacked. The end of the log says why."
            use_prefix "$gpuportal_prefix"
            fact prefix "$gpuportal_prefix"
        fi
        ;;
    container) container ;;
esac
say "Done"
finish 0
