"""One module a layout, found by its presence here.

Each has `recognise(source) -> Listing | None`. They are asked in the order of their `PRIORITY`,
lowest first, and the first that answers is used. Those before `mask_images` are asked about every
set, so they go by the names of `source.folders`.
"""
