"""A project's archive or folder gives the same files however it was packed, or a refusal that names the cause."""

import gzip
import io
import os
import random
import stat
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib

import pytest
from django.core.exceptions import ValidationError

from jobs.intake import archives, trees
from jobs.intake.uploads import TOO_LARGE, Upload

PROJECT = {"train.py": b"import model\n", "model/__init__.py": b"", "données/é.csv": b"1,2\n"}
NOISE = random.Random(0).randbytes(20_000)


def tar(members, compression="", **options):
    """A member's value is its content, or the fields of its header."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}", **options) as archive:
        for name, value in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            for field, setting in (value if isinstance(value, dict) else {"size": len(value)}).items():
                setattr(info, field, setting)
            archive.addfile(info, None if isinstance(value, dict) else io.BytesIO(value))
    return packed.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED, **fields):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)
            for field, setting in fields.items():
                setattr(info, field, setting)
            archive.writestr(info, content, method)
    return packed.getvalue()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def unpack(data, most_bytes=1 << 20, most_files=50):
    return archives.unpack(Upload.of("code", data), most_bytes, most_files)


def contents(unpacked):
    assert all(file.size == len(file.read()) for file in unpacked.files)
    return {file.name: file.read() for file in unpacked.files}


def refusal(data, code=None, **limits):
    with pytest.raises(ValidationError) as caught:
        unpack(data, **limits)
    assert caught.value.code == code
    return caught.value.message


@pytest.fixture(params=["zip", "tar"])
def take(request):
    return {"zip": lambda m: unpack(zipped(m)), "tar": lambda m: unpack(tar(m))}[request.param]


@pytest.mark.parametrize(
    ("prefix", "top"), [("", ""), ("./", ""), ("my code/", "my code"), ("./a//", "a"), ("a\\", "a")]
)
def test_a_top_folder_and_clutter_change_nothing(take, prefix, top):
    clutter = ["__MACOSX/a/._train.py", ".DS_Store", "._a"]
    clutter += [prefix + name for name in ("Thumbs.db", ".git/HEAD", "m/__pycache__/x.pyc", "Icon\r")]
    members = {prefix + name.replace("é", "e\u0301"): content for name, content in PROJECT.items()}
    unpacked = take({**dict.fromkeys(clutter, b"x"), **members})
    assert (contents(unpacked), unpacked.top, unpacked.notes) == (PROJECT, top, [])


@pytest.mark.parametrize(
    "names", [["pkg/__init__.py", "pkg/a.py"], ["train.py"], ["a/x", "b/x"], ["a/x", ".gitignore"]]
)
def test_a_package_or_one_of_several_is_no_top_folder(take, names):
    unpacked = take(dict.fromkeys(names, b""))
    assert (set(contents(unpacked)), unpacked.top, unpacked.notes) == (set(names), "", [])


@pytest.mark.parametrize(
    "command",
    [
        *(f"tar -c{flag}f - p" for flag in ("", "z")),
        "tar -cf - --format=v7 -C p .",
        "tar -cf - --format=pax --sparse p p/train.py",
        "cd p && git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a && git archive HEAD",
        "cd p && git init -q && git add . && git archive --format=zip --prefix=p-1/ $(git write-tree)",
    ],
)
def test_what_real_programs_pack(tmp_path, command):
    expected = {**PROJECT, "run.sh": b"ls\n"}
    for name, content in expected.items():
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "p" / name).write_bytes(content)
    (tmp_path / "p/soft.sh").symlink_to("run.sh")
    (tmp_path / "p/hard.py").hardlink_to(tmp_path / "p/train.py")
    data = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
    assert archives.is_archive(Upload.of("download", data))
    unpacked = unpack(data)
    assert contents(unpacked) == {**expected, "soft.sh": b"ls\n", "hard.py": PROJECT["train.py"]}


@pytest.mark.parametrize("compression", ["bz2", "xz"])
def test_other_compressions(compression):
    assert contents(unpack(tar(PROJECT, compression))) == PROJECT


@pytest.mark.parametrize(("encoding", "is_guess"), [("utf-8", False), ("cp437", True), ("cp850", True)])
def test_zip_names_without_the_utf8_flag(encoding, is_guess):
    raw = "café.py".encode(encoding)
    unpacked = unpack(zipped({"Q" * len(raw): b"1"}).replace(b"Q" * len(raw), raw))
    assert contents(unpacked) == {"café.py": b"1"}
    assert any("“café.py”" in note for note in unpacked.notes) == is_guess


def test_a_zip_name_given_again_in_unicode():
    raw, name = "数据.py".encode("gbk"), "数据.py".encode()
    extra = struct.pack("<HHBL", 0x7075, 5 + len(name), 1, zlib.crc32(raw)) + name
    unpacked = unpack(zipped({"QQQQ.py": b"1"}, extra=extra).replace(b"QQQQ.py", raw))
    assert (contents(unpacked), unpacked.notes) == ({"数据.py": b"1"}, [])


def test_links_become_copies_and_what_is_left_out_is_noted():
    members = {"p/last": link("now/../v2/w"), "p/now": link("runs/v2"), "p/runs/v2/w": b"2", "p/runs/v2/x": link("w")}
    unpacked = unpack(tar({**members, "p/gone": link("nothing"), "p/out": {"type": tarfile.DIRTYPE}}))
    assert contents(unpacked) == dict.fromkeys(["last", "now/w", "now/x", "runs/v2/w", "runs/v2/x"], b"2")
    assert [note.partition(": ")[2] for note in unpacked.notes] == ["“out”.", "“gone”.", "“last”, “now”, “runs/v2/x”."]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        *(
            ([name], f"“{name}” would land outside")
            for name in ("/etc/x", "../x", "a/../../x", "..\\x", ".git/../../x")
        ),
        *(([name], f"“{name}” would land outside") for name in ("C:\\x", "c:x", "./C:/x", "\\\\host\\x")),
        (["a\nb"], "“a\\nb” has a control character"),
        (["a/" + "é" * 128], "255 bytes"),
        (["a/" * 500 + "b"], "1,000 bytes"),
        (["a", "a/b/c"], "“a” is both a file and a folder"),
        (["a/b/c", "a"], "“a” is both a file and a folder"),
        (["é", "./e\u0301"], "“é” is there twice"),
        (["."], "a file with no name"),
        ([], "is empty"),
        ([".DS_Store"], "no files apart from “.DS_Store”"),
    ],
)
def test_bad_names_are_refused(take, names, message):
    with pytest.raises(ValidationError) as caught:
        take({name: bytes([number]) for number, name in enumerate(names)})
    assert message in caught.value.message


def test_the_same_file_twice_is_no_mistake(take):
    assert contents(take({"a": b"1", "./a": b"1"})) == {"a": b"1"}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"p/l": link("/etc/passwd")}, "“p/l” is a link to “/etc/passwd”, outside"),
        ({"p/l": link("../../x")}, "“p/l” is a link to “../../x”, outside"),
        ({"p/l": link("../data")}, "“p/l” is a link to “../data”, outside"),
        ({"p/l": link("../x", tarfile.LNKTYPE)}, "“p/l” is a link to"),
        ({"l": link("p/q/up/../.."), "p/q/up": link("..")}, "“l” is a link to"),
        ({"p/l": link("m"), "p/m": link("l")}, "“p/l” is a link that leads back"),
        ({"p/l": link(".")}, "“p/l” is a link that leads back"),
        ({"p/l": link("q"), "p/l/x": b""}, "“p/l” is both a file and a folder"),
        ({"./p/a": link("b")}, "“p/a” is there twice"),
        ({"p/null": {"type": tarfile.CHRTYPE}}, "“p/null” is a device"),
        ({"p/pipe": {"type": tarfile.FIFOTYPE}}, "“p/pipe” is a device"),
    ],
)
def test_bad_links_and_devices_are_refused(members, message):
    assert message in refusal(tar({"p/a": b"1", **members}))


def test_zip_members_that_cannot_be_used():
    assert "“l” is a link to “/etc”" in refusal(zipped({"l": b"/etc"}, external_attr=stat.S_IFLNK << 16))
    assert "“d” is a device" in refusal(zipped({"d": b""}, external_attr=stat.S_IFBLK << 16))
    assert "other than Deflate" in refusal(zipped({"a": b"1"}, zipfile.ZIP_BZIP2))
    assert "“a\\x00b” has a control" in refusal(zipped({"aQb": b"1"}).replace(b"aQb", b"a\0b"))
    locked = bytearray(zipped({"a": b"1"}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    assert "“a” is encrypted" in refusal(bytes(locked))


@pytest.mark.parametrize("pack", [zipped, tar])
def test_the_limits_are_exact_and_stated(pack):
    data = pack({"a": bytes(1024), "b": bytes(1024), ".git/pack": bytes(9000)})
    assert len(unpack(data, 2048, 2).files) == 2
    assert "more than the 2 kB" in refusal(data, TOO_LARGE, most_bytes=2047)
    assert "more than the 1 files" in refusal(data, TOO_LARGE, most_files=1)


def test_copies_count():
    data = tar({"d/a": bytes(1024), "l": link("d"), "h": link("d/a", tarfile.LNKTYPE)})
    assert "2.5 kB" in refusal(data, TOO_LARGE, most_bytes=2560)
    assert "2 files" in refusal(data, TOO_LARGE, most_files=2)


def test_a_declared_size_is_not_believed():
    data = bytearray(zipped({"a": bytes(5000)}))
    struct.pack_into("<L", data, data.index(b"PK\x01\x02") + 24, 10)
    assert "corrupt" in refusal(bytes(data), most_bytes=100)
    sparse = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 50)}
    assert "1 MB" in refusal(tar({"a": {"pax_headers": sparse}}), TOO_LARGE)


def test_the_work_on_what_is_not_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(trees, "SPARE_MEMBERS", 100)
    doubling = {f"d{level}/{side}": link(f"../d{level + 1}") for level in range(30) for side in "ab"}
    for data in (zipped({f".git/{number}": b"" for number in range(200)}), tar(doubling), tar({"a/" * 400 + "b": b""})):
        assert "more than 150 members" in refusal(data, TOO_LARGE)
    assert "counting clutter" in refusal(tar({".git/x": bytes(20 << 20)}, "gz", compresslevel=1), TOO_LARGE)
    assert "header" in refusal(tar({"a": {"pax_headers": {"comment": "x" * 100_000}}}), TOO_LARGE)
    monkeypatch.setattr(archives, "MOST_CPU_SECONDS", -1)
    assert "takes more than" in refusal(zipped(PROJECT), TOO_LARGE)


def test_contents_take_neither_memory_nor_descriptors():
    data = zipped({"big": bytes(16 << 20), **{f"{number}": b"%d" % number for number in range(100)}})
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    tracemalloc.start()
    try:
        unpacked = unpack(data, 32 << 20, 200)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert len(os.listdir("/dev/fd")) <= before + 1  # noqa: PTH208
    assert unpacked.files[0].read() == b"0"
    del unpacked
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.django_db
def test_a_kept_archive_unpacks_and_its_files_can_be_stored():
    blob = Upload.of("code.zip", zipped(PROJECT)).store()
    unpacked = archives.unpack(Upload("code.zip", blob.size, blob), 1000, 10)
    assert {file.name: file.store().path.read_bytes() for file in unpacked.files} == PROJECT


@pytest.mark.parametrize("kind", ["zip", "gz", "bz2", "xz"])
def test_damage_never_gives_other_files(kind):
    members = {"a": NOISE[:3000], "b": NOISE[3000:6000]}
    data = zipped(members) if kind == "zip" else tar(members, kind)
    for end in (20, 600, len(data) // 2, len(data) - 1):
        assert "truncated or corrupt" in refusal(data[:end])
    for at in (100, len(data) // 3, len(data) - 200):
        assert "corrupt" in refusal(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize(("offset", "value"), [(32, 200), (38, 0x10)], ids=["comment length", "attributes"])
def test_a_damaged_zip_index_hides_no_file(offset, value):
    data = bytearray(zipped(PROJECT))
    data[data.index(b"PK\x01\x02") + offset] = value
    assert "corrupt" in refusal(bytes(data))


def test_a_plain_tar_that_ends_early_or_has_a_bad_header():
    data = tar({"a": bytes(512), "b": b"2"}, format=tarfile.USTAR_FORMAT)
    damaged = [data[:end] for end in (300, 512, 700, 1024, 1100)]
    damaged += [b"c" + data[1:], data[:1024] + b"c" + data[1025:], data[:1024] + bytes(512) + data[1536:]]
    damaged.append(tar({".git/a": {"size": -512}}, format=tarfile.GNU_FORMAT))
    for each in damaged:
        assert "truncated or corrupt" in refusal(each)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"7z\xbc\xaf\x27\x1c\0\x04", "a 7z archive"),
        (b"Rar!\x1a\x07\x01\0", "a RAR archive"),
        (b"\x28\xb5\x2f\xfd\0", "a Zstandard archive"),
        (gzip.compress(b"print(1)\n" * 100, mtime=0), "one compressed file"),
    ],
    ids=["7z", "rar", "zstd", "gz"],
)
def test_other_kinds_are_refused_by_name(data, message):
    assert archives.is_archive(Upload.of("code", data))
    assert message in refusal(data)


@pytest.mark.parametrize("data", [b"", b"PK = 1\n", b"BZh9 = 1\n", b"#" * 257 + b"ustar\n" + b"#" * 300], ids=len)
def test_a_script_is_no_archive_whatever_its_name(data):
    assert not archives.is_archive(Upload.of("code.zip", data))
    assert ("not an archive" if data else "is empty") in refusal(data)
