# The host's system programs over a private root; Linux, no daemon, no image
_target_: harness_core.sandboxes.bubblewrap.backend.Bubblewrap
