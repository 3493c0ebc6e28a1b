# A Docker or podman container from the task's image or Dockerfile. Use this one on macOS.
_target_: harness_core.sandboxes.docker.backend.Docker
