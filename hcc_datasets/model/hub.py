"""Shared steps of a Hub upload: open the repository, fetch its current card and explain errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, RepoCard, get_session, hf_raise_for_status
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, HTTPError, RemoteEntryNotFoundError

# A refusal that another token would not cure: "Private repository storage limit reached"
_ABOUT_LIMITS = re.compile(r"limit|quota|storage|too (?:many|large)|exceed|upgrade|billing", re.I)
# "hf_aBc123"
_TOKEN = re.compile(r"\bhf_\w{5,}")
_LONGEST_EXPLANATION = 500


@contextmanager
def explain_hub(repo_id: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError:
        raise OSError(f"{repo_id!r} is not a valid name for a Hub repository. Give one such as me/my-corpus.") from None
    except HfHubHTTPError as error:
        status, explanation = error.response.status_code, _without_tokens(error.server_message or "")
        said = f" It said: {explanation.rstrip('.')}." if explanation else ""
        if status == 401 or (status == 403 and not _ABOUT_LIMITS.search(explanation)):
            raise OSError(
                f"The Hub did not allow writing to {repo_id!r} (HTTP {status}).{said} Log in with `hf auth login`, or "
                "set HF_TOKEN, with a token that has write access to that name."
            ) from None
        raise OSError(
            f"The Hub refused a request for {repo_id!r} (HTTP {status}).{said} Fix that, and run again."
        ) from None
    except HTTPError as error:
        raise OSError(f"The Hub could not be reached ({type(error).__name__}). Check the connection.") from None


def open_repository(api: HfApi, repo_id: str, *, repo_type: str, private: bool | None) -> str:
    """Create the repository if need be, check that the token may write to it, and return its full name."""
    with explain_hub(repo_id):
        repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
        # If the repository exists, `create_repo` succeeds even with a read-only token. Announcing a file fails.
        api.preupload_lfs_files(repo_id, [CommitOperationAdd("README.md", b"\n")], repo_type=repo_type)
        if private and api.repo_info(repo_id, repo_type=repo_type).private is False:
            raise OSError(f"{repo_id!r} exists and is public. Make it private on the Hub, or give another name.")
    return repo_id


def present_card(api: HfApi, repo_id: str, *, repo_type: str, revision: str | None = None) -> str | None:
    try:
        path = api.hf_hub_download(repo_id, "README.md", repo_type=repo_type, revision=revision, force_download=True)
    except RemoteEntryNotFoundError:
        return None
    return Path(path).read_text(encoding="utf-8-sig")


def check_card(card: RepoCard, repo_id: str) -> None:
    """Have the Hub check a card's metadata, so that a bad card is not found after the data has been uploaded."""
    # In older versions of huggingface_hub, `card.validate` ignores HF_ENDPOINT.
    address, body = f"{HfApi().endpoint}/api/validate-yaml", {"repoType": card.repo_type, "content": str(card)}
    with explain_hub(repo_id):
        response = get_session().post(address, json=body, headers={"Accept": "text/plain"})
        if response.status_code == 400:
            raise OSError(
                f"The Hub refuses the card for {repo_id!r}. It said: {_without_tokens(response.text)} Correct that "
                "field at the top of the source's README.md, or of the repository's."
            )
        hf_raise_for_status(response)


def _without_tokens(text: str) -> str:
    return _TOKEN.sub("hf_***", " ".join(text.split()))[:_LONGEST_EXPLANATION]
