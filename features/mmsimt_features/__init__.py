"""Images in, an HDF5 file of region features out. Imports nothing from mmsimt."""
