"""torchrun on a free loopback port. Left to itself, its store listens on every interface."""

import socket
import sys
from functools import partial

from torch.distributed.elastic.rendezvous import static_tcp_rendezvous
from torch.distributed.run import main

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    static_tcp_rendezvous.TCPStore = partial(static_tcp_rendezvous.TCPStore, master_listen_fd=listener.detach())
    main(["--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
