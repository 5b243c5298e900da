"""Downloads and verifies upstream files. Errors describe the manual fallback."""

import contextlib
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
import tensorflow_datasets as tfds

# TFDS raises this class but does not export it.
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

from tfkg.errors import InputError

_TIMEOUT_SECONDS = 20


def fetch_files(
    manager: tfds.download.DownloadManager, url_infos: Mapping[str, Any], *, manual_dir: Path
) -> dict[str, Path]:
    """Returns each file of a `checksums.tsv` by name, from `manual_dir` or else downloaded."""
    cached_sizes = {path.stat().st_size for path in Path(manager.download_dir).glob("*/*.*")}
    missing_files = {
        url: info for url, info in url_infos.items() if not (manual_dir / info.filename).exists()
    }
    files = {}
    for url, info in url_infos.items():
        try:
            if url in missing_files and info.size not in cached_sizes:
                print(f"Downloading {info.filename} ({info.size / 1e6:.1f} MB)", file=sys.stderr)
                # With no network, TFDS would retry silently for over three minutes.
                requests.head(url, timeout=_TIMEOUT_SECONDS)
            # TFDS draws two progress bars for every file, even a cached one.
            with contextlib.redirect_stderr(io.StringIO()):
                files[info.filename] = Path(manager.download(url))
        except NonMatchingChecksumError as error:
            if url in missing_files:
                reason = "its checksum is wrong, so it is truncated or modified"
                raise _create_download_error(url, reason, missing_files, manual_dir) from error
            raise InputError(
                f"{manual_dir / info.filename} is truncated or modified: its checksum is wrong. "
                f"Replace it with {url}"
            ) from error
        except (requests.RequestException, tfds.download.DownloadError) as error:
            raise _create_download_error(url, str(error), missing_files, manual_dir) from error
        missing_files.pop(url, None)
    return files


def _create_download_error(
    url: str, reason: str, missing_files: Mapping[str, Any], directory: Path
) -> InputError:
    file_list = "".join(
        f"\n  {info.filename}  from  {source}" for source, info in missing_files.items()
    )
    return InputError(
        f"Could not download {missing_files[url].filename}: {reason}\n"
        f"Try again, or save these files under these names in {directory}{file_list}"
    )
