# The plain baseline: one agent that calls tools in a loop and keeps no other state.
_target_: harness_core.harnesses.react.React
