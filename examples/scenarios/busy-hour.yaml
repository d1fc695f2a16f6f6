# A ceiling, a small spot quota, and load that rises and falls again.
ceilings:
  vcpus: 128
  hourlyCost: 8
quota:
  spot: 16
outages:
  - zone: 2
    from: 5m
    until: 20m
steps:
  - { at: 10m, scale: default/web, replicas: 60 }
  - { at: 40m, scale: default/web, replicas: 6 }
