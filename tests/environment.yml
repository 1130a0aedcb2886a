# Other projects' programs, with which the protos, the README and deploy/ are checked.
name: opserve-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - actionlint=1.7.12
  - buf=1.66.0
  - docker-compose=5.5.1
  - etcd=3.4.16
  - grpcurl=1.9.3
  - kubernetes-client=1.34.3
  - kubernetes-server=1.34.3
  - kustomize=5.8.1
