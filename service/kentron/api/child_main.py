"""The far end of `child_process`. It imports little, since a request waits for it to start."""

import gc
import pickle
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the server has gone
    gc.disable()  # it would only walk over millions of parsed values, again and again
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*arguments)
    except Exception as error:  # noqa: BLE001 (the server raises it again)
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    main()
