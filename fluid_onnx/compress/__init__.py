"""Makes an export smaller: float16 and int8."""
