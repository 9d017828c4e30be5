# Textured shapes among clutter, generated once into the user's cache.
defaults: [folder, _self_]

root: null
count: 400 # how many images to generate
image_size: [128, 128] # their [height,width]
