"""A client for any OpenAI-compatible server. It never stores or prints the server's address or key."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError, require
from hcc_datasets.labelling.replies import BrokenOff, Reply, read_chunks, read_completion
from hcc_datasets.names import served_name
from hcc_datasets.rows import strings

_EMPTY_TRIES = 3
_LONGEST_CAUSE = 300
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30
# Shorter values, such as the "low" of reasoning_effort, are left in a refusal to explain it.
_SHORTEST_SECRET = 8
# The HTTP library's errors for a server that was reached, and then hung up on one request.
_DROPPED = ("RemoteProtocolError", "ReadError", "WriteError")
_NO_CREDIT_CODES = {"402", "insufficient_quota"}
_NO_CREDIT = "The account on the server has no credit left. Add some, and run the same command to resume."
# vLLM takes these from the model's generation config unless they are sent. Local generation leaves them off.
_SWITCHED_OFF = {"top_k": -1, "repetition_penalty": 1.0}


class RequestFailed(Exception):
    """One request failed. The other requests continue, and the next run retries this one."""


class ServerUnusable(HCCError):
    """No request can succeed until the user has changed something, so the run stops."""


class _Refused(RequestFailed):
    """The server does not accept the request as it is."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    """0 for no limit."""
    max_tokens: int = 32768


class Server:
    """`timeout` is the longest silence that is waited out. `fields` are `FIELD=VALUE` changes to every request."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        key_variable: str = "OPENAI_API_KEY",
        timeout: float = 600,
        retries: int = 4,
        fields: Sequence[str] | None = None,
    ) -> None:
        require("server", "openai")
        import openai

        if not url.startswith(("http://", "https://")):
            raise HCCError(
                "--server must be an address such as http://localhost:8000/v1. Start it with http:// or https://."
            )
        self.model, self._key_variable, self._retries = model, key_variable, retries
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HCCError(f"${key_variable} holds non-ASCII or unprintable characters. Set it to a valid key.")
        self._fields = dict(map(_field, fields or ()))
        self._accepted: int | None = None
        self._lost_top_k = False
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=timeout, max_retries=retries)

    @property
    def name(self) -> str:
        """Return the model name to write in output files. The server's own name for it is often a local path."""
        return served_name(self.model)

    @property
    def changes(self) -> str | None:
        """Return a digest of the changed fields, for a run's settings. The values themselves may be secret."""
        return digest_of([json.dumps(self._fields, sort_keys=True)]) if self._fields else None

    def ask(
        self, messages: list[dict[str, str]], sampling: Sampling, *, seed: int | None = None, like_local: bool = False
    ) -> Reply:
        """With `like_local`, the model's own default sampling settings are switched off."""
        for attempt in range(_EMPTY_TRIES):
            reply = self._negotiate(
                messages, self._bodies(sampling, seed if seed is None else seed + attempt, like_local)
            )
            if reply.response.strip() or reply.truncated:
                return reply
        raise RequestFailed("empty reply")

    def warnings(self, failures: Counter[str]) -> list[str]:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in failures.most_common(3))
        failed = f"{failures.total():,} requests failed ({causes}). Run the same command to retry them."
        return [failed] * bool(failures) + ["The server refuses top_k, so it sampled without it."] * self._lost_top_k

    def _bodies(self, sampling: Sampling, seed: int | None, like_local: bool) -> list[dict[str, Any]]:
        """Return the request's fields, and then versions with ever fewer of those that some servers refuse."""
        plain = {"temperature": sampling.temperature, "top_p": sampling.top_p, "max_tokens": sampling.max_tokens}
        plain |= {"seed": seed, "stream": True}  # type: ignore[dict-item]
        counted = plain | {"stream_options": {"include_usage": True} if self._fields.get("stream", True) else None}
        top_k = {"top_k": sampling.top_k} if sampling.top_k else {}
        bodies = (
            (_SWITCHED_OFF if like_local else {}) | counted | top_k,
            counted | top_k,
            plain | top_k,
            counted,
            plain,
        )
        return [{name: value for name, value in (body | self._fields).items() if value is not None} for body in bodies]

    def _negotiate(self, messages: Any, bodies: list[dict[str, Any]]) -> Reply:
        """Send the first body that the server accepts. Some refuse a field without saying which."""
        if self._accepted is not None:
            return self._patiently(messages, bodies[self._accepted])
        for number, body in enumerate(bodies):
            if body in bodies[:number]:
                continue
            try:
                reply = self._patiently(messages, body)
            except _Refused as error:
                refusal = error
                continue
            self._accepted, self._lost_top_k = number, "top_k" in bodies[1] and "top_k" not in body
            return reply
        raise refusal

    def _patiently(self, messages: Any, body: dict[str, Any]) -> Reply:
        """The OpenAI client retries what fails before a reply begins. This retries what fails after that."""
        for attempt in range(self._retries):
            try:
                return self._request(messages, body)
            except BrokenOff:
                time.sleep(min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT))
        try:
            return self._request(messages, body)
        except BrokenOff as error:
            raise RequestFailed(str(error)) from None

    def _request(self, messages: Any, body: dict[str, Any]) -> Reply:
        import openai

        create: Any = self._client.chat.completions.with_streaming_response.create
        try:
            with create(model=self.model, messages=messages, stream=bool(body.get("stream")), extra_body=body) as sent:
                return _read(sent)
        except openai.APITimeoutError:
            raise RequestFailed("timeout") from None
        except openai.APIConnectionError as error:
            if type(error.__cause__).__name__ in _DROPPED:
                raise RequestFailed("connection dropped") from None
            raise ServerUnusable(
                "The server does not answer. Check --server, and run the same command to resume."
            ) from None
        except openai.APIStatusError as error:
            raise self._explain(error) from None

    def _explain(self, error: Any) -> Exception:
        status = error.status_code
        if status == 401:
            return ServerUnusable(f"The server refused the key. Put a valid one in ${self._key_variable}.")
        if {str(status), str(error.code)} & _NO_CREDIT_CODES:
            return ServerUnusable(_NO_CREDIT)
        if status == 404:
            return ServerUnusable(
                f"The server has no model {self.model!r} at that address. Check --model, and that --server ends in /v1."
            )
        if status == 403:
            return RequestFailed(f"HTTP 403, for flagged input or a key in ${self._key_variable} that lacks the right")
        if status in (400, 422):
            return _Refused(f"refused: {self._without_secrets(error.message)[:_LONGEST_CAUSE]}")
        return RequestFailed(f"HTTP {status}")

    def _without_secrets(self, message: str) -> str:
        """A refusal goes into summaries and reports, and may quote the request."""
        values = [text for _, text in strings(self._fields) if len(text) >= _SHORTEST_SECRET]
        for secret in filter(None, [self._key, *values]):
            message = message.replace(secret, "***")
        return re.sub(rf"https?://[^\s'\"]+|\b{re.escape(self._client.base_url.host)}\b(?::\d+)?", "***", message)


