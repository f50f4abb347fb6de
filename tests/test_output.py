import os
import resource
import signal
import stat
from contextlib import contextmanager

import pytest

import hlo_viz as hv
from hlo_viz.output import write_file

WRITERS = {
    "svg": lambda trace, path: trace.final.to_svg(path),
    "html": lambda trace, path: trace.to_html(path),
    "hlotrace": lambda trace, path: trace.save(path),
}


@pytest.fixture(params=WRITERS)
def write(request):
    trace = hv.load("ENTRY e {\n x = f32[] parameter(0)\n ROOT r = f32[] sine(x)\n}")
    return lambda path: WRITERS[request.param](trace, path)


@contextmanager
def files_at_most(size):
    """Stands in for a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_failed_write_keeps_the_earlier_file_and_leaves_no_other(write, tmp_path):
    write(tmp_path / "old")
    before = (tmp_path / "old").read_bytes()
    for name in ("old", "new"):
        with files_at_most(len(before) // 2), pytest.raises(hv.HloVizError, match=f"cannot write .*{name}"):
            write(tmp_path / name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": before}


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_file_keeps_its_mode_and_its_symbolic_link(write, tmp_path, mode):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch()
    file.chmod(mode)
    link.symlink_to("file")
    write(link)
    assert (link.is_symlink(), stat.S_IMODE(file.stat().st_mode), file.stat().st_size > 0) == (True, mode, True)


def test_a_new_file_gets_the_mode_of_the_umask_even_through_a_dangling_link(tmp_path):
    (tmp_path / "link").symlink_to("file")
    earlier = os.umask(0o027)
    try:
        write_file(tmp_path / "link", "é")
    finally:
        os.umask(earlier)
    assert (stat.S_IMODE((tmp_path / "file").stat().st_mode), (tmp_path / "file").read_bytes()) == (0o640, b"\xc3\xa9")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(tmp_path):
    (tmp_path / "file").touch(0o400)
    with pytest.raises(hv.HloVizError, match="Permission denied"):
        write_file(tmp_path / "file", "new")


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(tmp_path / "pipe", b"through")
        assert (reader.read(), (tmp_path / "pipe").is_fifo()) == (b"through", True)


def test_a_descriptor_that_is_redirected_to_a_file_goes_on_where_it_was(tmp_path):
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"one ")
        write_file(f"/dev/fd/{log.fileno()}", "two ")
        log.write(b"three")
    assert (tmp_path / "log").read_text() == "one two three"
