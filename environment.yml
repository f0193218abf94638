# conda env create -f environment.yml, from this folder; then `conda activate gpu-reductions` and `jupyter lab`.
name: gpu-reductions
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -e .[dev]