def _read(sent: Any) -> Reply:
    try:
        if "text/event-stream" in sent.headers.get("content-type", ""):
            return read_chunks(chunk.model_dump(warnings=False) for chunk in sent.parse())
        _check_credit((completion := sent.json()).get("error"))
        return read_completion(completion)
    except (BrokenOff, ServerUnusable):
        raise
    # The HTTP library's own errors come through here, and which library that is depends on the version of openai.
    except Exception as error:
        _check_credit(getattr(error, "body", None))
        raise BrokenOff("timeout" if "Timeout" in type(error).__name__ else "unreadable reply") from None


def _check_credit(error: object) -> None:
    """A server that has begun to answer can no longer set an HTTP status, so it sends the error in the body."""
    if isinstance(error, dict) and {str(error.get(key)) for key in ("code", "type", "status")} & _NO_CREDIT_CODES:
        raise ServerUnusable(_NO_CREDIT) from None


def _field(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals) or name in ("model", "messages"):
        raise HCCError(
            "--request takes FIELD=VALUE, such as reasoning_effort=low, for any field but model and messages."
        )
    try:
        return name, json.loads(value)
    except ValueError:
        if value.startswith(("{", "[")):
            raise HCCError(f"The value of --request {name} is not valid JSON. Check its quotes.") from None
        return name, value
