# Two ranks that really run, on a lab with --real-nodes 2. Rank 1 finds rank 0 by its host name.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: greet
spec:
  accelerator: v6e-8
  image: lab.invalid/python:3
  command:
    - python
    - -c
    - |
      import os, socket, time
      leader, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
      if os.environ["NODE_RANK"] == "0":
          peer, _ = socket.create_server(("", port)).accept()
      else:
          while True:
              try:
                  peer = socket.create_connection((leader, port))
                  break
              except OSError:
                  time.sleep(0.2)
      peer.sendall(f"{socket.gethostname()}\n".encode())
      print("Greetings from", peer.makefile().readline().strip())
