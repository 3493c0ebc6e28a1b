"""The `harnessgrid` command."""

import sys

from harnessgrid import _refuse_namesakes


def main() -> int:
    try:
        _refuse_namesakes()
    except ImportError as error:
        print(f"harnessgrid: {error}", file=sys.stderr)
        return 2
    from runner.cli.main import main as run_command

    return run_command()


if __name__ == "__main__":
    raise SystemExit(main())
