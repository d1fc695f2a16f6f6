# The functions' role lacks the right to create VMs, so every launch ends as a dead letter. See docs/tutorial.md.
steps:
  - { at: 0s, deny: Microsoft.Compute/virtualMachines/write }
