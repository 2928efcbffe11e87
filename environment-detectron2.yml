# An environment for `scripts/extract_features.py --detector detectron2`; detectron2 has no release on PyPI.
#   micromamba create -f environment-detectron2.yml
# The solver takes the CUDA builds where it finds a driver, and the CPU builds elsewhere.
name: mmsimt-detectron2
channels:
  - conda-forge
dependencies:
  - python>=3.12  # detectron2 has no build for 3.14
  - detectron2=0.6
  - pytorch>=2.10
  - filelock>=3.13
  - h5py>=3.11
  - pillow>=10.3
  - rich>=13.7
  - typer>=0.16
