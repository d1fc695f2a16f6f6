# Zone 1 has no capacity left, so launches there are refused and fall back to another zone.
outages:
  - zone: 1
