defaults:
  - ce
  - dice
