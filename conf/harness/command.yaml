# Any program, run in a sandbox and driven by the cell's backbone. Set harness.command.
_target_: harness_core.harnesses.agent_clis.command.Command
command: ???
