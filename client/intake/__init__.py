"""From a folder of files and a table to prepared, cached images."""
