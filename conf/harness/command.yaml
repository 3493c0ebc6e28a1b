# Any program, in a sandbox and on the cell's backbone: set harness.command, and perhaps harness.install
_target_: harness_core.harnesses.agent_clis.command.Command
command: ???
