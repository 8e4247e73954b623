# SPDX-License-Identifier: BSD-3-Clause
"""Runs each example of docs/python.md, and compares what it prints with the block that follows."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
EXAMPLES = re.findall(r"```python\n(# (\w+\.py).*?)```\s*```text\n(.*?)```", PAGE, re.DOTALL)


def test_no_example_is_missed():
    assert len(EXAMPLES) == PAGE.count("```python") > 0


@pytest.mark.parametrize("source, name, output", EXAMPLES, ids=[each[1] for each in EXAMPLES])
def test_an_example_prints_what_the_page_says(tmp_path, source, name, output):
    if "dask" in source and not importlib.util.find_spec("distributed"):
        pytest.skip("it needs Dask; `make check-python` runs it")
    (tmp_path / name).write_text(source)
    result = subprocess.run([sys.executable, name], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == (output, 0), result.stderr
