"""On a process's PYTHONPATH, this lets a test weigh the process's Python objects.

At each SIGUSR1 the process prints the size of all that it has allocated since the first one and still holds.
"""

import gc
import signal
import tracemalloc


def report(*_):
    tracemalloc.start()
    gc.collect()
    print(f"Heap: {tracemalloc.get_traced_memory()[0]} bytes", flush=True)


signal.signal(signal.SIGUSR1, report)
