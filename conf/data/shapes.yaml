# Textured shapes among clutter, generated once into the user's cache.
defaults: [folder, _self_]

root: null
count: 400
image_size: [128, 128]
