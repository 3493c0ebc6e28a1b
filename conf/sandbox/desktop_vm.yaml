# A fresh WeaveBench or OSWorld virtual machine for each episode. Needs Docker and KVM, or sandbox.url.
_target_: harness_core.sandboxes.desktop_vm.backend.DesktopVm
