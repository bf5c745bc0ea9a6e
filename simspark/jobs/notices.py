"""Telling someone of a held or failed run. The URL is a secret, so no message here may hold it."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from simspark.errors import InputError, LostRaceError
from simspark.logs import printable, redacted

log = logging.getLogger(__name__)

NOTIFY_HELP = "An Apprise URL, to which a held or failed run is announced. Safer: set SIMSPARK_NOTIFY."

_LONGEST_REASON = 1500
# Chat programs would turn these in users' text into links, or into a call for everyone's attention.
_MARKUP = re.compile(r"(?<=<)(?=\S)|(?<=@)(?=everyone|here|channel|all\b)|(?<=\])(?=\()")


def announce(url: str | None, title: str, body: str) -> None:
    """To the URL, or else to SIMSPARK_NOTIFY. Never raises."""
    if not (url := url or os.environ.get("SIMSPARK_NOTIFY")):
        return
    title, body = (_MARKUP.sub("\N{ZERO WIDTH SPACE}", printable(redacted(text))) for text in (title, body))
    disabled = logging.root.manager.disable
    logging.disable()  # Apprise and urllib3 log the URL
    try:
        fault = _send(url, f"simspark: {title}", body)
    except ImportError:
        fault = "it needs Apprise. Install simspark[notify]"
    except Exception as error:
        fault = f"Apprise raised {type(error).__name__}"
    finally:
        logging.disable(disabled)
    if fault:
        log.warning("The notice was not sent: %s.", fault)
    else:
        log.info("The notice was sent.")


def _send(url: str, title: str, body: str) -> str | None:
    """What went wrong, if anything did."""
    import apprise

    services = apprise.Apprise()
    if not services.add(url):
        return "Apprise does not know that kind of URL. For a plain webhook, write json://HOST/PATH"
    sent = services.notify(body, title, apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT)
    return None if sent else "the service refused it, or did not answer"


def reason(error: Exception) -> str:
    """Our own messages are for people. Any other may run to a whole stack trace."""
    if isinstance(error, InputError | LostRaceError | OSError):
        return str(error)[:_LONGEST_REASON]
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:300]}\nThe driver's log has the rest."


@contextmanager
def failure_announced(url: str | None, run: str) -> Iterator[None]:
    """For what fails outside any job, such as a job file or the start of Spark."""
    try:
        yield
    except Exception as error:
        announce(url, f"{run} failed", reason(error))
        raise
