# WeaveBench's or OSWorld's own virtual machine, fresh for each episode; needs Docker and KVM, or sandbox.url
_target_: harness_core.sandboxes.desktop_vm.backend.DesktopVm
