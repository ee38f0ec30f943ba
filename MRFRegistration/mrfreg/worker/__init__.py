"""The process behind the Slicer panel. It reads one JSON request a line and answers with JSON events.

    request   {"id": 1, "job": "register", "arguments": {...}}      {"id": 1, "control": "cancel" or "stop"}
    event     {"id": 1, "event": "progress", "done", "failed" or "cancelled", ...}

Jobs run in order, and each ends in exactly one of the last three events. When its input closes, the process removes
the exchange folder and exits at once, so it cannot outlive Slicer.
"""

import json
import os
import queue
import shutil
import threading
import time
import traceback
import uuid
from pathlib import Path
from typing import Any, TextIO

from mrfreg import process
from mrfreg.errors import Cancelled, InputError, Stopped
from mrfreg.progress import Update, interruptible

_PREVIEW_SECONDS = 1.0


def main(folder: str, kernel_cache: str) -> None:
    process.dedicate()
    os.environ["ITK_AUTOLOAD_PATH"] = ""
    os.environ.setdefault("NUMBA_CACHE_DIR", kernel_cache)
    requests, events = process.private_input(), open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
    os.dup2(2, 1)  # what libraries print must not get between the events
    _Server(Path(folder), events).serve(requests)


class _Server:
    def __init__(self, folder: Path, events: TextIO) -> None:
        self._folder, self._events = folder, events
        self._waiting: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._controls: dict[int, str] = {}

    def serve(self, requests: TextIO) -> None:
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        from mrfreg.worker.group_jobs import GroupJobs
        from mrfreg.worker.jobs import Jobs

        kinds = Jobs(self._folder), GroupJobs(self._folder)
        while True:
            request = self._waiting.get()
            jobs = next(kind for kind in kinds if hasattr(kind, request["job"]))
            self._run(getattr(jobs, request["job"]), request["id"], request["arguments"])
            self._controls.pop(request["id"], None)

    def _listen(self, requests: TextIO) -> None:
        for line in requests:
            request = json.loads(line)
            if "control" in request:
                self._controls[request["id"]] = request["control"]
            else:
                self._waiting.put(request)
        shutil.rmtree(self._folder, ignore_errors=True)
        os._exit(0)

    def _run(self, job: Any, number: int, arguments: dict[str, Any]) -> None:
        previewed, previewed_at = "", 0.0

        def check() -> None:
            if self._controls.get(number) == "cancel":
                raise Cancelled

        def report(update: Update) -> None:
            nonlocal previewed, previewed_at
            check()
            preview = None
            is_due = update.stage != previewed or time.monotonic() > previewed_at + _PREVIEW_SECONDS
            if arguments.get("previews") and update.transform and is_due:
                preview, previewed, previewed_at = update.transform.plain(), update.stage, time.monotonic()
            self._send(
                number, "progress", fraction=update.fraction, stage=update.stage, energy=update.energy, preview=preview
            )
            if self._controls.get(number) == "stop":
                raise Stopped

        try:
            check()
            with interruptible(check):
                self._send(number, "done", result=job(arguments, report))
        except Cancelled:
            self._send(number, "cancelled")
        except InputError as error:
            self._send(number, "failed", message=str(error))
        except MemoryError:
            self._send(number, "failed", message="There is not enough memory: close other programs, or crop the scans.")
        except Exception as error:
            self._send(number, "failed", message=f"The engine failed: {error!r}.", trace=traceback.format_exc())

    def _send(self, number: int, event: str, **content: Any) -> None:
        from mrfreg.io.exchange import encode

        encoded = encode(content, self._folder, lambda _: f"answer-{uuid.uuid4().hex}")
        print(json.dumps({"id": number, "event": event, **encoded}), file=self._events, flush=True)
