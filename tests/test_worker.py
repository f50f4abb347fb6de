import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hlo_viz import worker
from hlo_viz.errors import HloVizError


def refuse(message):
    raise HloVizError(message, record=3)


def die_like_xla():
    print("F0102 03:04:05.678901 123 shape.cc:42] Check failed: sizes differ", file=sys.stderr, flush=True)
    os.abort()


def chatter():
    os.write(1, b"on standard output\n")
    os.write(2, b"on standard error\n")
    return "answer"


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_one_child_process_answers_call_after_call():
    assert worker.call(os.getpid) == worker.call(os.getpid) != os.getpid()


def test_our_error_crosses_as_itself():
    with pytest.raises(HloVizError, match=r"^no such thing$") as caught:
        worker.call(refuse, "no such thing")
    assert caught.value._record == 3


def test_any_other_error_crosses_as_ours():
    with pytest.raises(HloVizError, match="ValueError: invalid literal"):
        worker.call(int, "seven")


def test_an_abort_costs_an_error_that_quotes_xla():
    worker.call(chatter)
    with pytest.raises(worker.Aborted, match="Check failed: sizes differ"):
        worker.call(die_like_xla)
    assert worker.call(abs, -2) == 2


def test_a_segfault_costs_an_error():
    with pytest.raises(worker.Aborted, match="Segmentation fault"):
        worker.call(signal.raise_signal, signal.SIGSEGV)


def test_the_time_limit_ends_the_work():
    pid = worker.call(os.getpid)
    with pytest.raises(worker.TimedOut, match=r"0\.1 s"):
        worker.call(time.sleep, 600, timeout=0.1)
    assert not is_running(pid)


def test_ctrl_c_ends_the_work_and_its_reply_never_arrives():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    pid = worker.call(os.getpid)
    threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        worker.call(time.sleep, 600)
    assert not is_running(pid)
    assert worker.call(abs, -2) == 2


def test_what_the_worker_prints_goes_nowhere(capfd):
    assert worker.call(chatter) == "answer"
    assert capfd.readouterr() == ("", "")


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda n: worker.call(pow, n, 2), range(20))) == [n * n for n in range(20)]


def test_the_worker_leaves_the_gpus_memory_alone():
    assert worker.call(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE") == "false"


def test_a_script_needs_no_main_guard_and_its_worker_ends_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import os\nfrom hlo_viz import worker\nprint(worker.call(os.getpid))\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert not is_running(int(done.stdout))


def complain():
    os.write(2, b"the last words")
    raise HloVizError("no")


def test_an_error_carries_what_was_printed_during_that_call_alone():
    worker.call(chatter)
    with pytest.raises(HloVizError) as caught:
        worker.call(complain)
    assert caught.value.log == "the last words"


def test_a_worker_that_was_started_ahead_answers_the_right_call(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", " ")
    worker.start(chatter)
    assert [worker.call(abs, -n) for n in (1, 2)] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a worker fork")
def test_calls_that_may_abort_are_answered_by_forks_of_one_process():
    parent = worker.call(os.getppid, may_abort=True)
    with pytest.raises(worker.Aborted, match="Check failed: sizes differ"):
        worker.call(die_like_xla, may_abort=True)
    assert worker.call(os.getppid, may_abort=True) == parent != os.getpid()
    with pytest.raises(worker.TimedOut):
        worker.call(time.sleep, 600, timeout=0.1, may_abort=True)
    assert not is_running(parent)


def test_work_that_follows_a_call_is_done_by_the_same_worker_and_kept():
    pid, later = worker.call_then(os.getpid, then=os.getpid)
    assert worker.call(abs, -2) == 2
    assert later() == later() == pid
    _, fatal = worker.call_then(os.getpid, then=die_like_xla)
    with pytest.raises(worker.Aborted, match="Check failed"):
        fatal()
    assert worker.call(abs, -2) == 2
