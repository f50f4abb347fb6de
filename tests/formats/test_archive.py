import gc
import gzip
import io
import tarfile
import tempfile
import zipfile

import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import limits
from hlo_viz.formats.load import entries, load

BEFORE = b"HloModule f\n\nENTRY e {\n  x = f32[] parameter(0)\n  ROOT y = f32[] abs(x)\n}\n"
DUMP = {
    "job/module_0001.jit_f.before_optimizations.txt": BEFORE,
    "job/module_0001.jit_f.after_optimizations.txt": BEFORE.replace(b"abs", b"tan"),
    "job/module_0002.jit_g.before_optimizations.txt": BEFORE.replace(b"  ", b""),
    "__MACOSX/job/._module_0001.jit_f.before_optimizations.txt": b"\0\5\26\7",
}


def as_zip(files, compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return data.getvalue()


def as_tar(files, compression="gz", links=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as archive:
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(link)
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return data.getvalue()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz"])
def test_an_archive_opens_as_its_folder_does_and_is_removed_with_its_trace(tmp_path, scratch, kind):
    path = tmp_path / "dump"
    path.write_bytes(as_zip(DUMP) if kind == "zip" else as_tar(DUMP, kind))
    assert entries(path) == ["module_0001.jit_f", "module_0002.jit_g"]
    step = load(path).reopen("jit_f").steps[0]
    gc.collect()
    assert [snapshot.program.instr("y").op for snapshot in (step.before, step.after)] == ["abs", "tan"]
    del step
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("pack", [as_zip, as_tar])
@pytest.mark.parametrize("name", ["../escaped.txt", "job/../../escaped.txt", "..\\escaped.txt"])
def test_a_member_cannot_climb_out(tmp_path, pack, name):
    with pytest.raises(HloVizError, match="outside its folder"):
        load(pack({**DUMP, name: BEFORE}))
    assert [path.name for path in tmp_path.rglob("*")] == ["scratch"]


def test_absolute_names_and_links_stay_inside(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private").write_bytes(BEFORE)
    links = [("link", outside), ("module_0009.jit_h.before_optimizations.txt", outside / "private")]
    files = {**DUMP, "link/through": b"1", f"{outside}/absolute": b"1", "x" * 300: b"1"}
    assert entries(as_tar(files, links=links)) == ["module_0001.jit_f", "module_0002.jit_g"]
    assert [path.name for path in outside.iterdir()] == ["private"]


@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda files: gzip.compress(files["zeros"])])
def test_expansion_is_bounded(scratch, monkeypatch, pack):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 2**20)
    with pytest.raises(HloVizError, match="expands past the limit"):
        load(pack({"zeros": bytes(2**23)}))
    assert not list(scratch.iterdir())


def test_a_member_that_declares_an_enormous_size_is_refused_unread():
    member = tarfile.TarInfo("module_0001.jit_f.before_optimizations.txt")
    member.size = 2**40
    with pytest.raises(HloVizError, match="expands past the limit"):
        load(gzip.compress(member.tobuf()))


@pytest.mark.parametrize("data", [as_zip(DUMP), as_tar(DUMP), as_tar(DUMP, "")[:1100]], ids=["zip", "tgz", "tar"])
def test_an_archive_that_is_cut_short_says_so(data):
    with pytest.raises(HloVizError, match="damaged or cut short"):
        load(data[: len(data) // 2])


def test_a_zip_that_cannot_be_unpacked_safely_says_what_to_do():
    with pytest.raises(HloVizError, match="unpack it yourself"):
        load(as_zip(DUMP, zipfile.ZIP_BZIP2))


def test_an_archive_in_an_archive_is_not_opened():
    with pytest.raises(HloVizError, match="no dumps"):
        load(as_zip({"inner.zip": as_zip(DUMP), "inner.tgz": as_tar(DUMP)}))
