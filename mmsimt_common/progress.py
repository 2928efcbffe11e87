"""How long work shows that it goes on: a bar in a terminal, a line that changes in a notebook, and lines in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, Task, TextColumn, TimeRemainingColumn

log = logging.getLogger("mmsimt")

LINE_SECONDS = 20.0  # between two lines of a log
POLL_SECONDS = 1.0


@contextmanager
def progress_bar(disable: bool = False) -> Iterator[Progress]:
    """On standard error, with a count and the time left. A description such as `[bold]` stays text."""
    console = _console()
    drawn = console.is_interactive and not console.is_jupyter and not disable
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        redirect_stdout=False,  # results printed under a bar must still reach standard output
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not drawn,
        auto_refresh=drawn,  # or `track` would count only while the bar is drawn
    )
    if drawn or disable:
        with bar if drawn else nullcontext():
            yield bar
        return
    with _Reporter(lambda: "; ".join(map(_describe, bar.tasks)), console.is_jupyter) as reporter:
        yield bar
        reporter.show()


@contextmanager
def activity(text: str, announce: bool = True) -> Iterator[None]:
    """For work that cannot be counted. In a log, it says now and then that the work goes on."""
    if announce:
        log.info("%s", text)
    console, start = _console(), time.monotonic()
    if console.is_interactive or console.is_jupyter or not log.isEnabledFor(logging.INFO):
        yield
        return
    with _Reporter(lambda: f"{text}, {duration(time.monotonic() - start)} so far", notebook=False):
        yield


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class StandardError(logging.Handler):
    """Looks standard error up at each message, so that a progress bar can keep its place below them."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def messages_shown() -> Iterator[None]:
    """Shows mmsimt's messages, unless the caller has set a level for them."""
    if log.level != logging.NOTSET:
        yield
        return
    handlers = log.handlers
    log.handlers = handlers if log.hasHandlers() else [StandardError()]
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers = handlers
        log.setLevel(logging.NOTSET)


class _Reporter:
    """Shows what `describe` gives, from a thread, so that one slow step leaves no gap. Only the innermost speaks."""

    _open: list["_Reporter"] = []  # noqa: RUF012
    _last_line = 0.0

    def __init__(self, describe: Callable[[], str], notebook: bool) -> None:
        self._describe = describe
        self._cell = None
        if notebook:
            from IPython.display import display

            self._cell = display({"text/plain": ""}, raw=True, display_id=True)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def __enter__(self) -> "_Reporter":
        if not self._open:
            _Reporter._last_line = time.monotonic()
        self._open.append(self)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._open.remove(self)

    def show(self) -> None:
        if self._cell:
            self._cell.update({"text/plain": self._describe()}, raw=True)
        elif text := self._describe():
            _Reporter._last_line = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    def _repeat(self) -> None:
        while not self._ended.wait(POLL_SECONDS):
            due = self._cell or time.monotonic() - _Reporter._last_line >= LINE_SECONDS
            if due and self._open[-1] is self:
                self.show()


def _describe(task: Task) -> str:
    if not task.total:
        return task.description
    count = f"{task.description}: {task.completed:,.0f}/{task.total:,.0f}"
    if task.finished:
        return f"{count} in {duration(task.finished_time or 0)}"
    return count if task.time_remaining is None else f"{count}, {duration(task.time_remaining)} left"


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False)
