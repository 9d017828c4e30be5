# Any layout that docs/data.md shows. The other data configs build on this one.
root: null # the data's folder
images: null # the photos' folder, if it has no usual name; may be relative to root
masks: null # the masks' or annotations' folder, or a COCO file; may be relative to root
layout: null # {_target_: ...} of a function that lists a layout of your own
negatives: false # photos with no annotation show only background, and are used
sparse: false # what is not drawn is void, not background: for clicks, scribbles and sample polygons

classes: null # the ids' names in order, or {id: name}; default: the layout's file, or the ids found
colours: null # one [r,g,b] a class, for RGB masks; default: the layout's file
map: null # {id or name: id, name or void}, to merge or void classes
keep: null # keep these classes against background, on the images that show them
ignore_index: auto # the void id, or null for none; auto is 255, unless masks are 0 and 255
binary: false # every id but 0 is foreground
encoding: auto # of the masks: ids, greys, colours, nonzero, threshold or alpha
white: auto # the level that is white in photos of more than 8 bits
exif: true # turn photos upright as viewers do

train_split: null # a split's name or a list file; default: the data's own, or automatic
val_split: null # the same, or auto to split the data anew
val_ratio: 0.1 # of the automatic split
split_seed: 0 # of the automatic split
folds: null # split into this many folds
fold: 0 # the fold to validate on, from 0
group: null # a regular expression: names in which it finds the same text stay on one side

size: auto # the [height,width] that the network trains on
resize: scale # how an image is brought to that size: scale, stretch or native
zoom: auto # enlarges the photo against that size; auto is higher for finer masks
batch_size: auto # for each device; auto is the model's
workers: auto # loader processes; auto is 0 on a CPU
cache_gb: 2 # of decoded images kept in memory
