"""Parsing what a model wrote leaves a program's warnings as they were."""

import subprocess
import sys

PROGRAM = r"""
import warnings
from workbench.safety.code import tag_code

for _ in range(3):
    warnings.warn("the program's own")
    print(*tag_code('```python\neval("\\d" + str(1if 1 else 2))\n```'))
"""


def test_odd_code_warns_of_nothing_and_repeats_no_other_warning():
    run = subprocess.run([sys.executable, "-W", "default", "-c", PROGRAM], capture_output=True, text=True)
    assert run.stdout.split() == ["eval"] * 3
    assert run.stderr.count("Warning") == 1 and "the program's own" in run.stderr
