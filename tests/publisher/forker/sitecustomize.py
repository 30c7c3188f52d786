"""Runs Python's script once for each line of input, in a process that has plotcast imported.

Importing takes most of a short job's time. Python loads this module before it opens its script, so
a child that is forked here goes on to run the script as any process would, and exits as one.
"""

import gc
import json
import os
import sys

import plotcast
from plotcast.publisher import lifecycle
from plotcast.publisher.sending import sender


def serve():
    plotcast.Publisher  # noqa: B018 (it is imported on first use)
    # A job that is held up for 2 s as it closes would exit without noting its status.
    lifecycle.CLOSE_SECONDS = sender.CLOSE_SECONDS = 30
    gc.freeze()
    for line in sys.stdin:
        directory, variables, output = json.loads(line)
        errors, errors_end = os.pipe()
        if not (child := os.fork()):
            nothing = os.open(os.devnull, os.O_RDONLY)
            printed = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            for target, source in enumerate((nothing, printed, errors_end)):
                os.dup2(source, target)
            os.chdir(directory)
            os.environ.clear()
            os.environ.update(variables)
            return
        os.close(errors_end)
        with open(errors, errors="replace") as pipe:
            said = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(json.dumps([status, said]), flush=True)
    os._exit(0)


serve()
