"""The `harnessgrid` command."""


def main() -> int:
    from runner.cli.main import main as run_command

    return run_command()


if __name__ == "__main__":
    raise SystemExit(main())
