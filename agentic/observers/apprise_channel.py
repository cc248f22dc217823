"""Notices as text, sent to one service of Apprise's, such as email or a chat."""

from __future__ import annotations

import logging
import re
from typing import Any

from agentic.errors import InputError
from agentic.extras import needs_extra
from agentic.observers.channel import BAD_URL, unlogged
from agentic.observers.notices import Notice, cut
from agentic.observers.subscription import DeliveryError
from agentic.text import shorten

logger = logging.getLogger("agentic.webhook")

# Apprise and the clients that it sends with. They log URLs, headers and tokens.
_LIBRARIES = ("apprise", "urllib3", "requests_oauthlib", "oauthlib", "slixmpp", "paho")
# Where chat services start a mention, a link under another name, or hidden or struck text.
_CHAT_MARKUP = re.compile(r"[<@]|\](?=\()|\|(?=\|)|~(?=~)")
_ZERO_WIDTH_SPACE = "\u200b"
_LONGEST_TITLE = 200


class AppriseChannel:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            import apprise
        except ImportError:
            raise InputError(
                needs_extra("a URL that is not https:// or http://", "notify")
            ) from None
        self.address = url
        self._is_email = url.lower().startswith("mailto")
        # Past its own time limit, Apprise would report a failure and go on sending. And it would
        # follow a redirect with a GET, which has no notice in it, and report success.
        asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
        self._apprise = apprise.Apprise(asset=asset)
        with unlogged(_loggers()):
            if not self._apprise.add(url):
                raise InputError(BAD_URL)
        if len(self._apprise) > 1:
            raise InputError(
                "give one URL, and run a notifier for each; "
                "an outage of one would repeat every notice at the others"
            )
        service: Any = self._apprise[0]
        for option, name in (("cto", "socket_connect_timeout"), ("rto", "socket_read_timeout")):
            if not re.search(f"[?&;]{option}=", url, re.IGNORECASE):
                setattr(service, name, timeout)
        # Apprise remembers who has the message only between its own retries.
        service.is_delivered, service.mark_delivered = self._has_reached, self._note_reached
        self._service = service
        self._key = ""
        self._reached: list[Any] = []

    def close(self) -> None:
        pass

    def deliver(self, notice: Notice, is_old: bool) -> bool:
        if notice.key != self._key:
            self._key, self._reached = notice.key, []
        if self._send(notice, is_short=False):
            logger.info("Posted %s", notice)
        elif is_old and self._reached and len(self._service) > 1:
            logger.error("Posted %s to only some of its recipients; check the others", notice)
        elif is_old and self._send(notice, is_short=True):
            logger.warning("Posted only the id of %s, after its details were not taken", notice)
        else:
            raise DeliveryError(
                f"Apprise could not deliver {notice}, so it is kept; "
                "to see why, run: apprise -vv -b test URL"
            )
        self._key = ""
        return True

    def _has_reached(self, key: Any, per_message: bool = False) -> bool:
        return key in self._reached

    def _note_reached(self, key: Any, per_message: bool = False) -> None:
        self._reached.append(key)

    def _send(self, notice: Notice, is_short: bool) -> bool:
        service = self._service
        details, _, last_line = notice.text(is_short).rpartition("\n")
        if not self._is_email:
            details = _CHAT_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", details)
        # Without a place of its own, the title would only repeat the first line.
        room = 0 if service.overflow_amalgamate_title else min(service.title_maxlen, _LONGEST_TITLE)
        title = shorten(details.partition("\n")[0], room) if room > 0 else ""
        with unlogged(_loggers()):
            body = self._fitted(details, last_line)
            return bool(self._apprise.notify(body, title, body_format="text"))

    def _fitted(self, details: str, last_line: str) -> str:
        """A service refuses a longer text. Apprise's own cut would take the link off its end."""
        from apprise import conversion

        convert: Any = conversion.convert_between
        service, longest = self._service, len(details)
        while True:
            body = f"{cut(details, longest)}\n{last_line}"
            sent = convert("text", service.resolve_format("text"), body)
            if len(sent) <= service.body_maxlen or not longest:
                return body
            longest = longest * 19 // 20


def _loggers() -> list[str]:
    """A filter on a logger does not reach those below it."""
    names = list(logging.root.manager.loggerDict)
    return [name for name in names if name.partition(".")[0] in _LIBRARIES]
