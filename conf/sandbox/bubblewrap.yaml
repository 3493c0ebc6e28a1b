# The host's system programs over a private file system. Linux only, with no daemon and no image.
_target_: harness_core.sandboxes.bubblewrap.backend.Bubblewrap
