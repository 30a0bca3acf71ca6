# The hook is `make lint`, so a commit is held to the same tools and versions as everything else.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: make lint
        language: system
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
