import subprocess
import sys

from tests.support.stores import StoreBuilder

PROGRAM = """
import sys
from runner.cli.main import main
main()
import runner.cli.viewer
print(*sorted({"aiohttp", "hydra", "matplotlib", "pandas", "pydantic"} & set(sys.modules)), file=sys.stderr)
"""


def test_reading_a_store_loads_no_slow_library_that_it_does_not_need(tmp_path):
    store = StoreBuilder(tmp_path).benchmark("quiz", 2).cell("react", [1, 0]).write().folder
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, "leaderboard", store], capture_output=True, text=True
    )
    assert "50.0" in done.stdout and done.stderr.split() == []
