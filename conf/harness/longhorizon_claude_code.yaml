# LongHorizon as published, with Claude Code as the manager, the executor and the auditor.
defaults:
  - longhorizon
  - /harness@manager.agent: claude_code
  - /harness@executor.agent: claude_code
  - /harness@auditor.agent: claude_code
  - _self_
