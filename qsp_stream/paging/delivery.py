"""Carries a notifier's posts to one receiver, in a thread of its own. All retries are here."""

import logging
import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import msgspec
import requests

from qsp_stream.paging.notifiers import Post
from qsp_stream.paging.pages import Page, Pages

log = logging.getLogger(__name__)

_FIRST_RETRY = 0.5
_PAUSE = 0.2  # between rounds, so that a storm of incidents is sent in few of them
_REST = 20  # times a round's CPU time: a large one must not take the interpreter from scoring
_REFUSED = (400, 413, 422)  # the message itself is at fault, and would hold up all behind it


class _Undelivered(Exception):
    """Its text never holds the URL, unlike that of the library's errors."""


class Delivery:
    """Hands the notifier the current pages on each change and each interval.

    Nothing is queued: a receiver that comes back is told how things stand then.
    """

    def __init__(
        self,
        name: str,
        url: str,
        notifier: Callable[[list[Page], Post], None],
        pages: Pages,
        interval: float,
        timeout: float,
    ) -> None:
        self.name = name
        self.posts = self.failures = 0
        self.failing = False
        self._url, self._notifier, self._pages = url, notifier, pages
        self._interval, self._timeout = interval, timeout
        self._shown = f"{name} at {urlsplit(url).netloc.rpartition('@')[2]}"
        self._changed, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"qsp-{name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._changed.set()

    def stop(self) -> None:
        """Asks for one last round."""
        self._stopping.set()
        self.wake()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        interval, retry = self._interval, _FIRST_RETRY
        while not self._stopping.is_set():
            self._changed.clear()
            began = time.thread_time()
            if self._round():
                retry = _FIRST_RETRY
                pause = max(_PAUSE, _REST * (time.thread_time() - began))
                self._stopping.wait(min(pause, interval / 2))
                if not self._stopping.is_set():
                    self._changed.wait(interval)
            else:
                self._stopping.wait(min(retry, interval))
                retry = min(2 * retry, interval)
        self._round()

    def _round(self) -> bool:
        try:
            self._notifier(self._pages.snapshot(), self._post)
        except _Undelivered as error:
            self.failures += 1
            self.failing = True
            log.warning("Cannot reach %s (%s). Pages are kept and retried.", self._shown, error)
            return False
        if self.failing:
            log.info("Reached %s again.", self._shown)
        self.failing = False
        return True

    def _post(self, body: object) -> None:
        try:
            # A redirect would turn the post into a GET. The answer's body is never read.
            with requests.post(
                self._url,
                data=msgspec.json.encode(body),
                headers={"Content-Type": "application/json", "User-Agent": "qsp-stream"},
                timeout=self._timeout,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
        except (OSError, ValueError) as error:  # the library's errors derive from these
            raise _Undelivered(type(error).__name__) from None
        if status in _REFUSED:
            self.failures += 1
            log.error("%s refused a message with HTTP %d.", self._shown, status)
        elif not 200 <= status < 300:
            raise _Undelivered(f"HTTP {status}")
        else:
            self.posts += 1
