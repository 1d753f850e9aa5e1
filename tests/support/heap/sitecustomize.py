"""On a process's PYTHONPATH, this lets a test weigh the process's Python objects.

At each SIGUSR1 the process prints the size of all that it has allocated since the first one and still holds.
"""

import gc
import signal
import tracemalloc


def is_network_buffer(trace):
    """Each watch holds its last chunk, whose size is a matter of chance."""
    file = trace.traceback[0].filename
    return trace.size > 1000 and ("/aiohttp/" in file or file.endswith(("kube/wire.py", "kopf/_cogs/clients/api.py")))


def report(*_):
    tracemalloc.start()
    gc.collect()
    size = sum(trace.size for trace in tracemalloc.take_snapshot().traces if not is_network_buffer(trace))
    print(f"Heap: {size} bytes", flush=True)


signal.signal(signal.SIGUSR1, report)
