"""A client for any OpenAI-compatible server. It never stores or prints the server's address or key."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hcc_datasets.errors import HCCError, require
from hcc_datasets.layouts.exchanges import read_value
from hcc_datasets.names import served_name
from hcc_datasets.traces.delimiters import in_think_tags

_EMPTY_TRIES = 3
_LONGEST_CAUSE = 300


class RequestFailed(Exception):
    """One request failed. The other requests continue, and the next run retries this one."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    """0 for no limit."""
    max_tokens: int = 32768


class Reply(NamedTuple):
    response: str
    """The full text. Reasoning that the server sent in a separate field is put back between think tags."""
    truncated: bool
    prompt_tokens: int
    completion_tokens: int


class Server:
    def __init__(
        self, url: str, model: str, *, key_variable: str = "OPENAI_API_KEY", timeout: float = 600, retries: int = 4
    ) -> None:
        require("server", "openai")
        import openai

        if not url.startswith(("http://", "https://")):
            raise HCCError(
                "--server must be an address such as http://localhost:8000/v1. Start it with http:// or https://."
            )
        self.model, self._key_variable = model, key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HCCError(f"${key_variable} holds non-ASCII or unprintable characters. Set it to a valid key.")
        self._takes_top_k = True
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=timeout, max_retries=retries)

    @property
    def name(self) -> str:
        """Return the model name to write in output files. The server's own name for it is often a local path."""
        return served_name(self.model)

    def ask(self, messages: list[dict[str, str]], sampling: Sampling, *, seed: int | None = None) -> Reply:
        for attempt in range(_EMPTY_TRIES):
            completion = self._request(messages, sampling, None if seed is None else seed + attempt)
            if (reply := _read(completion)) and (reply.response.strip() or reply.truncated):
                return reply
        raise RequestFailed("empty reply")

    def warnings(self, failures: Counter[str]) -> list[str]:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in failures.most_common(3))
        notes = [f"{failures.total():,} requests failed ({causes}). Run the same command to retry them."] * bool(
            failures
        )
        return notes + ["The server refuses top_k, so it sampled without it."] * (not self._takes_top_k)

    def _request(self, messages: Any, sampling: Sampling, seed: int | None) -> Any:
        """Send one request. The OpenAI client already retries timeouts, 429 and 5xx, with back-off."""
        import openai

        sends_top_k = sampling.top_k and self._takes_top_k
        try:
            return self._client.chat.completions.create(
                model=self.model,
                messages=messages,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=sampling.max_tokens,
                seed=seed,
                extra_body={"top_k": sampling.top_k} if sends_top_k else None,
            )
        except openai.APITimeoutError:
            raise RequestFailed("timeout") from None
        except openai.APIConnectionError:
            raise HCCError("The server does not answer. Check --server, and run the same command to resume.") from None
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise HCCError(f"The server refused the key. Put a valid one in ${self._key_variable}.") from None
        except openai.NotFoundError:
            raise HCCError(
                f"The server has no model {self.model!r} at that address. Check --model, and that --server ends in /v1."
            ) from None
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            # top_k is not in OpenAI's own API, and some servers reject it without saying why, so retry without it.
            if sends_top_k:
                completion = self._request(messages, replace(sampling, top_k=0), seed)
                self._takes_top_k = False
                return completion
            cause = error.message.replace(self._key, "***") if self._key else error.message
            raise RequestFailed(f"refused: {cause[:_LONGEST_CAUSE]}") from None
        except openai.APIStatusError as error:
            raise RequestFailed(f"HTTP {error.status_code}") from None
        except ValueError:
            raise RequestFailed("unreadable reply") from None


def _read(completion: Any) -> Reply | None:
    if not getattr(completion, "choices", None) or not (message := completion.choices[0].message):
        return None
    turn = {**message.model_dump(warnings=False), "role": "assistant"}
    exchange = next(read_value([turn], (), None))
    text = exchange.text if exchange.reply is None else in_think_tags(exchange.text, exchange.reply)
    counts = (getattr(completion.usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens"))
    return Reply(text, completion.choices[0].finish_reason in ("length", "content_filter", "abort"), *counts)
