"""Running lessons side by side, each in a process that cannot outlive the build."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from groundup.site.lesson import Lesson
from groundup.site.results import Result

SCRATCH_PREFIX = "groundup-run-"
_GRACE_SECONDS = 60  # to start up, and for a lesson to report its own time-out


def usable_cores() -> int:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    return len(affinity()) if affinity else os.cpu_count() or 1


def run_lessons(
    lessons: list[Lesson], jobs: int, time_limit: float
) -> Iterator[tuple[Lesson, Result | str]]:
    """Start the lessons in order; yield each with its result or its problems."""
    with ThreadPoolExecutor(jobs) as threads:
        futures = {threads.submit(_run, each, time_limit): each for each in lessons}
        try:
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:  # after Ctrl+C, do not wait for the rest
            threads.shutdown(wait=False, cancel_futures=True)
            for process in multiprocessing.active_children():
                kill_family(process.pid or 0)


def _run(lesson: Lesson, time_limit: float) -> Result | str:
    # Forking from a warm server saves each lesson seconds, but is safe only on Linux.
    default = "forkserver" if sys.platform == "linux" else "spawn"
    context = multiprocessing.get_context(
        os.environ.get("GROUNDUP_START_METHOD", default)
    )
    context.set_forkserver_preload(["groundup.site.worker"])
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(
        prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True
    ) as scratch:
        process = context.Process(  # type: ignore[attr-defined]
            target=_child, args=(lesson, time_limit, scratch, sender)
        )
        process.start()
        sender.close()
        try:
            # Wait for the process too: one that it started may hold the pipe open.
            ready = multiprocessing.connection.wait(
                [receiver, process.sentinel], time_limit + _GRACE_SECONDS
            )
            if receiver.poll():
                outcome: Result | str = receiver.recv()
                return outcome
        except (EOFError, BrokenPipeError):
            pass
        finally:
            process.join(1)  # time to release its locks
            kill_family(process.pid)
            process.join()
        place = Path(scratch, ".place")
        ending = f"died with exit code {process.exitcode}" if ready else "hung"
        return (
            f"{place.read_text('utf-8') if place.exists() else lesson.top.place}: "
            f"the lesson's process {ending} in this cell."
        )


def _child(lesson: Lesson, time_limit: float, scratch: str, sender: Connection) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        kill_family(os.getpid())

    def finish(outcome: Result | str) -> None:
        _kill_descendants(os.getpid())  # while they can still be found
        sender.send(outcome)

    if sys.platform != "win32":
        os.setsid()
    threading.Thread(target=end_with_parent, daemon=True).start()
    os.chdir(scratch)
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    try:
        from groundup.site.worker import run_lesson
    except Exception as error:
        finish(f"{lesson.top.place}: cannot start: {type(error).__name__}: {error}")
    else:
        run_lesson(lesson, time_limit, finish)


def _kill_descendants(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def kill_family(pid: int) -> None:
    """End a process, its descendants, and the orphans left in its process group."""
    _kill_descendants(pid)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(psutil.Error):
        psutil.Process(pid).kill()
