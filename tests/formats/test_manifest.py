"""`tests/release` checks that the manifests of earlier versions open."""

import json
import shutil
from pathlib import Path

import pytest

from simspark.errors import InputError
from simspark.storage.outputs import FORMAT_VERSION, open_output

SAMPLE = Path(__file__).parents[1] / "release" / "0.1.0" / "stored" / "cosine"


def test_a_newer_version_is_refused(tmp_path):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    manifest = {**open_output(None, SAMPLE).manifest, "format_version": FORMAT_VERSION + 1}
    (tmp_path / "_manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="Upgrade simspark"):
        open_output(None, tmp_path)
