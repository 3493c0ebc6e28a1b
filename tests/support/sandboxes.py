"""Time limits for commands, on a machine that may be busy."""


async def run_until_stopped(sandbox, command):
    """Runs an endless command under ever longer limits, until it has printed something before one."""
    for seconds in (1, 4, 16, 64):
        if (done := await sandbox.run(command, seconds=seconds)).output:
            break
    return done
