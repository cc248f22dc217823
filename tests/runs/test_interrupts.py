"""A run holds signals back, and otherwise leaves the host's handling of them as it was."""

import signal
import textwrap
from contextlib import ExitStack
from functools import partial

import pytest

from agentic.engine.interrupts import deferred
from tests.support import run_script, script

HEAD = """
import asyncio, multiprocessing, os, signal, threading, time
from agentic import Plan
from agentic.engine.interrupts import deferred

def single(fn):
    plan = Plan("p")
    plan.add("t", fn)
    return plan
"""


@pytest.fixture
def printed(tmp_path):
    def run(source):
        done = run_script(script(tmp_path, HEAD + textwrap.dedent(source)))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


@pytest.fixture
def heard():
    heard = []
    usual = signal.signal(signal.SIGTERM, lambda *_: heard.append("host"))
    yield heard
    signal.signal(signal.SIGTERM, usual)


def test_a_child_of_a_task_dies_of_sigterm_however_soon_it_comes(printed):
    assert printed("""
        import warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")

        def fork():
            if not (pid := os.fork()):
                time.sleep(5)
                os._exit(0)
            os.kill(pid, signal.SIGTERM)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

        def work():
            with multiprocessing.get_context("fork").Pool(2) as pool:
                usual = pool.map(signal.getsignal, [signal.SIGTERM, signal.SIGINT])
            assert usual == [signal.SIG_DFL, signal.default_int_handler]
            codes = {fork() for _ in range(20)}
            return [*codes, *signal.pthread_sigmask(signal.SIG_BLOCK, [])]

        print(*single(work).run().outputs["t"])
    """) == ["-15"]


def test_an_event_loop_hears_a_signal_once(printed):
    assert printed("""
        async def main():
            heard = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, lambda: (print("heard"), heard.set())
            )
            async def work():
                os.kill(os.getpid(), signal.SIGTERM)
                await heard.wait()
            await single(work).arun(check=False)
            await asyncio.sleep(0.05)
            print("again")
            heard.clear()
            await work()
        asyncio.run(main())
    """) == ["heard", "again", "heard"]


def test_system_calls_still_restart_after_a_run(printed):
    assert printed("""
        import ctypes
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.siginterrupt(signal.SIGTERM, False)
        single(lambda: 1).run()
        reader, writer = os.pipe()
        def disturb():
            for _ in range(10):
                time.sleep(0.01)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            os.write(writer, b"x")
        threading.Thread(target=disturb).start()
        print(ctypes.CDLL(None).read(reader, ctypes.create_string_buffer(1), 1))
    """) == ["1"]


def test_a_thousand_blocks_all_stop_and_the_host_hears_once_after_the_last(heard):
    usual, stopped = signal.getsignal(signal.SIGTERM), []
    with ExitStack() as stack:
        for n in range(1000):
            stack.enter_context(deferred(partial(stopped.append, n)))
        signal.raise_signal(signal.SIGTERM)
        assert stopped == list(range(1000)) and heard == []
    assert heard == ["host"] and signal.getsignal(signal.SIGTERM) is usual


def test_a_host_that_puts_our_handler_back_later_still_hears(heard):
    with deferred(lambda: heard.append("stop")):
        ours = signal.signal(signal.SIGTERM, lambda *_: heard.append("server"))
    signal.raise_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, ours)  # as uvicorn does when it has shut down
    signal.raise_signal(signal.SIGTERM)
    assert heard == ["server", "host"]


def test_a_handler_that_chains_to_ours_hears_once(heard):
    with deferred(lambda: heard.append("stop")):
        ours = signal.signal(signal.SIGTERM, lambda *args: (heard.append("chain"), ours(*args)))
        signal.raise_signal(signal.SIGTERM)
    assert heard == ["chain", "stop", "host"]


def test_the_default_still_ends_a_host_that_put_our_handler_back(tmp_path):
    source = """
with deferred(print):
    ours = signal.getsignal(signal.SIGTERM)
signal.signal(signal.SIGTERM, ours)
signal.raise_signal(signal.SIGTERM)
"""
    assert run_script(script(tmp_path, HEAD + source)).returncode == -signal.SIGTERM
