# For pictures with no up or down: aerial, microscope, endoscope.
defaults:
  - default
  - _self_
rotate: 45
horizontal_flip: 0.5
vertical_flip: 0.5
