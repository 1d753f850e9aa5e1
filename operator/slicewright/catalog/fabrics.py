"""What a pod needs to use each fast GPU network.

Sources: GKE's GPUDirect guide, the manifests in container-engine-accelerators, and Cluster Toolkit's A3 and A4
examples. A job's command runs without a shell, so what Google's profile scripts export is listed here as variables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from slicewright.api.hardware import Fabric, Machine

RDMA_DEVICES = "mrdma.google.com"
NVLINK_CHANNELS = "compute-domain-default-channel.nvidia.com"


@dataclass(frozen=True, slots=True)
class Mount:
    name: str
    path: str
    host_path: str = ""  # empty for a folder that only the pod's containers share


@dataclass(frozen=True, kw_only=True)
class Sidecar:
    name: str  # also that of its image setting
    command: tuple[str, ...]
    capabilities: tuple[str, ...]
    devices: tuple[str, ...]
    mounts: tuple[Mount, ...]
    tags: Mapping[str, str]  # the image's tag that goes with each version of the installer's plugin


@dataclass(frozen=True, kw_only=True)
class Link:
    """Describes one fast network of a machine."""

    name: str
    nics: int = 0
    first_nic: int = 1  # the N of the first ethN
    rdma: bool = False  # its NICs are RDMA devices, which can be claimed in place of being listed
    claims_only: bool = False
    domain: bool = False  # it needs a ComputeDomain
    installers: tuple[str, ...] = ()  # DaemonSets, the NCCL plugin's first
    sidecar: Sidecar | None = None
    mounts: tuple[Mount, ...] = ()
    capabilities: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


LIBRARIES = "/usr/local/nvidia/lib64"
_DRIVER = Mount("nvidia", "/usr/local/nvidia", "/home/kubernetes/bin/nvidia")
_DRIVER_LIBRARIES = Mount("nvidia", LIBRARIES, "/home/kubernetes/bin/nvidia/lib64")
_SOCKET = Mount("tcpx-socket", "/run/tcpx")
_KERNEL = (Mount("sys", "/hostsysfs", "/sys"), Mount("proc-sys", "/hostprocsysfs", "/proc/sys"))
_GPUS = (*(f"/dev/nvidia{index}" for index in range(8)), "/dev/nvidiactl", "/dev/nvidia-uvm")
_COMMON = {"LD_LIBRARY_PATH": LIBRARIES, "NCCL_CROSS_NIC": "0", "NCCL_NET_GDR_LEVEL": "PIX"}
_TCP = _COMMON | {
    "NCCL_SOCKET_IFNAME": "eth0",
    "NCCL_PROTO": "Simple",
    "NCCL_P2P_NET_CHUNKSIZE": "524288",
    "NCCL_P2P_PCI_CHUNKSIZE": "524288",
    "NCCL_P2P_NVL_CHUNKSIZE": "1048576",
}

_TCPX = Link(
    name="TCPX",
    nics=4,
    installers=("nccl-tcpx-installer", "device-injector"),
    sidecar=Sidecar(
        name="tcpx-daemon",
        command=(
            "/tcpgpudmarxd/build/app/tcpgpudmarxd",
            *("--gpu_nic_preset", "a3vm", "--gpu_shmem_type", "fd"),
            *("--uds_path", _SOCKET.path, "--setup_param", "--verbose 128 2 0"),
        ),
        capabilities=("NET_ADMIN",),
        devices=_GPUS,
        mounts=(_DRIVER_LIBRARIES, _SOCKET, *_KERNEL),
        tags={"v3.1.9": "v2.0.12", "v3.1.12": "v2.0.15"},
    ),
    mounts=(_DRIVER_LIBRARIES, _SOCKET),
    env=_TCP
    | {
        "NCCL_ALGO": "Ring",
        "NCCL_BUFFSIZE": "4194304",
        "NCCL_DYNAMIC_CHUNK_SIZE": "524288",
        "NCCL_NSOCKS_PERTHREAD": "4",
        "NCCL_SOCKET_NTHREADS": "1",
        "NCCL_P2P_PXN_LEVEL": "0",
        "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME": "eth1,eth2,eth3,eth4",
        "NCCL_GPUDIRECTTCPX_CTRL_DEV": "eth0",
        "NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX": _SOCKET.path,
        "NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS": "500000",
        "NCCL_GPUDIRECTTCPX_TX_BINDINGS": "eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177",
        "NCCL_GPUDIRECTTCPX_RX_BINDINGS": "eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191",
    },
)

_RXDM = "/fts/entrypoint_rxdm_container.sh"
_TCPXO = Link(
    name="TCPXO",
    nics=8,
    installers=("nccl-tcpxo-installer", "device-injector"),
    sidecar=Sidecar(
        name="tcpxo-daemon",
        command=(
            "/bin/sh",
            "-c",
            f"chmod 755 {_RXDM} && exec {_RXDM} --num_hops=2 --num_nics=8 --uid= --alsologtostderr",
        ),
        capabilities=("NET_ADMIN", "NET_BIND_SERVICE"),
        devices=(*_GPUS, "/dev/dmabuf_import_helper"),
        mounts=(_DRIVER, *_KERNEL),
        tags={"v1.0.14": "v1.0.20", "v1.0.15": "v1.0.21"},
    ),
    mounts=(_DRIVER, Mount("aperture-devices", "/dev/aperture_devices", "/dev/aperture_devices")),
    env=_TCP
    | {
        "NCCL_LIB_DIR": LIBRARIES,
        "NCCL_ALGO": "Ring,Tree",
        "NCCL_BUFFSIZE": "8388608",
        "NCCL_MIN_NCHANNELS": "4",
        "NCCL_FASTRAK_IFNAME": "eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8",
        "NCCL_FASTRAK_CTRL_DEV": "eth0",
        "NCCL_FASTRAK_NUM_FLOWS": "2",
        "NCCL_FASTRAK_USE_SNAP": "1",
        "NCCL_FASTRAK_USE_LLCM": "1",
        "NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY": "/dev/aperture_devices",
        "NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL": "0",
        "NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING": "0",
        "NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS": "600000",
        "NCCL_TUNER_PLUGIN": "libnccl-tuner.so",
        "NCCL_TUNER_CONFIG_PATH": f"{LIBRARIES}/a3plus_tuner_config.textproto",
        "NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE": f"{LIBRARIES}/a3plus_guest_config.textproto",
    },
)

_GIB = _COMMON | {
    "NCCL_NET": "gIB",
    "NCCL_P2P_NET_CHUNKSIZE": "131072",
    "NCCL_NVLS_CHUNKSIZE": "524288",
    "NCCL_IB_ADAPTIVE_ROUTING": "1",
    "NCCL_IB_QPS_PER_CONNECTION": "4",
    "NCCL_IB_TC": "52",
    "NCCL_IB_FIFO_TC": "84",
}


def _rdma(nics: int, tuner: str) -> Link:
    return Link(
        name="RDMA",
        nics=nics,
        first_nic=2,
        rdma=True,
        installers=("nccl-rdma-installer",),
        mounts=(_DRIVER, Mount("gib", "/usr/local/gib", "/home/kubernetes/bin/gib")),
        env=_GIB | {"NCCL_TUNER_CONFIG_PATH": f"/usr/local/gib/configs/tuner_config_{tuner}.txtpb"},
    )


_NVLINK = Link(name="NVLink", domain=True)
# A4X Max has no installer. Its plugin comes in the user's image, which may lack it, so NCCL_NET is not forced.
_RDMA_FROM_IMAGE = replace(
    _rdma(8, ""),
    claims_only=True,
    installers=(),
    mounts=(_DRIVER,),
    capabilities=("IPC_LOCK",),
    env={"LD_LIBRARY_PATH": f"/usr/local/gib/lib64:{LIBRARIES}"},
)
_BY_FABRIC = {Fabric.TCPX: (_TCPX,), Fabric.TCPXO: (_TCPXO,), Fabric.NVLINK: (_NVLINK,)}
_BY_ACCELERATOR = {
    "nvidia-h200-141gb": (_rdma(8, "a3u"),),
    "nvidia-b200": (_rdma(8, "a4"),),
    "nvidia-gb200": (_NVLINK, _rdma(4, "a4x")),
    "nvidia-gb300": (_NVLINK, _RDMA_FROM_IMAGE),
}


def links(machine: Machine) -> tuple[Link, ...]:
    return _BY_ACCELERATOR.get(machine.accelerator) or _BY_FABRIC.get(machine.fabric, ())
