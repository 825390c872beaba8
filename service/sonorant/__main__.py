"""`python -m sonorant` is the `sonorant` command."""

from sonorant.cli import app

if __name__ == "__main__":
    app(prog_name="sonorant")
