# A container from the task's image or Dockerfile, with its limits; also podman, and the route on macOS
_target_: harness_core.sandboxes.docker.backend.Docker
