"""How often validation is right: `make verdicts` judges right exports, and copies of them with a planted fault."""
