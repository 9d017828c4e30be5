defaults:
  - none
  - _self_
scale: [0.8, 1.3]
aspect: 1.15
focus: 0.5
horizontal_flip: auto
colour: 0.15
