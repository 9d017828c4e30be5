defaults:
  - focal
  - dice
