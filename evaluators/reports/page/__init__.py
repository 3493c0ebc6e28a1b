"""The page that `report` writes to a file and `view` serves live."""
