"""`python -m fluid_onnx` is `fluid-onnx`."""

import sys

from fluid_onnx.cli import main

sys.exit(main())
