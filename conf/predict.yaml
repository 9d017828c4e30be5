defaults:
  - command
  - inference
  - _self_

input: ??? # an image, a folder tree of images, or a video
overlays: true # overlays/NAME.jpg, beside masks/NAME.png
probabilities: false # probabilities/CLASS_ID/NAME.png, grey, 255 for certain
areas: false # areas.csv: the pixels of each class in each image

hydra:
  help:
    header: |
      Write masks and overlays for an image, a folder tree or a video.

        python -m segment.predict checkpoint=outputs/my-run input=photos output=results
