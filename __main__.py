"""`python -m shapeproof`."""

from .cli import main

main()
