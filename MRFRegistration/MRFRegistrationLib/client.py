"""Talks to the worker process, which stays alive between jobs and so keeps its pyramids and finished stages."""

import itertools
import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.worker import exchange, protocol
from mrfreg.worker.protocol import Reply
from MRFRegistrationLib import dependencies, launcher

_BOOT = "import sys; sys.path[:0] = sys.argv[1:3]; from mrfreg.worker.__main__ import main; main(*sys.argv[3:])"
_ENDED = _("The registration process ended unexpectedly")
_LOGGED_CHARACTERS = 20_000


@dataclass(frozen=True, eq=False)
class Call(Generic[Reply]):
    """One job. Exactly one of `done` and `failed` is called, unless it is cancelled first."""

    request: protocol.Request[Reply]
    done: Callable[[Reply], None] = lambda reply: None
    failed: Callable[[str], None] = lambda message: None
    progress: Callable[[protocol.Progressed], None] = lambda event: None


class Worker:
    def __init__(self) -> None:
        self._process: Any = None
        self.folder: Path | None = None
        self._numbers, self._unread = itertools.count(1), b""
        self._calls: dict[int, Call[Any]] = {}
        self._files: dict[int, set[str]] = {}

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    @property
    def process_id(self) -> int:
        return int(self._process.processId())

    def submit(self, call: Call[Any]) -> None:
        for earlier in [other for other in self._calls.values() if isinstance(other.request, protocol.WarmUp)]:
            self.cancel(earlier)
        folder, number = self._started(), next(self._numbers)
        message = exchange.encode(protocol.Submit(number, call.request), folder, exchange.digest)
        self._calls[number], self._files[number] = call, exchange.files_in(message)
        needed = set().union(*self._files.values())
        for file in folder.iterdir():
            if file.name not in needed and "answer-" not in file.name:
                file.unlink()
        self._write(message)

    def run(self, request: protocol.Request[Reply]) -> Reply:
        """Blocks until the job is done."""
        results: list[Reply] = []
        problems: list[str] = []
        self.submit(Call(request, results.append, problems.append))
        while not (results or problems):
            self._process.waitForReadyRead(1000)
        if problems:
            raise (RuntimeError if problems[0].startswith(_ENDED) else InputError)(problems[0])
        return results[0]

    def cancel(self, call: Call[Any]) -> None:
        """Nothing more is heard of the call."""
        for number in [number for number, other in self._calls.items() if other is call]:
            del self._calls[number]
            self._control(protocol.Cancel(number))

    def stop(self, call: Call[Any]) -> None:
        """Has a registration finish with the best result so far."""
        for number in [number for number, other in self._calls.items() if other is call]:
            self._control(protocol.Stop(number))

    def close(self) -> None:
        """Ends the process and removes its files. The next job starts another."""
        process, self._process = self._process, None
        if process is not None:
            launcher.end(process)
            self._retired = process  # it may be in the middle of a signal, so it must not be deleted yet
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.folder, self._unread, self._calls, self._files = None, b"", {}, {}

    def _started(self) -> Path:
        if self.folder is None:
            folder = Path(tempfile.mkdtemp(prefix="MRFRegistration-"))  # private, since it will hold the scans
            paths = dependencies.folder(), launcher.MODULE_FOLDER, folder, dependencies.home() / "kernels"
            try:
                self._process = launcher.start(_BOOT, paths)
            except InputError:
                folder.rmdir()
                raise
            self.folder = folder
            self._process.connect("readyReadStandardOutput()", self._read)
            self._process.connect("finished(int,QProcess::ExitStatus)", self._ended)
        return self.folder

    def _control(self, message: protocol.Cancel | protocol.Stop) -> None:
        self._write(exchange.encode(message, self._started(), exchange.digest))

    def _write(self, message: exchange.Json) -> None:
        self._process.write(json.dumps(message).encode("ascii") + b"\n")
        self._process.waitForBytesWritten(0)

    def _read(self) -> None:
        if self._process is not None:
            self._unread += self._process.readAllStandardOutput().data()
        while b"\n" in self._unread:
            line, self._unread = self._unread.split(b"\n", 1)
            if line.startswith(b'{"$type"'):  # a launcher may print before the worker takes over
                self._dispatch(json.loads(line))

    def _dispatch(self, message: exchange.Json) -> None:
        folder = self._started()
        event = exchange.decode(message, lambda place, name: exchange.read_item(folder / name))
        for name in exchange.files_in(message):
            (folder / name).unlink()
        call = self._calls.get(event.number)
        if not isinstance(event, protocol.Progressed):
            self._calls.pop(event.number, None)
            self._files.pop(event.number, None)
        if isinstance(event, protocol.Failed) and event.trace:
            logging.error(event.trace)
        match event:
            case protocol.Progressed() if call:
                call.progress(event)
            case protocol.Done() if call:
                call.done(event.reply)
            case protocol.Failed() if call:
                call.failed(event.message)

    def _ended(self) -> None:
        if self._process is None:
            return
        output, calls = launcher.error_output(self._process), list(self._calls.values())
        message = _("{ended}: {output}. Nothing was changed.").format(
            ended=_ENDED, output=launcher.cause_of_death(self._process, output)
        )
        logging.error("%s Its error output:\n%s", message, output[-_LOGGED_CHARACTERS:])
        self.close()
        for call in calls:
            call.failed(message)
