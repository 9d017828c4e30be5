# PASCAL VOC's 21 classes. With no root, VOC2012 (2 GB) is downloaded once into the user's cache.
defaults: [voc, _self_]

root: null
download:
  url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar # where VOC2012 is fetched from
  md5: 6cd6e144f989b92b3379bac3b3de84fd # the archive's checksum
classes: [background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow,
  diningtable, dog, horse, motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
