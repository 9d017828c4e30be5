defaults:
  - none
  - _self_
horizontal_flip: 0.5
