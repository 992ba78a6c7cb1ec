# Name your images here and in pools.toml, then: kubectl apply -k deploy/kubernetes
resources: [coordinator.yaml]

images:
  # Built from deploy/docker/Dockerfile, on a base that has kubectl.
  - name: polysect-coordinator
    newName: polysect-coordinator
    newTag: 0.1.0

# Its name carries a hash, so a change to these files restarts the coordinator.
configMapGenerator:
  - name: pools
    namespace: polysect
    files: [pools.toml, launch.sh, cancel.sh, alive.sh]
