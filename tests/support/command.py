"""Runs the `planetree` command in a subprocess."""

import subprocess
import sys

PLANETREE_COMMAND = [sys.executable, "-m", "planetree_rt"]


def run_planetree(*arguments, status=0, timeout=280, **options):
    """Run `planetree *arguments`, assert exit status `status`, and return the CompletedProcess."""
    result = subprocess.run(
        [*PLANETREE_COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result
