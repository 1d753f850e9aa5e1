# The fleet that `slicewright lab up` makes unless it is given another.
pools:
  - {name: cpu-np, machineType: n2-standard-32, nodes: 2}
  - {name: v6e-1x1, machineType: ct6e-standard-1t, topology: 1x1, nodes: 2}
  - {name: v6e-2x2, machineType: ct6e-standard-4t, topology: 2x2, nodes: 4}
  - {name: v6e-2x4, machineType: ct6e-standard-8t, topology: 2x4}
  - {name: v6e-4x4, machineType: ct6e-standard-4t, topology: 4x4, count: 2}
  - {name: v6e-4x8, machineType: ct6e-standard-4t, topology: 4x8}
  - {name: tpu7x-cube, machineType: tpu7x-standard-4t, cubes: true, count: 4}
  - {name: a3-high, machineType: a3-highgpu-8g, nodes: 2}
  - {name: a3-mega, machineType: a3-megagpu-8g, nodes: 2}
networks: [default, vpc1, vpc2, vpc3, vpc4, vpc5, vpc6, vpc7, vpc8]
