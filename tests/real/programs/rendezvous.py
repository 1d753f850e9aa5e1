"""Each rank sends its number to rank 0, which answers with the sum."""

import os
import socket
import time

rank, size = int(os.environ["NODE_RANK"]), int(os.environ["NNODES"])
port = int(os.environ["MASTER_PORT"])
if rank == 0:
    server = socket.create_server(("", port))
    peers = [server.accept()[0] for _ in range(size - 1)]
    total = 1 + sum(peer.recv(1)[0] for peer in peers)
    for peer in peers:
        peer.sendall(bytes([total]))
else:
    while True:
        try:
            leader = socket.create_connection((os.environ["MASTER_ADDR"], port))
            break
        except OSError:
            time.sleep(0.2)
    leader.sendall(bytes([rank + 1]))
    total = leader.recv(1)[0]
print(f"rank {rank} of {size}: sum {total}")
