name: distillation-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch>=2.6
  - torchvision>=0.21
  - jupyterlab>=4.2
  - ipywidgets>=8
  - matplotlib-base>=3.8
  - pandas>=2.2
  - pyarrow>=15
  - scikit-learn>=1.5
  - pip
  # pip adds the rest, which are small, from pyproject.toml.
  - pip:
      - .
