"""A warning is logged once, where it is found. From there it reaches the result, manifest and report."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# In a URL: a user with a password, a token in the place of a user, and a secret parameter.
# `abfss://container@account` and `hdfs://host:8020/a@b` hold none.
_URL = re.compile(r'\b\w+://[^\s"]+')
_CREDENTIALS = re.compile(
    r"(?<=://)[^/:@\[]*:(?!\d+/|/).*?(?=@[^@/]*(/|$))|(?:(?<=https://)|(?<=http://))[^/@]+(?=@)"
)
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]*(?:sig|signature|token|password|pwd|secret|key|credential)=)[^&;'\\]+", re.I
)


def redacted(text: str) -> str:
    """With `***` for the passwords and tokens in its URLs."""
    if "://" not in text:
        return text
    return _URL.sub(lambda url: _SECRET_PARAMETER.sub(r"\1***", _CREDENTIALS.sub("***", url[0])), text)


def printable(text: str) -> str:
    """Users' text may hold terminal escapes. Line breaks stay."""
    return _CONTROL.sub(" ", text)


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread = threading.get_ident()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread and (text := redacted(record.getMessage())) not in self.warnings:
            self.warnings.append(text)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """A list that grows with each warning that this thread logs."""
    logger, recorder = logging.getLogger("simspark"), _Recorder()
    is_muted = not logger.isEnabledFor(logging.WARNING)
    # Python prints warnings by itself only while there is no handler at all.
    fallback = [] if logger.hasHandlers() or is_muted or not logging.lastResort else [logging.lastResort]
    for handler in (recorder, *fallback):
        logger.addHandler(handler)
    level, propagates = logger.level, logger.propagate
    if is_muted:  # the caller wants no log, but the manifest still needs them
        logger.setLevel(logging.WARNING)
        logger.propagate = False
    try:
        yield recorder.warnings
    finally:
        logger.setLevel(level)
        logger.propagate = propagates
        for handler in (recorder, *fallback):
            logger.removeHandler(handler)
