"""`python -m segment`: list the commands."""

from segment.cli.help import overview

if __name__ == "__main__":
    print(overview())
