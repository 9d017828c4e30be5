scale: [1.0, 1.0] # the range of magnifications
scale_probability: 1.0 # the share of the samples that get one
aspect: 1.0 # the most by which one side is stretched against the other
area: null # in place of scale: a random resized crop of [least, most] of the image's area
focus: 0.0 # the share of the windows that are placed on a class, the rare as often as the common
rotate: 0 # degrees, either way
shear: 0 # degrees, either way
horizontal_flip: 0.0 # its probability
vertical_flip: 0.0 # its probability
colour: 0.0 # the most by which brightness and contrast change
transforms: [] # more of albumentations', as in [{_target_:albumentations.Blur,p:0.5}]
