"""Commands that behave the same on a machine that is busy."""

# No program can start after this command. It first prints more than a pipe holds, so that the `cat` which
# passes on its own output has surely started by then.
WRECK = "seq 20000; rm -f /lib /lib64"


async def run_until_stopped(sandbox, command):
    """Runs an endless command under ever longer limits, until it has printed something before one."""
    for seconds in (1, 4, 16, 64):
        if (done := await sandbox.run(command, seconds=seconds)).output:
            break
    return done
