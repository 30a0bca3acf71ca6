"""`convert`, `export`, `validate` and `inspect`, each as a list of stages."""
