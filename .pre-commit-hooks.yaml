- id: graphopt-lint
  name: graphopt lint
  description: Find defects in model files.
  entry: graphopt lint
  language: python
  # A named file is always checked, so JSON is left to those who add it with `files`.
  files: '(?i)\.(onnx|onnxtxt|keras)$'
  require_serial: true
