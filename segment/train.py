"""`python -m segment.train`: one run, or with -m a sweep of them."""

from segment.cli.arguments import Arguments
from segment.cli.command import run
from segment.cli.mistakes import exit_on_mistake
from segment.cli.sweep import sweep
from segment.cli.training import train

if __name__ == "__main__":
    with exit_on_mistake():
        arguments = Arguments.of("train")
        if arguments.sweep and not arguments.help:
            sweep(arguments)
        else:
            run("train", train, arguments)
