"""From a folder's listing to checked entries, with all that is wrong or doubtful."""
