"""From files of images or video to a folder of results."""
