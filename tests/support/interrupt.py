"""Do something to a command in the middle of its work. As a script: run a command that stops itself there."""

import os
import signal
import sys

from hpe_convert.runtime.output_dir import OutputDir

# When a command is in the middle: after its first task, after its first epoch, or with its one file written.
MOMENTS = {"task": ("accept", True), "epoch": ("publish", True), "end": ("publish", False)}


def once_at(moment, action):
    """The name of a method of `OutputDir`, and a stand-in for it that also calls `action`, the first time."""
    name, afterwards = MOMENTS[moment]
    method, waiting = getattr(OutputDir, name), [action]

    def stand_in(*arguments):
        if waiting and not afterwards:
            waiting.pop()()
        method(*arguments)
        if waiting:
            waiting.pop()()

    return name, stand_in


if __name__ == "__main__":
    from hpe_convert.cli import main

    setattr(OutputDir, *once_at(sys.argv.pop(1), lambda: os.kill(os.getpid(), signal.SIGSTOP)))
    main()
