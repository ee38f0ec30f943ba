"""The worker's main loop. When its input closes it abandons its job, removes the exchange folder and exits."""

import json
import queue
import shutil
import threading
import time
import traceback
import uuid
from pathlib import Path
from typing import TextIO

from mrfreg.errors import OUT_OF_MEMORY, Cancelled, InputError, Stopped
from mrfreg.registration.compiling import compiling_ahead
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime import process
from mrfreg.runtime.progress import Update, interruptible
from mrfreg.worker import exchange, protocol
from mrfreg.worker.jobs import run_job

_PREVIEW_SECONDS = 1.0


class Server:
    def __init__(self, folder: Path, events: TextIO) -> None:
        self._folder, self._events, self._cache = folder, events, StageCache()
        self._waiting: queue.SimpleQueue[tuple[int, exchange.Json] | None] = queue.SimpleQueue()
        self._controls: dict[int, protocol.Cancel | protocol.Stop] = {}
        self._is_closing = False

    def serve(self, requests: TextIO) -> None:
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        with compiling_ahead():
            while (job := self._waiting.get()) and not self._is_closing:
                self._run(*job)
                self._controls.pop(job[0], None)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self, requests: TextIO) -> None:
        """A request stays encoded until its turn, since reading its images takes memory and uses the cache."""
        for message in map(json.loads, requests):
            if "request" in message:
                self._waiting.put((message["number"], message["request"]))
            else:
                self._controls[message["number"]] = exchange.decode(message, self._read)
        self._is_closing = True
        self._waiting.put(None)
        process.limit_time_to_exit()

    def _run(self, number: int, encoded: exchange.Json) -> None:
        previewed_stage, previewed_at = "", 0.0

        def check() -> None:
            if self._is_closing or isinstance(self._controls.get(number), protocol.Cancel):
                raise Cancelled

        def report(update: Update) -> None:
            nonlocal previewed_stage, previewed_at
            check()
            preview = None
            is_due = update.stage != previewed_stage or time.monotonic() > previewed_at + _PREVIEW_SECONDS
            if isinstance(request, protocol.Register) and request.previews and update.transform and is_due:
                preview, previewed_stage, previewed_at = update.transform.plain(), update.stage, time.monotonic()
            energy = None if update.energy is None else float(update.energy)
            self._send(protocol.Progressed(number, float(update.fraction), update.stage, energy, preview))
            if isinstance(self._controls.get(number), protocol.Stop):
                raise Stopped

        try:
            check()
            request = exchange.decode(encoded, self._read, is_lazy=True)
            with interruptible(check):
                self._send(protocol.Done(number, run_job(request, report, self._cache)))
        except Cancelled:
            self._send(protocol.Cancelled(number))
        except InputError as error:
            self._send(protocol.Failed(number, str(error)))
        except MemoryError:
            self._send(protocol.Failed(number, OUT_OF_MEMORY))
        except Exception as error:
            self._send(protocol.Failed(number, f"The engine failed: {error!r}.", traceback.format_exc()))

    def _read(self, place: str, name: str) -> exchange.Item:
        """A file is named for its content. So what has not changed is the same object, and its stages are reused."""
        return self._cache.get(f"file at {place}", exchange.read_item, self._folder / name)

    def _send(self, event: protocol.Event) -> None:
        if not self._is_closing:
            encoded = exchange.encode(event, self._folder, lambda _: f"answer-{uuid.uuid4().hex}")
            print(json.dumps(encoded), file=self._events, flush=True)
