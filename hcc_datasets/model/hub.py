"""Shared steps of a Hub upload: open the repository, fetch its current card and explain errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, HTTPError, RemoteEntryNotFoundError


@contextmanager
def explain_hub(repo_id: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError:
        raise OSError(f"{repo_id!r} is not a valid name for a Hub repository. Give one such as me/my-corpus.") from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403):
            raise OSError(
                f"The Hub did not allow writing to {repo_id!r} (HTTP {status}). Log in with `hf auth login`, or set "
                "HF_TOKEN, with a token that has write access to that name."
            ) from None
        raise OSError(f"The Hub answered HTTP {status} for {repo_id!r}. Check the name, and try again.") from None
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
