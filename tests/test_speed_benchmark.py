import subprocess
import sys
from pathlib import Path


def test_a_row_runs_from_a_clone():
    """The benchmark itself fails unless each episode ends with the scripted answer."""
    options = ["--megabytes=1", "--scale=0.01", "--only=longhorizon"]
    command = [sys.executable, "-m", "perf.speed", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "longhorizon, 1 episodes and 12 calls" in done.stdout
