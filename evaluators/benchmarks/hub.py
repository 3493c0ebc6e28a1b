"""A published benchmark's files, from the Hugging Face Hub or from a local copy in the same layout."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from evaluators.benchmarks.benchmark import Benchmark
from harness_core.cache import cached
from harness_core.digests import digest, file_checksum
from harness_core.errors import BadInput
from harness_core.settings import UserPath

_COMMIT = re.compile(r"[0-9a-f]{40}")
_USE_A_COPY = "Or set benchmark.data_dir to a local copy."


@dataclass(frozen=True)
class Snapshot:
    repository: str
    folder: Path
    # `None` for a local copy, whose revision is not known.
    commit: str | None

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).is_file():
            raise self._lacks(name)
        return path

    def files(self, pattern: str) -> list[Path]:
        """Returns the matching files, sorted. Raises `BadInput` if there are none."""
        if not (paths := sorted(self.folder.glob(pattern))):
            raise self._lacks(pattern)
        return paths

    def checksums(self, *names: str) -> dict[str, str]:
        """For `Dataset.checksums`: the revision, and the SHA-256 of these files."""
        revision = {"revision": self.commit} if self.commit else {}
        return revision | {name: file_checksum(self.file(name)) for name in names}

    def _lacks(self, name: str) -> BadInput:
        if self.commit:
            return BadInput(f"{self.repository} has no {name} at revision {self.commit}.")
        return BadInput(
            f"{self.folder} has no {name}. benchmark.data_dir must have the same layout as {self.repository}."
        )


@dataclass(frozen=True)
class HubDataset:
    repository: str
    revision: str
    # A sentence on what the user can do if it cannot be downloaded.
    alternative: str

    def download(self, *patterns: str) -> Snapshot:
        """Downloads the matching files, unless they are cached. `*` also matches `/`."""
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

        class ProgressIfSlow(tqdm):
            def __init__(self, *arguments: object, **options: object) -> None:
                super().__init__(*arguments, **options | {"delay": 1, "leave": False})  # type: ignore[no-untyped-call]

        commit = self.commit()
        with self._asking_the_hub():
            folder = snapshot_download(
                self.repository,
                repo_type="dataset",
                revision=commit,
                allow_patterns=list(patterns),
                tqdm_class=ProgressIfSlow,
            )
        return Snapshot(self.repository, Path(folder), commit)

    def file_names(self) -> list[str]:
        from huggingface_hub import list_repo_files

        commit = self.commit()
        return self._remembered(
            "files",
            [commit, "files"],
            lambda: "\n".join(sorted(list_repo_files(self.repository, repo_type="dataset", revision=commit))),
        ).split("\n")

    def is_restricted(self) -> bool:
        """Whether it is gated or private."""
        from huggingface_hub import dataset_info

        def ask() -> str:
            facts = dataset_info(self.repository, revision=self.commit())
            return "yes" if facts.gated or facts.private else "no"

        return self._remembered("restricted", [self.commit(), "restricted"], ask) == "yes"

    def commit(self) -> str:
        """Resolves the revision once and caches it, since a moving branch would change episode ids."""
        if _COMMIT.fullmatch(self.revision):
            return self.revision
        from huggingface_hub import dataset_info

        return self._remembered(
            "commit", [self.revision], lambda: str(dataset_info(self.repository, revision=self.revision).sha)
        )

    def _remembered(self, name: str, about: list[str], ask: Callable[[], str]) -> str:
        with self._asking_the_hub():
            key = digest([self.repository, *about])
            folder = cached(f"hub/{key}", lambda draft: (draft / name).write_text(ask(), "utf-8"))
        return (folder / name).read_text("utf-8")

    @contextmanager
    def _asking_the_hub(self) -> Iterator[None]:
        from huggingface_hub import constants, errors

        # With telemetry on, the client contacts the Hub even when every file is cached.
        constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            yield
        except errors.RevisionNotFoundError:
            raise BadInput(f"{self.repository} has no revision '{self.revision}'.") from None
        except errors.GatedRepoError:
            raise BadInput(
                f"{self.repository} is gated. Ask for access at "
                f"https://huggingface.co/datasets/{self.repository}, then set HF_TOKEN, in the environment "
                f"or in .env, to a token of that account that may read gated "
                f"repositories. {self.alternative}"
            ) from None
        except errors.RepositoryNotFoundError:
            raise BadInput(
                f"The Hub has no data set {self.repository}, or it is private "
                f"and HF_TOKEN does not give access."
            ) from None
        except (errors.HTTPError, errors.HFValidationError, OSError) as error:  # type: ignore[attr-defined]
            cause = _cause(error)
            raise BadInput(
                f"{self.repository} could not be downloaded: {cause} {self.alternative}"
            ) from error


def _cause(error: BaseException) -> str:
    """Explains a failed download. The client wraps a refusal in a connection error, so this unwraps it."""
    refusal: BaseException | None = error
    while refusal and not hasattr(refusal, "response"):
        refusal = refusal.__cause__
    response = getattr(refusal, "response", None)
    if response is None or response.status_code not in (401, 403):
        return f"{error}\nCheck the connection, and try again. A gated data set also needs HF_TOKEN."
    said = response.headers.get("X-Error-Message", "")
    if response.status_code == 401:
        return f"the Hub does not accept HF_TOKEN ({said or 401}). Make a new token, or unset it."
    return (
        f"HF_TOKEN lacks permission ({said or 403}). At https://huggingface.co/settings/tokens, "
        "let the token read public gated repositories, or use a token of the type Read."
    )


class HubBenchmark(Benchmark):
    incidental = Benchmark.incidental | {"data_dir"}
    # The data set's name on the Hub.
    repository: ClassVar[str]

    # A local copy of the data set, in its published layout. `null` downloads it from the Hugging Face Hub.
    data_dir: UserPath | None = None
    # The commit, branch or tag of the data set. A branch or tag is looked up once, and later runs stay with
    # that commit.
    revision: str = "main"

    def fetch(self, *patterns: str) -> Snapshot:
        """Returns `data_dir`, or else downloads the matching files once. `*` also matches `/`."""
        if not self.data_dir:
            return HubDataset(self.repository, self.revision, _USE_A_COPY).download(*patterns)
        if not self.data_dir.is_dir():
            raise BadInput(f"benchmark.data_dir: there is no folder {self.data_dir}.")
        return Snapshot(self.repository, self.data_dir, None)
