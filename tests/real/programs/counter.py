"""Counts until it is stopped, and then saves. Started again, it says where it was and ends."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

checkpoint = Path(f"/data/rank-{os.environ['NODE_RANK']}")
if checkpoint.exists():
    print(f"resumed from {checkpoint.read_text()}")
    sys.exit()

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("counting", flush=True)
for step in itertools.count():
    if signal.sigtimedwait([signal.SIGTERM], 0.1):
        time.sleep(1)  # A checkpoint takes a while to write.
        checkpoint.write_text(f"step {step}")
        break
