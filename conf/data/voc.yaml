# The VOC layout with your own classes: give data.classes and, for RGB masks, data.colours,
# or put a labelmap.txt in the folder.
defaults: [folder, _self_]

images: JPEGImages
masks: SegmentationClass
